// A Gaussian mean of a map (B, H, W) over the neighbours of similar disparity.
// A thread takes four pixels of a column, so that each load serves four windows. The Gaussian is
// separable although the gate is not: rows are summed with the horizontal factor, then scaled.
#include "common/common.cuh"

FROM_PYTHON(stereo.ops.filters, ROWS);

KERNEL blur(const float* __restrict__ disparity, float* __restrict__ output, int batch, int height,
            int width, int radius, float sigma, float threshold) {
    extern __shared__ float gaussian[];  // by offset + radius
    for (int i = threadIdx.x; i <= 2 * radius; i += blockDim.x)
        gaussian[i] = expf(-0.5f * ((i - radius) / sigma) * ((i - radius) / sigma));
    __syncthreads();

    const Pixel strip(thread_index(), ceil_div(height, ROWS), width);
    if (strip.image >= batch) return;
    const int top = strip.y * ROWS;
    const i64 column = i64(strip.image) * height * width + strip.x;

    // Summing differences from the centre, not disparities, keeps the rounding error small.
    float centres[ROWS], sums[ROWS] = {}, weights[ROWS] = {};
#pragma unroll
    for (int i = 0; i < ROWS; ++i)
        centres[i] = disparity[column + i64(min(top + i, height - 1)) * width];

    const int first_dx = -min(radius, strip.x), last_dx = min(radius, width - 1 - strip.x);
    for (int y = max(top - radius, 0); y < min(top + ROWS + radius, height); ++y) {
        const float* row = disparity + column + i64(y) * width;
        float row_sums[ROWS] = {}, row_weights[ROWS] = {};
#pragma unroll 8
        for (int dx = first_dx; dx <= last_dx; ++dx) {
            const float value = row[dx], weight = gaussian[dx + radius];
#pragma unroll
            for (int i = 0; i < ROWS; ++i) {
                const float difference = value - centres[i];
                if (fabsf(difference) < threshold) {
                    row_sums[i] += weight * difference;
                    row_weights[i] += weight;
                }
            }
        }
#pragma unroll
        for (int i = 0; i < ROWS; ++i) {
            const int dy = y - top - i;
            const float weight = abs(dy) <= radius ? gaussian[dy + radius] : 0;
            sums[i] += weight * row_sums[i];
            weights[i] += weight * row_weights[i];
        }
    }
#pragma unroll
    for (int i = 0; i < ROWS; ++i)
        if (top + i < height)
            output[column + i64(top + i) * width] =
                centres[i] + (weights[i] > 0 ? sums[i] / weights[i] : 0);
}
