// relu(conv(input) + bias + residual), for a 3 x 3 convolution from SIZE channels on few pixels.
// Features are halves (B, H, W, C). cuDNN would leave most of the card idle there, and each block
// with a long sum. Here a block takes a few tiles (see mma.cuh) and a group of outputs, and each of
// its warps one tap. One more warp brings the bias and the residual, so that no load waits for
// another: the trips to memory take most of the time.
// Size: 64 128 192
#include "common/mma.cuh"

FROM_PYTHON(stereo.ops.common.small_conv, TILES, GROUP, TAPS);
static_assert(TILES * TILE_PIXELS == WARP && TILES * GROUP / 8 <= TAPS);

#if FEATURES >= 75
KERNEL __launch_bounds__(TAPS* WARP + WARP, 1)
small_conv(const half* __restrict__ input, const half* __restrict__ weights,
           const half* __restrict__ bias, const half* __restrict__ residual,
           half* __restrict__ output, int batch, int height, int width, int outputs, int stride) {
    using Input = Quarter<SIZE>;
    __shared__ float4 parts[TAPS + 1][TILES][GROUP / 8][WARP];
    const u32 groups = outputs / GROUP, group = blockIdx.x % groups, tap = uniform(threadIdx.y);
    const u32 rows = ceil_div(height, stride), columns = ceil_div(width, stride);
    const u32 first = blockIdx.x / groups * TILES * TILE_PIXELS, pixels = batch * rows * columns;
    const auto index_of = [&](int tile, int side) {
        return first + tile * TILE_PIXELS + tile_pixel(side);
    };

    TileSums<GROUP> tiles[TILES];
    if (tap < TAPS) {
        // Each lane finds the source of one of the block's pixels.
        const u32 index = first + lane_index(), row = index / columns;
        const int y = row % rows * stride + tap / 3 - 1, x = index % columns * stride + tap % 3 - 1;
        const bool exists = index < pixels && inside(y, height) && inside(x, width);
        const int own_source = exists ? (row / rows * height + y) * width + x : -1;
#pragma unroll
        for (int piece = 0; piece < Input::PIECES; ++piece) {
            Input::Piece inputs[TILES][2];
#pragma unroll
            for (int i = 0; i < 2 * TILES; ++i) {
                const int source = __shfl_sync(ALL_LANES, own_source, index_of(i / 2, i % 2));
                inputs[i / 2][i % 2] = Input::load(input + max(source, 0) * SIZE, piece);
#pragma unroll
                for (u32& word : inputs[i / 2][i % 2].words) word *= source >= 0;
            }
            multiply_piece<TILES>(tiles, inputs, weights + (tap * groups + group) * SIZE * GROUP,
                                  piece);
        }
    } else {
        const auto add = [&](const half* maps, u32 pitch) {
#pragma unroll
            for (int i = 0; i < 2 * TILES; ++i)
                tiles[i / 2].add(i % 2, maps + min(index_of(i / 2, i % 2), pixels - 1) * pitch);
        };
        if (bias) add(bias + group * GROUP, 0);
        if (residual) add(residual + group * GROUP, outputs);
    }

#pragma unroll
    for (int tile = 0; tile < TILES; ++tile)
#pragma unroll
        for (int i = 0; i < GROUP / 8; ++i) {
            const auto [a, b, c, d] = tiles[tile].sums[i];
            parts[tap][tile][i][lane_index()] = {a, b, c, d};
        }
    __syncthreads();

    // The first warps each add up eight channels of a tile, which are one word of a lane's piece.
    const u32 tile = tap / (GROUP / 8), word = tap % (GROUP / 8);
    if (tile >= TILES) return;
    float sums[4] = {};
#pragma unroll
    for (const auto& part : parts) {
        const auto [a, b, c, d] = part[tile][word][lane_index()];
        sums[0] += a, sums[1] += b, sums[2] += c, sums[3] += d;
    }
    output += group * GROUP + Quarter<GROUP>::start(0) + 2 * word;
#pragma unroll
    for (int side = 0; side < 2; ++side)
        if (index_of(tile, side) < pixels)
            store_words<1>(output + index_of(tile, side) * outputs,
                           {pack_halves(fmaxf(sums[2 * side], 0), fmaxf(sums[2 * side + 1], 0))});
}
#endif
