// A 3 x 3 convolution to SIZE channels with its bias, its residual, and a ReLU or a normalisation.
// Features are halves (B, H, W, C). With so few channels the work is bound by memory, which cuDNN's
// kernels for wide layers do not reach. A warp takes two tiles (see mma.cuh) in rows that lie one
// dilation apart, so that four rows of input serve both. A block copies the weights to shared
// memory, if they fit, and then stays for as many tiles as there are.
// Size: 32 48 64
#include "common/mma.cuh"

FROM_PYTHON(stereo.ops.common.narrow_conv, WARPS, ROWS, FIRST_INPUTS, BLOCKS_PER_PROCESSOR);
constexpr int MIN_BLOCKS = SIZE < 64 ? BLOCKS_PER_PROCESSOR : 1;
constexpr int MAX_SHARED_BYTES = 48 * 1024;

#if FEATURES >= 75
template <int INPUTS>
__device__ void convolve_tiles(Pixel job, const half* __restrict__ input, const half* weights,
                               const half* __restrict__ bias, const half* __restrict__ residual,
                               half* __restrict__ output, int height, int width, int dilation,
                               bool normalizes) {
    using Input = Quarter<INPUTS>;
    const int top = job.y / dilation * ROWS * dilation + job.y % dilation;
    const int first_x = job.x * TILE_PIXELS;
    const i64 corner = (i64(job.image) * height + top) * width + first_x;
    const half* pixels = input + corner * INPUTS;
    if (top >= height) return;

    TileSums<SIZE> tiles[ROWS];
#pragma unroll 1
    for (int tap = 0; tap < 3; ++tap) {
#pragma unroll
        for (int piece = 0; piece < Input::PIECES; ++piece) {
            typename Input::Piece rows[ROWS + 2][2];
#pragma unroll
            for (int row = 0; row < ROWS + 2; ++row) {
#pragma unroll
                for (int side = 0; side < 2; ++side) {
                    const int dy = (row - 1) * dilation;
                    const int dx = tile_pixel(side) + (tap - 1) * dilation;
                    const bool exists = inside(top + dy, height) && inside(first_x + dx, width);
                    rows[row][side] =
                        Input::load(pixels + (exists ? (dy * width + dx) * INPUTS : 0), piece);
                    // Masking also puts the words in the registers where the product wants them.
                    // A guarded load would have them moved there again for every product.
#pragma unroll
                    for (u32& word : rows[row][side].words) word *= exists;
                }
            }
#pragma unroll
            for (int row = 0; row < 3; ++row)
                multiply_piece<ROWS>(tiles, rows + row, weights + (3 * row + tap) * INPUTS * SIZE,
                                     piece);
        }
    }

#pragma unroll
    for (int row = 0; row < ROWS; ++row) {
#pragma unroll
        for (int side = 0; side < 2; ++side) {
            TileSums<SIZE>& tile = tiles[row];
            const bool exists = top + row * dilation < height && first_x + tile_pixel(side) < width;
            const i64 place = corner * SIZE + (row * dilation * width + tile_pixel(side)) * SIZE;
            if (bias) tile.add(side, bias);
            if (residual && exists) tile.add(side, residual + place);
            normalizes ? tile.normalize(side) : tile.relu(side);
            if (exists) tile.store(side, output + place);
        }
    }
}

template <int INPUTS>
__device__ void convolve(const half* input, const half* __restrict__ weights, const half* bias,
                         const half* residual, half* output, int batch, int height, int width,
                         int dilation, bool normalizes) {
    constexpr int WEIGHTS = 9 * INPUTS * SIZE;
    if constexpr (WEIGHTS * sizeof(half) <= MAX_SHARED_BYTES) {
        __shared__ __align__(16) half copy[WEIGHTS];
#pragma unroll
        for (int first = 0; first < WEIGHTS; first += 8 * WARPS * WARP)
            if (const int i = first + 8 * threadIdx.x; i < WEIGHTS)
                store_words(copy + i, load_words<4>(weights + i));
        __syncthreads();
        weights = copy;
    }
    const int strips = ceil_div(height, ROWS * dilation) * dilation;
    const int across = ceil_div(width, TILE_PIXELS);
    for (i64 job = warp_index(); job < i64(batch) * strips * across; job += gridDim.x * WARPS)
        convolve_tiles<INPUTS>({job, strips, across}, input, weights, bias, residual, output,
                               height, width, dilation, normalizes);
}

KERNEL __launch_bounds__(WARPS* WARP, MIN_BLOCKS)
narrow_conv(const half* __restrict__ input, const half* __restrict__ weights,
            const half* __restrict__ bias, const half* __restrict__ residual,
            half* __restrict__ output, int batch, int height, int width, int dilation,
            bool normalizes) {
    convolve<SIZE>(input, weights, bias, residual, output, batch, height, width, dilation,
                   normalizes);
}

// For a network's first layer, which has eight input channels.
KERNEL __launch_bounds__(WARPS* WARP, MIN_BLOCKS)
narrow_conv_first(const half* __restrict__ input, const half* __restrict__ weights,
                  const half* __restrict__ bias, const half* __restrict__ residual,
                  half* __restrict__ output, int batch, int height, int width, int dilation,
                  bool normalizes) {
    convolve<FIRST_INPUTS>(input, weights, bias, residual, output, batch, height, width, dilation,
                           normalizes);
}
#endif
