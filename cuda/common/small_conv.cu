// relu(conv(input) + bias + residual), for a 3 x 3 convolution from SIZE channels on few pixels.
// Features are halves (B, H, W, C). cuDNN would leave most of the card idle there, and each block
// with a long sum. Here a block takes a few tiles (see mma.cuh) and a group of outputs, and each of
// its warps one tap.
// Size: 64 128 192
#include "common/mma.cuh"

FROM_PYTHON(stereo.ops.common.small_conv, TILES, GROUP, TAPS);

#if FEATURES >= 75
KERNEL __launch_bounds__(TAPS* WARP)
small_conv(const half* __restrict__ input, const half* __restrict__ weights,
           const half* __restrict__ bias, const half* __restrict__ residual,
           half* __restrict__ output, int batch, int height, int width, int outputs, int stride) {
    using Input = Quarter<SIZE>;
    __shared__ float4 parts[TAPS][TILES][GROUP / 8][WARP];
    const int groups = outputs / GROUP, group = blockIdx.x % groups;
    const int tap = threadIdx.y;
    const int rows = ceil_div(height, stride), columns = ceil_div(width, stride);
    const int first = blockIdx.x / groups * TILES * TILE_PIXELS;
    const int pixels = batch * rows * columns;

    TileSums<GROUP> tiles[TILES];
    int sources[TILES][2];
#pragma unroll
    for (int i = 0; i < 2 * TILES; ++i) {
        const int index = first + i / 2 * TILE_PIXELS + tile_pixel(i % 2), row = index / columns;
        const int y = row % rows * stride + tap / 3 - 1;
        const int x = index % columns * stride + tap % 3 - 1;
        const bool exists = index < pixels && inside(y, height) && inside(x, width);
        sources[i / 2][i % 2] = exists ? (row / rows * height + y) * width + x : -1;
    }
#pragma unroll
    for (int piece = 0; piece < Input::PIECES; ++piece) {
        Input::Piece inputs[TILES][2];
#pragma unroll
        for (int i = 0; i < 2 * TILES; ++i) {
            const int source = sources[i / 2][i % 2];
            inputs[i / 2][i % 2] = Input::load(input + max(source, 0) * SIZE, piece);
#pragma unroll
            for (u32& word : inputs[i / 2][i % 2].words) word *= source >= 0;
        }
        multiply_piece<TILES>(tiles, inputs, weights + (tap * groups + group) * SIZE * GROUP,
                              piece);
    }

#pragma unroll
    for (int tile = 0; tile < TILES; ++tile)
#pragma unroll
        for (int i = 0; i < GROUP / 8; ++i) {
            const auto [a, b, c, d] = tiles[tile].sums[i];
            parts[tap][tile][i][lane_index()] = {a, b, c, d};
        }
    __syncthreads();

    const int part = threadIdx.y;  // The first warps each add up one tile.
    if (part >= TILES) return;

    TileSums<GROUP> tile;
#pragma unroll
    for (int other = 0; other < TAPS; ++other)
#pragma unroll
        for (int i = 0; i < GROUP / 8; ++i) {
            const auto [a, b, c, d] = parts[other][part][i][lane_index()];
            float (&sums)[4] = tile.sums[i];
            sums[0] += a, sums[1] += b, sums[2] += c, sums[3] += d;
        }
#pragma unroll
    for (int side = 0; side < 2; ++side) {
        const int index = first + part * TILE_PIXELS + tile_pixel(side);
        const int place = index * outputs + group * GROUP;
        if (index >= pixels) continue;
        if (bias) tile.add(side, bias + group * GROUP);
        if (residual) tile.add(side, residual + place);
        tile.relu(side);
        tile.store(side, output + place);
    }
}
#endif
