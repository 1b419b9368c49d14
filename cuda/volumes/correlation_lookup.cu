// Samples the correlations of each pixel around its match, at every level of a pyramid that is
// never stored: a cell of level l is the mean of 2^l correlations.
// The volume is (B, H, W, W) and the samples are (B, levels, 2 radius + 1, H, W). Those of a level
// lie between 2 radius + 2 adjacent cells, its taps. A block takes 32 pixels and has a warp for each
// tap. Its threads run along a pixel's row in the volume but across pixels in the samples, so the
// taps change hands in shared memory.
// Scalar: float half bfloat16
#include "common/position.cuh"

extern __shared__ float shared_taps[];

// The odd pitch keeps the pixels off each other's banks.
__device__ inline float* taps_of(int level, int pixel) {
    return shared_taps + (level * WARP + pixel) * (blockDim.y + 1);
}

// 2^-level, with no division.
__device__ inline float shrink(int level) { return __int_as_float((127 - level) << 23); }

// One of the block's pixels.
struct Match {
    i64 index;
    bool exists;
    float column;

    __device__ Match(int pixel, const float* disparity, i64 pixels, int width)
        : index(i64(blockIdx.x) * WARP + pixel), exists(index < pixels) {
        column = exists ? int(index % width) - disparity[index] : 0;
    }
    __device__ Position at(int level) const { return column * shrink(level); }
};

// `slopes`, which may be null, gets each sample's derivative by the disparity.
KERNEL __launch_bounds__(1024)
correlation_lookup(const Scalar* __restrict__ volume, const float* __restrict__ disparity,
                   Scalar* __restrict__ samples, float* __restrict__ slopes, i64 pixels, i64 plane,
                   int width, int radius, int levels) {
    const int taps = blockDim.y, thread = threadIdx.y * WARP + threadIdx.x;
    if (const Match match(thread / taps, disparity, pixels, width); match.exists) {
        const int tap = thread % taps;
#pragma unroll 1
        for (int level = 0; level < levels; ++level) {
            const int cell = match.at(level).column - radius + tap, size = 1 << level;
            float sum = 0;
            if (inside(cell, width >> level))
#pragma unroll 4
                for (int i = 0; i < size; ++i) sum += volume[match.index * width + cell * size + i];
            taps_of(level, thread / taps)[tap] = sum * shrink(level);
        }
    }
    __syncthreads();

    const Match match(threadIdx.x, disparity, pixels, width);
    const int tap = threadIdx.y;
    if (!match.exists || tap == taps - 1) return;
    i64 target = (match.index / plane * levels * (taps - 1) + tap) * plane + match.index % plane;
#pragma unroll 1
    for (int level = 0; level < levels; ++level, target += (taps - 1) * plane) {
        const float* pair = taps_of(level, threadIdx.x) + tap;
        samples[target] = match.at(level).mix(pair[0], pair[1]);
        if (slopes) slopes[target] = (pair[0] - pair[1]) * shrink(level);
    }
}

// Adds to the volume's gradient. It gathers, so results repeat exactly.
KERNEL __launch_bounds__(1024)
correlation_lookup_backward(const Scalar* __restrict__ gradient,
                            const float* __restrict__ disparity, Scalar* __restrict__ of_volume,
                            i64 pixels, i64 plane, int width, int radius, int levels) {
    __shared__ int centres[WARP];
    const int taps = blockDim.y, tap = threadIdx.y;
    if (const Match match(threadIdx.x, disparity, pixels, width); match.exists) {
        if (tap == 0) centres[threadIdx.x] = match.at(0).column;
        gradient += (match.index / plane * levels * (taps - 1) + tap) * plane + match.index % plane;
#pragma unroll 4
        for (int level = 0; level < levels; ++level, gradient += (taps - 1) * plane) {
            const Position position = match.at(level);
            const float sum = position.mix(tap < taps - 1 ? float(gradient[0]) : 0,
                                           tap > 0 ? float(gradient[-plane]) : 0);
            const bool exists = inside(position.column - radius + tap, width >> level);
            taps_of(level, threadIdx.x)[tap] = exists ? sum * shrink(level) : 0;
        }
    }
    __syncthreads();

    const i64 first = i64(blockIdx.x) * WARP;
    for (int pixel = threadIdx.y; pixel < WARP && first + pixel < pixels; pixel += taps) {
        // A level's taps lie within those of the next coarser one.
        const int centre = centres[pixel], size = 1 << (levels - 1);
        const int start = ((centre >> (levels - 1)) - radius) * size;
        const int stop = min(start + taps * size, width);
        Scalar* row = of_volume + (first + pixel) * width;
#pragma unroll 1
        for (int x = max(start, 0) + threadIdx.x; x < stop; x += WARP) {
            const float so_far = row[x];
            float sum = 0;
#pragma unroll 4
            for (int level = levels - 1; level >= 0; --level) {
                const int i = (x >> level) - (centre >> level) + radius;
                if (!inside(i, taps)) break;
                sum += taps_of(level, pixel)[i];
            }
            row[x] = so_far + sum;
        }
    }
}
