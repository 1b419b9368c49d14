// The features of a candidate (see candidates.cuh), from the tensors of Evidence in
// describe_candidates.py.
#pragma once

#include "learned/candidates.cuh"
#include "learned/squash.cuh"

FROM_PYTHON(stereo.ops.learned.describe_candidates, Map, COST_OUT_OF_FRAME, OFFSET_GAIN, VIEW_GAIN,
            PHOTO_GAIN, COST_GAIN, SGM_GAIN, STEP_GAIN);

// The two values around a position in a row of `count`, for linear interpolation.
template <class T> struct Between {
    T first, second;
    float share;

    Between() = default;
    __device__ Between(const T* row, float position, int count) {
        position = fminf(fmaxf(position, 0), count - 1);
        const u32 index = position;
        first = *offset_by(row, index, sizeof(T));
        second = *offset_by(row, min(index + 1, u32(count - 1)), sizeof(T));
        share = position - index;
    }

    __device__ float mix(float a, float b) const { return a + share * (b - a); }
    __device__ float value() const { return mix(first, second); }
    __device__ float value_under(float limit) const {
        return mix(fminf(first, limit), fminf(second, limit));
    }
};

struct Evidence {
    const float *proposals, *confidences, *maps, *context;
    const half *correlations, *totals, *wide_totals;
    u32 pixels;
    int height, width, disp_min, count, wide_min, wide_count;
};

// What lies where a candidate comes from.
struct Origin {
    float proposal, shift, confidence, intensity;
};

// And what lies where it points.
struct Samples {
    float disparity, confidence, intensity;
    Between<float> right_winner, right;
    Between<half> correlation, total, wide_total;
};

// Each of its three steps waits for the loads of the one before, so callers overlap them.
class Describer {
    const Evidence& all;
    const int y, x;
    const u32 pixel, quad;
    const float current, intensity, levelled, lowest, wide_lowest;

    __device__ const float* at(const float* planes, u32 plane, u32 index) const {
        return offset_by(planes, plane * all.pixels + index, sizeof(float));
    }
    __device__ static const half* at(const half* volume, u32 index, int count) {
        return offset_by(volume, index, ceil_div(count, CELLS) * CELLS * sizeof(half));
    }

public:
    __device__ Describer(const Evidence& all, int image, int y, int x)
        : all(all),
          y(y),
          x(x),
          pixel((image * all.height + y) * all.width + x),
          quad((image * (all.height / 2) + y / 2) * (all.width / 2) + x / 2),
          current(all.proposals[pixel]),
          intensity(*at(all.maps, LEFT, pixel)),
          levelled(*at(all.maps, LEVELLED_LEFT, pixel)),
          lowest(*at(all.maps, LOWEST, pixel)),
          wide_lowest(*at(all.maps, WIDE_LOWEST, pixel)) {}

    __device__ Origin locate(Candidate candidate) const {
        const u32 origin = pixel + candidate.away(y, x, all.height, all.width);
        return {*at(all.proposals, candidate.plane, origin), 0.5f * candidate.halves,
                *at(all.confidences, candidate.plane, origin), *at(all.maps, LEFT, origin)};
    }

    __device__ Samples sample(Origin origin) const {
        const float disparity = origin.proposal + origin.shift, cell = disparity - all.disp_min;
        const float wide_cell = disparity / 2 - all.wide_min;
        return {disparity,
                origin.confidence,
                origin.intensity,
                {at(all.maps, RIGHT_WINNER, pixel - x), x - disparity, all.width},
                {at(all.maps, RIGHT, pixel - x), x - disparity, all.width},
                {at(all.correlations, pixel, all.count), cell, all.count},
                {at(all.totals, pixel, all.count), cell, all.count},
                {at(all.wide_totals, quad, all.wide_count), wide_cell, all.wide_count}};
    }

    // Fills in a slot's features, and returns its candidate less the current disparity.
    __device__ float describe(int slot, const Samples& own,
                              float (&values)[FEATURES_PER_SLOT]) const {
        const float partner = x - own.disparity;
        const bool in_frame = partner >= 0 && partner <= all.width - 1;
        values[0] = squash(own.disparity - current, OFFSET_GAIN);
        values[1] = in_frame * squash(own.right_winner.value() - own.disparity, VIEW_GAIN);
        values[2] = in_frame * squash(levelled - own.right.value(), PHOTO_GAIN);
        values[3] = squash(1 + own.correlation.value_under(COST_OUT_OF_FRAME - 1), COST_GAIN);
        values[4] = squash(own.total.value() - lowest, SGM_GAIN);
        values[5] = squash(own.wide_total.value() - wide_lowest, SGM_GAIN);
        values[6] = squash(fabsf(own.intensity - intensity), STEP_GAIN);
        values[7] = own.confidence;
        if (slot == CANDIDATES)
            load_cells(offset_by(all.context, pixel, sizeof(values))).unpack(values);
        return own.disparity - current;
    }
};
