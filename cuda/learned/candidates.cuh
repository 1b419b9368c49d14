// The refiner's view of a pixel: 31 candidate disparities with eight features each, and a last slot
// with eight features of the pixel itself. Pixels are stored in quads of 2 x 2, so features are
// (B, H / 2, W / 2, QUAD, SLOTS, FEATURES_PER_SLOT). In that order the refiner's steps between full
// and half size are plain matrix products.
#pragma once

#include "common/cells.cuh"

FROM_PYTHON(stereo.models.learned.networks, QUAD);
FROM_PYTHON(stereo.models.learned.accelerated.candidates, SLOTS, CANDIDATES, HEAD);
constexpr int FEATURES_PER_SLOT = CELLS;

// The refiner's head holds a logit for each slot, and then a tail. That has a query whose dot
// product with a candidate's features is added to its logit: one part for magnitudes, one for signs.
FROM_PYTHON(stereo.models.learned.candidates, SIGNED_FEATURES, MAGNITUDE_QUERY, SIGNED_QUERY,
            RESIDUAL, CONFIDENCE, UNCERTAINTY, RESIDUAL_SCALE, MOST_COST);

__device__ inline float queried(const float (&features)[FEATURES_PER_SLOT],
                                const float (&by_magnitude)[CELLS], const float (&by_sign)[CELLS]) {
    float sum = 0;
#pragma unroll
    for (int j = 0; j < FEATURES_PER_SLOT; ++j) {
        sum += by_magnitude[j] * fabsf(features[j]);
        if (j < SIGNED_FEATURES) sum += by_sign[j] * features[j];
    }
    return sum;
}

// A candidate is read from a plane of the proposals (P, B, H, W), some way off, and may be moved by
// half pixels. Plane 0 is the current map.
struct alignas(16) Candidate {
    int plane, dx, dy, halves;

    __device__ static Candidate of(const int* candidates, int slot) {
        return reinterpret_cast<const Candidate*>(candidates)[min(slot, CANDIDATES - 1)];
    }

    // How far in memory from the pixel that it is a candidate for.
    __device__ int away(int y, int x, int height, int width) const {
        return (clamp(y + dy, 0, height - 1) - y) * width + clamp(x + dx, 0, width - 1) - x;
    }
};
