// Samples an image (B, C, H, W) along its rows at a disparity (B, H, W), and the gradients of that.
// A thread finds a pixel's two columns once, and takes CHANNELS channels at a time through them.
// Scalar: float half bfloat16
#include "common/position.cuh"

FROM_PYTHON(stereo.ops.resampling, CHANNELS);

struct Sampler : Position {
    bool has_left, has_right, is_clamped;

    __device__ Sampler(float x, int width, bool border)
        : Position(border ? fminf(fmaxf(x, 0), width - 1) : x),
          has_left(inside(column, width)),
          has_right(inside(column + 1, width)),
          is_clamped(border && !(x > 0 && x < width - 1)) {}

    // Channels past the last repeat it, so that no load waits behind a branch.
    __device__ void load(float2 (&pairs)[CHANNELS], const Scalar* row, i64 plane, int channels,
                         int width) const {
        const int left = clamp(column, 0, width - 1), right = clamp(column + 1, 0, width - 1);
#pragma unroll
        for (int i = 0; i < CHANNELS; ++i) {
            const Scalar* values = row + min(i, channels - 1) * plane;
            const float a = values[left], b = values[right];
            pairs[i] = {has_left ? a : 0, has_right ? b : 0};
        }
    }
};

// A thread for each pixel.
KERNEL warp(const Scalar* __restrict__ image, const float* __restrict__ disparity,
            Scalar* __restrict__ output, i64 pixels, int channels, int height, int width, int view,
            bool border) {
    const Pixel p(thread_index(), height, width);
    if (p.index >= pixels) return;
    const Sampler sampler(p.x - view * disparity[p.index], width, border);
    const i64 plane = i64(height) * width;

#pragma unroll 1
    for (int first = 0; first < channels; first += CHANNELS) {
        const i64 row = (i64(p.image) * channels + first) * plane + i64(p.y) * width;
        float2 pairs[CHANNELS];
        sampler.load(pairs, image + row, plane, channels - first, width);
#pragma unroll
        for (int i = 0; i < CHANNELS; ++i)
            if (first + i < channels)
                output[row + i * plane + p.x] = sampler.mix(pairs[i].x, pairs[i].y);
    }
}

// A block for each row. The image's gradient, if `of_image` is not null, is scattered into shared
// memory, `step` channels at a time, so that global memory is neither cleared nor read back.
KERNEL warp_backward(const Scalar* __restrict__ gradient, const Scalar* __restrict__ image,
                     const float* __restrict__ disparity, Scalar* __restrict__ of_image,
                     float* __restrict__ of_disparity, int channels, int height, int width,
                     int view, bool border, int step) {
    extern __shared__ float sums[];  // (step, W)
    const i64 plane = i64(height) * width, line = i64(blockIdx.x) * width;
    const i64 start = blockIdx.x / height * plane * channels + i64(blockIdx.x % height) * width;
    if (of_image)
#pragma unroll 1
        for (int i = threadIdx.x; i < step * width; i += blockDim.x) sums[i] = 0;

#pragma unroll 1
    for (int first = 0; first < channels; first += step) {
        const i64 row = start + first * plane;
        const int count = min(step, channels - first);
        __syncthreads();
#pragma unroll 1
        for (int x = threadIdx.x; x < width; x += blockDim.x) {
            const Sampler sampler(x - view * disparity[line + x], width, border);
            const float so_far = first ? of_disparity[line + x] : 0;
            float2 pairs[CHANNELS];
            float incoming[CHANNELS], slope = 0;
            sampler.load(pairs, image + row, plane, count, width);
#pragma unroll
            for (int i = 0; i < CHANNELS; ++i) {
                incoming[i] = gradient[row + min(i, count - 1) * plane + x];
                slope += i < count ? incoming[i] * (pairs[i].x - pairs[i].y) : 0;
            }
            of_disparity[line + x] = sampler.is_clamped ? 0 : so_far + view * slope;
#pragma unroll
            for (int i = 0; i < CHANNELS; ++i) {
                if (!of_image || i >= count) break;
                float* pair = sums + i * width + sampler.column;
                if (sampler.has_left) atomicAdd(pair, incoming[i] * (1 - sampler.fraction));
                if (sampler.has_right) atomicAdd(pair + 1, incoming[i] * sampler.fraction);
            }
        }
        if (!of_image) continue;
        __syncthreads();
#pragma unroll 1
        for (int x = threadIdx.x; x < width; x += blockDim.x)
#pragma unroll
            for (int i = 0; i < CHANNELS; ++i)
                if (i < count) {
                    of_image[row + i * plane + x] = sums[i * width + x];
                    sums[i * width + x] = 0;
                }
    }
}
