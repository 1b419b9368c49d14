// The upsampler's last step. `head` is (B, H, W, QUAD, HEAD), `neighbours` is (NEIGHBOURS, B, H, W)
// and `output` is (2, B, 2 H, 2 W): the disparity, held between `low` and `high`, and its
// confidence. A thread for each fine pixel.
#include "common/common.cuh"

FROM_PYTHON(stereo.ops.learned.blend_neighbours, QUAD, NEIGHBOURS, RESIDUAL, CONFIDENCE, HEAD);

KERNEL blend_neighbours(const half* __restrict__ head, const float* __restrict__ neighbours,
                        float* __restrict__ output, i64 pixels, int width, float low, float high) {
    const Pixel coarse(thread_index() / QUAD, 1, width);
    if (coarse.index >= pixels) return;
    const auto pairs = load_words<HEAD / 2>(head + thread_index() * HEAD);
    float values[HEAD], highest = -INF, total = 0, blend = 0;
#pragma unroll
    for (int i = 0; i < HEAD; ++i) {
        const float2 pair = unpack_halves(pairs[i / 2]);
        values[i] = i % 2 ? pair.y : pair.x;
        if (i < NEIGHBOURS) highest = fmaxf(highest, values[i]);
    }
#pragma unroll
    for (int i = 0; i < NEIGHBOURS; ++i) {
        const float weight = exp_to_normal(values[i] - highest);
        total += weight, blend += weight * neighbours[i * pixels + coarse.index];
    }
    const int member = threadIdx.x % QUAD;
    const i64 fine = (2 * i64(coarse.image) + member / 2) * 2 * width + 2 * coarse.x + member % 2;
    output[fine] = fminf(fmaxf(blend / total + values[RESIDUAL], low), high);
    output[QUAD * pixels + fine] = 1 / (1 + __expf(-values[CONFIDENCE]));
}
