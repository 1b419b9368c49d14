// The features of a candidate (see candidates.cuh), as describe_candidates in candidates.py gives
// them.
#pragma once

#include "learned/candidates.cuh"
#include "learned/features.cuh"

FROM_PYTHON(stereo.models.learned.evidence, Map);
FROM_PYTHON(stereo.models.learned.accelerated.candidates, OFFSET_GAIN, VIEW_GAIN, PHOTO_GAIN,
            COST_GAIN, TOTAL_GAIN, STEP_GAIN);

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

// Without `totals` the level has no volume, and `costs` comes from candidate_costs.cu.
struct Evidence {
    const float *proposals, *confidences, *views, *maps, *planes;
    const half *costs, *totals, *coarse_totals;
    u32 pixels;
    int height, width, disp_min, count, coarse_min, coarse_count;
    int coarse_shift;  // how often this size is halved to give that of the coarse totals
};

// What lies where a candidate comes from.
struct Origin {
    float proposal, shift, confidence, colour[COLOURS];
};

// And what lies where it points.
struct Samples {
    float disparity, confidence, step;
    Between<float> right_winner, right;
    Between<half> coarse_total;
    Between<half> correlation, total;  // with a volume
    Between<float> blue, red;          // without one
    half cost;
};

// Each of its three steps waits for the loads of the one before, so callers overlap them.
template <bool HAS_VOLUME> class Describer {
    const Evidence& all;
    const int y, x;
    const u32 pixel, coarse_pixel;
    const float current, colour[COLOURS], compensated, lowest, coarse_lowest;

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
          coarse_pixel(((image * all.height + y) >> all.coarse_shift) *
                           (all.width >> all.coarse_shift) +
                       (x >> all.coarse_shift)),
          current(all.proposals[pixel]),
          colour{*at(all.views, 0, pixel), *at(all.views, 1, pixel), *at(all.views, 2, pixel)},
          compensated(colour[0] - *at(all.maps, BRIGHTER_BY, pixel)),
          lowest(HAS_VOLUME ? *at(all.maps, LOWEST, pixel) : 0),
          coarse_lowest(*at(all.maps, COARSE_LOWEST, pixel)) {}

    __device__ Origin locate(Candidate candidate) const {
        const u32 origin = pixel + candidate.away(y, x, all.height, all.width);
        return {*at(all.proposals, candidate.plane, origin),
                0.5f * candidate.halves,
                *at(all.confidences, candidate.plane, origin),
                {*at(all.views, 0, origin), *at(all.views, 1, origin), *at(all.views, 2, origin)}};
    }

    __device__ Samples sample(int slot, Origin origin) const {
        const float disparity = origin.proposal + origin.shift, partner = x - disparity;
        const float coarse_cell = disparity * __fdividef(1, 1 << all.coarse_shift) - all.coarse_min;
        Samples own{
            disparity,
            origin.confidence,
            colour_distance(origin.colour, colour),
            {at(all.maps, RIGHT_WINNER, pixel - x), partner, all.width},
            {at(all.views, COLOURS, pixel - x), partner, all.width},
            {at(all.coarse_totals, coarse_pixel, all.coarse_count), coarse_cell, all.coarse_count}};
        if constexpr (HAS_VOLUME) {
            const float cell = disparity - all.disp_min;
            own.correlation = {at(all.costs, pixel, all.count), cell, all.count};
            own.total = {at(all.totals, pixel, all.count), cell, all.count};
        } else {
            own.blue = {at(all.views, COLOURS + 1, pixel - x), partner, all.width};
            own.red = {at(all.views, COLOURS + 2, pixel - x), partner, all.width};
            own.cost = at(all.costs, pixel, SLOTS)[min(slot, CANDIDATES - 1)];
        }
        return own;
    }

    // Fills in a slot's features, and returns its candidate minus the current disparity.
    __device__ float describe(int slot, const Samples& own,
                              float (&values)[FEATURES_PER_SLOT]) const {
        const float partner = x - own.disparity;
        const bool in_frame = partner >= 0 && partner <= all.width - 1;
        values[0] = squash(own.disparity - current, OFFSET_GAIN);
        values[1] = in_frame * squash(own.right_winner.value() - own.disparity, VIEW_GAIN);
        values[2] = in_frame * squash(compensated - own.right.value(), PHOTO_GAIN);
        if constexpr (HAS_VOLUME) {
            values[3] = squash(1 + own.correlation.value_under(MOST_COST - 1), COST_GAIN);
            values[4] = squash(own.total.value() - lowest, TOTAL_GAIN);
        } else {
            const float error =
                fabsf(colour[1] - own.blue.value()) + fabsf(colour[2] - own.red.value());
            values[3] = squash(own.cost, COST_GAIN);
            values[4] = in_frame * squash(error, PHOTO_GAIN);
        }
        values[5] = squash(own.coarse_total.value() - coarse_lowest, TOTAL_GAIN);
        values[6] = squash(own.step, STEP_GAIN);
        values[7] = own.confidence;
        if (slot == CANDIDATES)
            load_cells(offset_by(all.planes, pixel, sizeof(values))).unpack(values);
        return own.disparity - current;
    }
};
