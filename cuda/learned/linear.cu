// A linear layer on each of so many pixels, from LINEAR_INPUTS halves to a multiple of eight. cuBLAS
// would keep 32 MB for each stream that calls it. A warp takes a tile (see mma.cuh).
#include "common/mma.cuh"

FROM_PYTHON(stereo.models.learned.accelerated.maps, LINEAR_INPUTS);

#if FEATURES >= 75
KERNEL linear(const half* __restrict__ input, const half* __restrict__ weights,
              const half* __restrict__ bias, half* __restrict__ output, i64 pixels, int outputs) {
    using Input = Quarter<LINEAR_INPUTS>;
    const i64 first = warp_index() * TILE_PIXELS;
    if (first >= pixels) return;
    Input::Piece pieces[Input::PIECES][2];
#pragma unroll
    for (int i = 0; i < 2 * Input::PIECES; ++i) {
        const i64 pixel = min(first + tile_pixel(i % 2), pixels - 1);
        pieces[i / 2][i % 2] = settled(Input::load(input + pixel * LINEAR_INPUTS, i / 2));
    }

#pragma unroll 4
    for (int eighth = 0; eighth < outputs; eighth += 8) {
        const int own = eighth + 2 * quarter_index();
        float sums[] = {bias[own], bias[own + 1], bias[own], bias[own + 1]};
#pragma unroll
        for (int piece = 0; piece < Input::PIECES; ++piece) {
            const auto& [top, bottom] = pieces[piece];
            const auto row = Input::load(weights + (eighth + tile_pixel(0)) * LINEAR_INPUTS, piece);
#pragma unroll
            for (int i = 0; i < Input::WIDTH; i += 2)
                multiply_tile(sums, {top[i], top[i + 1]}, {bottom[i], bottom[i + 1]},
                              {row[i], row[i + 1]});
        }
#pragma unroll
        for (int side = 0; side < 2; ++side)
            if (const i64 pixel = first + tile_pixel(side); pixel < pixels)
                store_words<1>(output + pixel * outputs + own,
                               {pack_halves(sums[2 * side], sums[2 * side + 1])});
    }
}
#endif
