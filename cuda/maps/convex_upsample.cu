// Makes each fine pixel a softmax-weighted mean of 3 x 3 coarse ones, and the gradients of that.
// The map is (B, H, W). The mask is (B, 9, F, F, H, W), or (B, 9, H, F, W, F) if `is_fine`.
// A block takes 32 coarse pixels and has a warp for each of their F fine rows.
// Scalar: float half bfloat16
#include "common/common.cuh"

FROM_PYTHON(stereo.ops.resampling, TAPS, MAX_THREADS);

// The F fine pixels of one thread.
struct FineRow {
    Pixel coarse;
    int factor;
    i64 output, mask, tap_stride, column_stride;

    __device__ FineRow(int height, int width, bool is_fine)
        : coarse(i64(blockIdx.x) * WARP + threadIdx.x, height, width), factor(blockDim.y) {
        const i64 plane = i64(height) * width;
        const i64 fine = ((i64(coarse.y) * factor + threadIdx.y) * width + coarse.x) * factor;
        tap_stride = plane * factor * factor;
        column_stride = is_fine ? 1 : plane;
        output = coarse.image * tap_stride + fine;
        mask = coarse.image * tap_stride * TAPS +
               (is_fine ? fine : threadIdx.y * factor * plane + i64(coarse.y) * width + coarse.x);
    }

    // In fine pixels, and zero outside the map.
    __device__ void load_neighbours(float (&values)[TAPS], const float* disparity, int height,
                                    int width) const {
#pragma unroll
        for (int tap = 0; tap < TAPS; ++tap) {
            const int dy = tap / 3 - 1, dx = tap % 3 - 1;
            const bool exists = inside(coarse.y + dy, height) && inside(coarse.x + dx, width);
            values[tap] = factor * (exists ? disparity[coarse.index + dy * width + dx] : 0);
        }
    }

    __device__ i64 mask_index(int column, int tap) const {
        return mask + column * column_stride + tap * tap_stride;
    }

    // Gives a fine pixel's weights, and returns its value.
    __device__ float blend(float (&weights)[TAPS], const float (&neighbours)[TAPS],
                           const Scalar* logits, int column) const {
        float best = -INF, total = 0, value = 0;
#pragma unroll
        for (int tap = 0; tap < TAPS; ++tap)
            best = fmaxf(best, weights[tap] = logits[mask_index(column, tap)]);
#pragma unroll
        for (int tap = 0; tap < TAPS; ++tap)
            total += weights[tap] = exp_to_normal(weights[tap] - best);
        const float scale = __fdividef(1, total);
#pragma unroll
        for (int tap = 0; tap < TAPS; ++tap) value += (weights[tap] *= scale) * neighbours[tap];
        return value;
    }
};

KERNEL __launch_bounds__(MAX_THREADS)
convex_upsample(const float* __restrict__ disparity, const Scalar* __restrict__ mask,
                float* __restrict__ output, i64 pixels, int height, int width, bool is_fine) {
    const FineRow row(height, width, is_fine);
    if (row.coarse.index >= pixels) return;
    float neighbours[TAPS], weights[TAPS];
    row.load_neighbours(neighbours, disparity, height, width);
#pragma unroll 1
    for (int column = 0; column < row.factor; ++column)
        output[row.output + column] = row.blend(weights, neighbours, mask, column);
}

// `of_neighbours` (B, 9, H, W) gets what each coarse pixel owes to each of its neighbours. Python
// folds that into the map's gradient, so there are no atomics and results repeat exactly.
KERNEL __launch_bounds__(MAX_THREADS)
convex_upsample_backward(const float* __restrict__ disparity, const Scalar* __restrict__ mask,
                         const float* __restrict__ gradient, float* __restrict__ of_neighbours,
                         Scalar* __restrict__ of_mask, i64 pixels, int height, int width,
                         bool is_fine) {
    extern __shared__ float shares[];  // (F, 9, 32)
    const FineRow row(height, width, is_fine);
    const bool exists = row.coarse.index < pixels;

    if (exists) {
        float neighbours[TAPS], weights[TAPS], sums[TAPS] = {};
        row.load_neighbours(neighbours, disparity, height, width);
#pragma unroll 1
        for (int column = 0; column < row.factor; ++column) {
            const float incoming = gradient[row.output + column];
            const float value = row.blend(weights, neighbours, mask, column);
#pragma unroll
            for (int tap = 0; tap < TAPS; ++tap) {
                const float share = incoming * weights[tap];
                sums[tap] += share;
                of_mask[row.mask_index(column, tap)] = share * (neighbours[tap] - value);
            }
        }
#pragma unroll
        for (int tap = 0; tap < TAPS; ++tap)
            shares[(threadIdx.y * TAPS + tap) * WARP + threadIdx.x] = sums[tap];
    }
    __syncthreads();

    if (!exists) return;
#pragma unroll 1
    for (int tap = threadIdx.y; tap < TAPS; tap += row.factor) {
        float sum = 0;
#pragma unroll 1
        for (int y = 0; y < row.factor; ++y) sum += shares[(y * TAPS + tap) * WARP + threadIdx.x];
        const i64 line = (i64(row.coarse.image) * TAPS + tap) * height + row.coarse.y;
        of_neighbours[line * width + row.coarse.x] = sum * row.factor;
    }
}
