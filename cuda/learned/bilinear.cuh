// Reads two maps at once, between their pixels, as torch's bilinear resizing does.
#pragma once

#include "common/common.cuh"

// Pixel `index` of a side that is resized from `source` to `target` pixels.
struct Resampled {
    int first, second;
    float share;

    __device__ Resampled(int index, int source, int target) {
        const float position = fmaxf((index + 0.5f) * (float(source) / target) - 0.5f, 0);
        first = position, second = min(first + 1, source - 1);
        share = position - first;
    }
};

template <class Read>
__device__ inline float2 bilinear(Resampled y, Resampled x, i64 corner, int width, Read read) {
    const auto mix = [](float2 a, float2 b, float share) {
        return float2{a.x + share * (b.x - a.x), a.y + share * (b.y - a.y)};
    };
    const auto along = [&](i64 row) {
        return mix(read(row + x.first), read(row + x.second), x.share);
    };
    return mix(along(corner + i64(y.first) * width), along(corner + i64(y.second) * width),
               y.share);
}
