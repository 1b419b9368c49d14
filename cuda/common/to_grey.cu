// RGB images (B, 3, H, W) as grey, rounded after each step as on the CPU. Either their planes follow
// each other, or they are `interleaved` as (B, H, W, 3). A thread for each of the `count` pixels.
#include "common/common.cuh"

FROM_PYTHON(stereo.models.intensity, RED_WEIGHT, GREEN_WEIGHT, BLUE_WEIGHT);

KERNEL to_grey(const u8* __restrict__ rgb, float* __restrict__ grey, i64 count, i64 area,
               bool interleaved) {
    const i64 index = thread_index(), step = interleaved ? 1 : area;
    if (index >= count) return;
    rgb += index + 2 * (interleaved ? index : index / area * area);
    grey[index] = __fmul_rn(RED_WEIGHT, rgb[0]) + __fmul_rn(GREEN_WEIGHT, rgb[step]) +
                  __fmul_rn(BLUE_WEIGHT, rgb[2 * step]);
}
