// The upsampler's last layer and its blend. `hidden` is (B, H, W, BLEND_CHANNELS), `neighbours` is
// (NEIGHBOURS, B, H, W) and `estimate` is (3, B, 2 H, 2 W). A warp takes a tile of coarse pixels (see
// mma.cuh). The layer's rows are read so that each quarter gets what it says of one fine pixel.
#include "learned/estimate.cuh"
#include "common/mma.cuh"

FROM_PYTHON(stereo.models.learned.features, NEIGHBOURS);
FROM_PYTHON(stereo.models.learned.networks, QUAD, UPSAMPLER_HEAD);
FROM_PYTHON(stereo.models.learned.accelerated.maps, BLEND_CHANNELS);

#if FEATURES >= 75
KERNEL blend_neighbours(const half* __restrict__ hidden, const half* __restrict__ weights,
                        const half* __restrict__ bias, const float* __restrict__ neighbours,
                        float* __restrict__ estimate, i64 pixels, int width, float radius,
                        float low, float high) {
    using Input = Quarter<BLEND_CHANNELS>;
    static_assert(Input::WIDTH == 2);
    const i64 first = warp_index() * TILE_PIXELS;
    if (first >= pixels) return;
    const i64 places[] = {min(first + tile_pixel(0), pixels - 1),
                          min(first + tile_pixel(1), pixels - 1)};
    const int member = quarter_index(),
              first_row = tile_pixel(0) / 2 * UPSAMPLER_HEAD + tile_pixel(0) % 2;

    TileSums<QUAD * UPSAMPLER_HEAD> head;
#pragma unroll
    for (int piece = 0; piece < Input::PIECES; ++piece) {
        const auto four = [&](const half* channels, i64 row) {
            const auto words = Input::load(channels + row * BLEND_CHANNELS, piece);
            return uint2{words[0], words[1]};
        };
#pragma unroll
        for (int i = 0; i < UPSAMPLER_HEAD / 2; ++i)
            multiply_tile(head.sums[i], four(hidden, places[0]), four(hidden, places[1]),
                          four(weights, first_row + 2 * i));
    }

#pragma unroll
    for (int side = 0; side < 2; ++side) {
        const auto said = [&](int i) {
            return float(
                half(head.at(side, i) + bias[member * UPSAMPLER_HEAD + i]));  // as torch rounds it
        };
        float around[NEIGHBOURS], highest = -INF, mode = 0, total = 0, blend = 0;
#pragma unroll
        for (int i = 0; i < NEIGHBOURS; ++i) {
            around[i] = neighbours[i * pixels + places[side]];
            if (said(i) > highest) highest = said(i), mode = around[i];
        }
#pragma unroll
        for (int i = 0; i < NEIGHBOURS; ++i) {
            const float weight =
                fabsf(around[i] - mode) > radius ? 0 : exp_to_normal(said(i) - highest);
            total += weight, blend += weight * around[i];
        }
        const Pixel coarse(first + tile_pixel(side), 1, width);
        const i64 fine =
            (2 * i64(coarse.image) + member / 2) * 2 * width + 2 * coarse.x + member % 2;
        if (coarse.index < pixels)
            store_estimate(estimate, QUAD * pixels, fine, blend / total + said(NEIGHBOURS),
                           said(NEIGHBOURS + 1), said(NEIGHBOURS + 2), low, high);
    }
}
#endif
