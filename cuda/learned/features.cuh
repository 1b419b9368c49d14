// What the kernels share of features.py. Views are (2, COLOURS, B, H, W), the left one first.
#pragma once

#include "common/common.cuh"

constexpr int COLOURS = 3;  // grey, and the blue and the red difference

// Brings small and large differences into the range that a network's first layer can tell apart.
__device__ inline float squash(float value, float gain) {
    return copysignf(0.5f * log_of_normal(1 + gain * fabsf(value)), value);
}

__device__ inline float colour_distance(const float (&a)[COLOURS], const float (&b)[COLOURS]) {
    return fabsf(a[0] - b[0]) + fabsf(a[1] - b[1]) + fabsf(a[2] - b[2]);
}

// A coarse pixel of a fine plane. `width` is the coarse one.
__device__ inline float quad_mean(const float* plane, i64 y, int x, int width) {
    const float2* quad = reinterpret_cast<const float2*>(plane) + 2 * y * width + x;
    return (quad[0].x + quad[0].y + quad[width].x + quad[width].y) / 4;
}
