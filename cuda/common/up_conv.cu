// relu(conv(coarse) + skip), for a transposed 2 x 2 convolution of stride 2 from SIZE channels.
// Features are halves (B, H, W, C), and the coarse ones have half the size, rounded up. A block
// takes two tiles (see mma.cuh) of coarse pixels and a group of outputs, and each of its warps one
// of their four fine pixels.
// Size: 64 128 192
#include "common/mma.cuh"

FROM_PYTHON(stereo.ops.common.up_conv, TILES, WIDE_GROUP, NARROW_GROUP);
static_assert(TILES * TILE_PIXELS == WARP);

#if FEATURES >= 75
template <int GROUP>
__device__ void enlarge(const half* __restrict__ coarse, const half* __restrict__ weights,
                        const half* __restrict__ skip, half* __restrict__ output, int batch,
                        int height, int width, int outputs) {
    using Input = Quarter<SIZE>;
    const u32 groups = outputs / GROUP, group = blockIdx.x % groups, member = threadIdx.y;
    const u32 rows = ceil_div(height, 2), columns = ceil_div(width, 2);
    const u32 first = blockIdx.x / groups * WARP, last = batch * rows * columns - 1;

    // Each lane finds the fine pixel for one of the block's coarse ones.
    const u32 index = first + lane_index(), row = index / columns;
    const int y = 2 * (row % rows) + member / 2, x = 2 * (index % columns) + member % 2;
    const bool exists = index <= last && y < height && x < width;
    const int own_fine = exists ? (row / rows * height + y) * width + x : -1;

    TileSums<GROUP> tiles[TILES];
    int sources[TILES][2], targets[TILES][2];
    skip += group * GROUP, output += group * GROUP;
#pragma unroll
    for (int i = 0; i < 2 * TILES; ++i) {
        const int tile = i / 2, side = i % 2, pixel = tile * TILE_PIXELS + tile_pixel(side);
        sources[tile][side] = min(first + pixel, last);
        targets[tile][side] = __shfl_sync(ALL_LANES, own_fine, pixel);
        tiles[tile].add(side, skip + i64(max(targets[tile][side], 0)) * outputs);
    }

    weights += (member * groups + group) * SIZE * GROUP;
#pragma unroll
    for (int piece = 0; piece < Input::PIECES; ++piece) {
        Input::Piece inputs[TILES][2];
#pragma unroll
        for (int i = 0; i < 2 * TILES; ++i)
            inputs[i / 2][i % 2] =
                settled(Input::load(coarse + i64(sources[i / 2][i % 2]) * SIZE, piece));
        multiply_piece<TILES>(tiles, inputs, weights, piece);
    }

#pragma unroll
    for (int i = 0; i < 2 * TILES; ++i) {
        tiles[i / 2].relu(i % 2);
        if (const i64 target = targets[i / 2][i % 2]; target >= 0)
            tiles[i / 2].store(i % 2, output + target * outputs);
    }
}

KERNEL __launch_bounds__(4 * WARP)
up_conv(const half* __restrict__ coarse, const half* __restrict__ weights,
        const half* __restrict__ skip, half* __restrict__ output, int batch, int height, int width,
        int outputs) {
    enlarge<WIDE_GROUP>(coarse, weights, skip, output, batch, height, width, outputs);
}

KERNEL __launch_bounds__(4 * WARP)
up_conv_narrow(const half* __restrict__ coarse, const half* __restrict__ weights,
               const half* __restrict__ skip, half* __restrict__ output, int batch, int height,
               int width, int outputs) {
    enlarge<NARROW_GROUP>(coarse, weights, skip, output, batch, height, width, outputs);
}
#endif
