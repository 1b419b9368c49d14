// What narrow_conv.cu does with no dilation, for Hopper's own tensor cores.
//
// A block keeps the weights in shared memory, and stays for its share of the patches of 16 x 8
// pixels. Each of its warpgroups takes its own, so that one multiplies while the others load and store.
// A patch is staged with its margin, in chunks of eight channels: (row, column, chunk). Any 8 x 8
// pixels of that are an operand as they lie, so a tap only moves the operand's start.
// Size: 32 48 64
#include "common/mma.cuh"

FROM_PYTHON(stereo.ops.common.staged_conv, WARPGROUPS, PATCH_WIDTH, PATCH_HEIGHT, CHUNK, STAGED,
            FIRST_INPUTS, SHARING_CHANNELS);
constexpr int ROW = PATCH_WIDTH + 2, SQUARES = PATCH_WIDTH / 8;
constexpr int BLOCKS = SIZE <= SHARING_CHANNELS ? 2 : 1;  // to a multiprocessor
static_assert(PATCH_HEIGHT == 8 && STAGED == ROW * (PATCH_HEIGHT + 2));

// From one staged pixel to the next, in chunks.
template <int CHUNKS> constexpr int PITCH = CHUNKS == 6 ? 8 : CHUNKS;

#if HAS_WARPGROUPS
struct Patch {
    int top, left;
    i64 corner;

    __device__ Patch(u32 index, int height, int width) {
        const u32 across = ceil_div(width, PATCH_WIDTH), down = ceil_div(height, PATCH_HEIGHT);
        const u32 row = index / across;
        top = row % down * PATCH_HEIGHT, left = index % across * PATCH_WIDTH;
        corner = (i64(row / down) * height + top) * width + left;
    }
};

template <int CHUNKS>
__device__ inline void stage(uint4* shared, int staged, const half* input, Patch patch, int height,
                             int width) {
    // A thread keeps its chunk, and goes through the pixels.
    constexpr int AT_ONCE = WARPGROUP / CHUNKS;
    const u32 thread = opaque(threadIdx.x) % WARPGROUP, chunk = thread % CHUNKS;
    const u32 first = thread / CHUNKS;
    if (first >= AT_ONCE) return;
    input += (patch.corner * CHUNKS + chunk) * CHUNK;
#pragma unroll
    for (int done = 0; done < STAGED; done += AT_ONCE) {
        const u32 pixel = done + first;
        const int dy = int(pixel / ROW) - 1, dx = int(pixel % ROW) - 1;
        const bool exists = inside(patch.top + dy, height) && inside(patch.left + dx, width);
        if (pixel < STAGED)
            copy_or_clear_async(
                shared + swizzled<PITCH<CHUNKS>>(staged + pixel * PITCH<CHUNKS> + chunk),
                input + (exists ? (dy * width + dx) * CHUNKS * CHUNK : 0), exists);
    }
}

template <int CHUNKS>
__device__ inline void multiply_patch(TileSums<SIZE> (&squares)[SQUARES], const uint4* staged,
                                      const uint4* weights) {
    // The sum runs over the chunks of one tap after another. An odd last one meets zeros.
    const auto place = [](int term) {
        const int tap = min(term / CHUNKS, 8);
        return (tap / 3 * ROW + tap % 3) * PITCH<CHUNKS> + term % CHUNKS;
    };
#pragma unroll
    for (auto& square : squares) pin(square.sums);
    open_products();
#pragma unroll
    for (int term = 0; term < 9 * CHUNKS; term += 2)
#pragma unroll
        for (int i = 0; i < SQUARES; ++i)
            start_product<SIZE>(
                squares[i].sums,
                operand_at<PITCH<CHUNKS>>(staged, place(term) + 8 * i * PITCH<CHUNKS>,
                                          place(term + 1) - place(term), ROW * PITCH<CHUNKS>),
                operand_at<1>(weights, term * SIZE, SIZE, 8));
    await_products();
#pragma unroll
    for (auto& square : squares) pin(square.sums);
}

