// The refiner's view of a pixel: 16 or 32 slots of eight features. The last describes the pixel
// itself, and each other one a candidate disparity. Pixels are stored in quads of 2 x 2, so features
// are (B, H / 2, W / 2, QUAD, slots, FEATURES_PER_SLOT). In that order the refiner's steps between
// full and half size are plain matrix products.
#pragma once

#include "common/cells.cuh"

FROM_PYTHON(stereo.models.learned.networks, QUAD);
FROM_PYTHON(stereo.models.learned.accelerated.candidates, BLOCK_QUADS);
constexpr int FEATURES_PER_SLOT = CELLS;

// The refiner's head holds a logit for each slot, and then a tail. That has a query whose dot
// product with a candidate's features is added to its logit: one part for magnitudes, one for signs.
FROM_PYTHON(stereo.models.learned.candidates, SIGNED_FEATURES, MAGNITUDE_QUERY, SIGNED_QUERY,
            RESIDUAL, CONFIDENCE, UNCERTAINTY, TAIL, RESIDUAL_SCALE, MOST_COST);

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

    // The last slot has none, and repeats the one before so that all lanes can do the same.
    __device__ static Candidate of(const int* candidates, int slot, int slots) {
        return reinterpret_cast<const Candidate*>(candidates)[min(slot, slots - 2)];
    }

    // How far in memory from the pixel that it is a candidate for.
    __device__ int away(int y, int x, int height, int width) const {
        return (clamp(y + dy, 0, height - 1) - y) * width + clamp(x + dx, 0, width - 1) - x;
    }

    __device__ float disparity(const float* proposals, i64 pixels, i64 pixel, int y, int x,
                               int height, int width) const {
        return proposals[plane * pixels + pixel + away(y, x, height, width)] + 0.5f * halves;
    }
};

// A block of four warps takes BLOCK_QUADS quads of a row. Its coordinates count quads.
struct Block {
    int image, y, first_x, rows, columns;

    __device__ Block(int height, int width) : rows(height / 2), columns(width / 2) {
        const u32 across = ceil_div(columns, BLOCK_QUADS), row = blockIdx.x / across;
        image = row / rows, y = row % rows, first_x = blockIdx.x % across * BLOCK_QUADS;
    }
};

// A pixel of a block. Past the row's end it is one of the last quad, since all lanes must multiply.
struct Place {
    int y, x;
    i64 quad, pixel;
    bool exists;

    __device__ Place(const Block& block, int own_quad, int member) {
        const int column = min(block.first_x + own_quad, block.columns - 1);
        const i64 row = i64(block.image) * block.rows + block.y;
        y = 2 * block.y + member / 2, x = 2 * column + member % 2;
        quad = row * block.columns + column, pixel = (2 * row + member / 2) * 2 * block.columns + x;
        exists = column == block.first_x + own_quad;
    }
};
