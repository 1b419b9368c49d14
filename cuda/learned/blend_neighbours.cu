// The upsampler's last step. `head` is (B, H, W, QUAD, UPSAMPLER_HEAD), `neighbours` is
// (NEIGHBOURS, B, H, W) and `estimate` is (3, B, 2 H, 2 W). A thread for each fine pixel.
#include "learned/estimate.cuh"

FROM_PYTHON(stereo.models.learned.features, NEIGHBOURS);
FROM_PYTHON(stereo.models.learned.networks, QUAD, UPSAMPLER_HEAD);

KERNEL blend_neighbours(const half* __restrict__ head, const float* __restrict__ neighbours,
                        float* __restrict__ estimate, i64 pixels, int width, float radius,
                        float low, float high) {
    const Pixel coarse(thread_index() / QUAD, 1, width);
    if (coarse.index >= pixels) return;
    const auto pairs = load_words<UPSAMPLER_HEAD / 2>(head + thread_index() * UPSAMPLER_HEAD);
    float values[UPSAMPLER_HEAD], around[NEIGHBOURS], highest = -INF, mode = 0, total = 0,
                                                      blend = 0;
#pragma unroll
    for (int i = 0; i < UPSAMPLER_HEAD; ++i) {
        const float2 pair = unpack_halves(pairs[i / 2]);
        values[i] = i % 2 ? pair.y : pair.x;
    }
#pragma unroll
    for (int i = 0; i < NEIGHBOURS; ++i) {
        around[i] = neighbours[i * pixels + coarse.index];
        if (values[i] > highest) highest = values[i], mode = around[i];
    }
#pragma unroll
    for (int i = 0; i < NEIGHBOURS; ++i) {
        const float weight =
            fabsf(around[i] - mode) > radius ? 0 : exp_to_normal(values[i] - highest);
        total += weight, blend += weight * around[i];
    }
    const int member = threadIdx.x % QUAD;
    const i64 fine = (2 * i64(coarse.image) + member / 2) * 2 * width + 2 * coarse.x + member % 2;
    const float* tail = values + NEIGHBOURS;
    store_estimate(estimate, QUAD * pixels, fine, blend / total + tail[0], tail[1], tail[2], low,
                   high);
}