template <int INPUTS>
__device__ inline void convolve(const half* __restrict__ input, const half* __restrict__ weights,
                                const half* __restrict__ bias, const half* __restrict__ residual,
                                half* __restrict__ output, int batch, int height, int width,
                                bool normalizes) {
    constexpr int CHUNKS = INPUTS / CHUNK, WEIGHTS = (9 * CHUNKS + 1) / 2 * 2 * SIZE;
    extern __shared__ __align__(1024) uint4 shared[];
    const int staged = WEIGHTS + uniform(threadIdx.y) * STAGED * PITCH<CHUNKS>;
    const int count = batch * ceil_div(height, PATCH_HEIGHT) * ceil_div(width, PATCH_WIDTH);
    const int first = uniform(threadIdx.y) * gridDim.x + blockIdx.x,
              stride = WARPGROUPS * gridDim.x;
    // Of the lane's pixels in the patch. Its two sides lie in rows that follow each other.
    const int row = threadIdx.x / WARP * 2, column = tile_pixel(0);

    if (first < count)
        stage<CHUNKS>(shared, staged, input, {u32(first), height, width}, height, width);
    for (int i = threadIdx.y * WARPGROUP + threadIdx.x; i < WEIGHTS; i += WARPGROUPS * WARPGROUP)
        copy_or_clear_async(shared + i, weights + i * CHUNK, true);

    int index = first;
    do {
        const Patch patch(index, height, width);
        const auto exists = [&](int square, int side) {
            return index < count && patch.top + row + side < height &&
                   patch.left + column + 8 * square < width;
        };
        const i64 corner = (patch.corner + row * width + column) * SIZE;
        const auto place = [&](int square, int side) {
            return corner + (side * width + 8 * square) * SIZE;
        };
        TileSums<SIZE> squares[SQUARES];
        if (bias) {
#pragma unroll
            for (int i = 0; i < 2 * SQUARES; ++i) squares[i / 2].add(i % 2, bias);
        }
        if (residual) {
#pragma unroll
            for (int i = 0; i < 2 * SQUARES; ++i)
                squares[i / 2].add(i % 2,
                                   residual + (exists(i / 2, i % 2) ? place(i / 2, i % 2) : 0));
        }
        await_operands();
        index == first ? __syncthreads() : sync_warpgroup();  // All have brought the weights.
        if (index >= count) return;

        // Unless it is said again here, the compiler works out all operands ahead, and spills them.
        multiply_patch<CHUNKS>(squares, shared + uniform(staged), shared);
        sync_warpgroup();
        if (index + stride < count)
            stage<CHUNKS>(shared, staged, input, {u32(index + stride), height, width}, height,
                          width);
#pragma unroll
        for (int i = 0; i < 2 * SQUARES; ++i) {
            normalizes ? squares[i / 2].normalize(i % 2) : squares[i / 2].relu(i % 2);
            if (exists(i / 2, i % 2)) squares[i / 2].store(i % 2, output + place(i / 2, i % 2));
        }
        index += stride;
    } while (index < count);
}

KERNEL __launch_bounds__(WARPGROUPS* WARPGROUP, BLOCKS)
staged_conv(const half* __restrict__ input, const half* __restrict__ weights,
            const half* __restrict__ bias, const half* __restrict__ residual,
            half* __restrict__ output, int batch, int height, int width, bool normalizes) {
    convolve<SIZE>(input, weights, bias, residual, output, batch, height, width, normalizes);
}

// For a network's first layer, which has eight input channels.
KERNEL __launch_bounds__(WARPGROUPS* WARPGROUP, BLOCKS)
staged_conv_first(const half* __restrict__ input, const half* __restrict__ weights,
                  const half* __restrict__ bias, const half* __restrict__ residual,
                  half* __restrict__ output, int batch, int height, int width, bool normalizes) {
    convolve<FIRST_INPUTS>(input, weights, bias, residual, output, batch, height, width,
                           normalizes);
}
#endif
