// The features of the candidates (see candidates.cuh), as describe_candidates in candidates.py
// gives them, for the pixels of one block.
//
// The first cache serves one line in a cycle, and that sets the pace. So a warp takes 32 neighbours
// in a row through one slot after another: its lanes then mostly read the same line. Each of the
// block's two rows has two warps, which share the slots.
#pragma once

#include "learned/candidates.cuh"
#include "learned/features.cuh"

FROM_PYTHON(stereo.models.learned.evidence, Map);
FROM_PYTHON(stereo.models.learned.accelerated.candidates, OFFSET_GAIN, VIEW_GAIN, PHOTO_GAIN,
            COST_GAIN, TOTAL_GAIN, STEP_GAIN, SLOT_PITCH);
constexpr int AT_ONCE = 4;  // slots, whose loads overlap
constexpr float LARGEST_HALF = 65504;

// Without `totals` the level has no volume, and `costs` comes from candidate_costs.cu.
struct Evidence {
    const int* candidates;
    const float *proposals, *confidences, *views, *maps, *planes;
    const half *costs, *totals, *coarse_totals;
    u32 pixels;
    int height, width, disp_min, count, coarse_min, coarse_count;
    int coarse_shift;  // how often this size is halved to give that of the coarse totals
    int slots;
};

// A position in a row of `count` values, for linear interpolation.
struct Position {
    u32 index;
    float share;

    __device__ Position(float position, int count) {
        position = fminf(fmaxf(position, 0), count - 1);
        index = min(int(position), max(count - 2, 0));
        share = position - index;
    }
};

// The two values around a position.
template <class T> struct Between {
    T first, second;
    float share;

    __device__ float mix(float a, float b) const { return a + share * (b - a); }
    __device__ float value() const { return mix(first, second); }
    __device__ float value_under(float limit) const {
        return mix(fminf(first, limit), fminf(second, limit));
    }
};

// A pixel's cells of a volume. Those of each lane are a line of their own, and most candidates lie
// near the current disparity. So the four cells around that stay in registers.
class CellsOfPixel {
    const half* cells;
    int count, first_kept;
    u32 kept[2];

public:
    CellsOfPixel() = default;
    __device__ CellsOfPixel(const half* volume, u32 pixel, int count, float current)
        : count(count) {
        const int pitch = ceil_div(count, CELLS) * CELLS;
        cells = offset_by(volume, pixel, pitch * sizeof(half));
        first_kept = clamp(int(Position(current, count).index) - 1, 0, pitch - 4);
        const half* own = cells + first_kept;
#pragma unroll
        for (int i = 0; i < 2; ++i) kept[i] = own[2 * i].bits | u32(own[2 * i + 1].bits) << 16;
    }

    __device__ Between<half> at(float cell) const {
        const Position position(cell, count);
        const u32 place = position.index - first_kept;
        const u32 pair = __byte_perm(kept[0], kept[1], 0x3210 + 0x2222 * place);
        Between<half> found;
        found.first.bits = pair, found.second.bits = pair >> 16, found.share = position.share;
        const half* far = offset_by(cells, position.index, sizeof(half));
        if (place > 2) found.first = far[0], found.second = far[1];
        return found;
    }
};

// What lies where a candidate comes from.
struct Origin {
    float proposal, shift, confidence, colour[COLOURS];
};

// And what lies where it points.
struct Samples {
    Between<float> right_winner, right;
    Between<half> coarse_total;
    Between<half> correlation, total;  // with a volume
    Between<float> blue, red;          // without one
};

template <bool HAS_VOLUME> class Describer {
    const Evidence& all;
    const int y, x;
    const u32 pixel;
    const float current, colour[COLOURS], compensated, lowest, coarse_lowest;
    CellsOfPixel coarse_totals, correlations, totals;

    __device__ const float* at(const float* planes, u32 plane, u32 index) const {
        return offset_by(planes, plane * all.pixels + index, sizeof(float));
    }
    __device__ float coarse_cell(float disparity) const {
        return disparity * __fdividef(1, 1 << all.coarse_shift) - all.coarse_min;
    }

    __device__ Origin locate(int slot) const {
        const Candidate candidate = Candidate::of(all.candidates, slot, all.slots);
        const u32 origin = pixel + candidate.away(y, x, all.height, all.width);
        return {*at(all.proposals, candidate.plane, origin),
                0.5f * candidate.halves,
                *at(all.confidences, candidate.plane, origin),
                {*at(all.views, 0, origin), *at(all.views, 1, origin), *at(all.views, 2, origin)}};
    }

    __device__ Samples sample(float disparity) const {
        const Position partner(x - disparity, all.width);
        const auto seen = [&](const float* planes, int plane) {
            const float* pair = at(planes, plane, pixel - x + partner.index);
            return Between<float>{pair[0], pair[1], partner.share};
        };
        Samples own{seen(all.maps, RIGHT_WINNER), seen(all.views, COLOURS),
                    coarse_totals.at(coarse_cell(disparity))};
        if constexpr (HAS_VOLUME) {
            own.correlation = correlations.at(disparity - all.disp_min);
            own.total = totals.at(disparity - all.disp_min);
        } else {
            own.blue = seen(all.views, COLOURS + 1), own.red = seen(all.views, COLOURS + 2);
        }
        return own;
    }

    __device__ void store(half* target, const Origin& origin, const Samples& own,
                          float cost) const {
        const float disparity = origin.proposal + origin.shift, partner = x - disparity;
        const bool in_frame = partner >= 0 && partner <= all.width - 1;
        float second_opinion;
        if constexpr (HAS_VOLUME) {
            cost = 1 + own.correlation.value_under(MOST_COST - 1);
            second_opinion = squash(own.total.value_under(LARGEST_HALF) - lowest, TOTAL_GAIN);
        } else {
            const float error =
                fabsf(colour[1] - own.blue.value()) + fabsf(colour[2] - own.red.value());
            second_opinion = squash(error, in_frame * PHOTO_GAIN);
        }
        const float values[FEATURES_PER_SLOT] = {
            squash(disparity - current, OFFSET_GAIN),
            squash(own.right_winner.value() - disparity, in_frame * VIEW_GAIN),
            squash(compensated - own.right.value(), in_frame * PHOTO_GAIN),
            squash(cost, COST_GAIN),
            second_opinion,
            squash(own.coarse_total.value_under(LARGEST_HALF) - coarse_lowest, TOTAL_GAIN),
            squash(colour_distance(origin.colour, colour), STEP_GAIN),
            origin.confidence,
        };
        store_cells(target, values);
    }

public:
    __device__ Describer(const Evidence& all, int image, int y, int x)
        : all(all),
          y(y),
          x(x),
          pixel((image * all.height + y) * all.width + x),
          current(all.proposals[pixel]),
          colour{*at(all.views, 0, pixel), *at(all.views, 1, pixel), *at(all.views, 2, pixel)},
          compensated(colour[0] - *at(all.maps, BRIGHTER_BY, pixel)),
          lowest(HAS_VOLUME ? *at(all.maps, LOWEST, pixel) : 0),
          coarse_lowest(*at(all.maps, COARSE_LOWEST, pixel)) {
        const int shift = all.coarse_shift, coarse_row = (image * all.height + y) >> shift;
        const u32 coarse_pixel = coarse_row * (all.width >> shift) + (x >> shift);
        coarse_totals = {all.coarse_totals, coarse_pixel, all.coarse_count, coarse_cell(current)};
        if constexpr (HAS_VOLUME) {
            correlations = {all.costs, pixel, all.count, current - all.disp_min};
            totals = {all.totals, pixel, all.count, current - all.disp_min};
        }
    }

    // The slots from `first` up to `stop`. `target` is the pixel's place for slot 0.
    __device__ void describe(int first, int stop, half* target) const {
#pragma unroll 1
        for (int slot = first; slot < stop; slot += AT_ONCE) {
            Origin origins[AT_ONCE];
            Samples samples[AT_ONCE];
            Words<AT_ONCE / 2> costs{};
            if constexpr (!HAS_VOLUME)
                costs = load_words<AT_ONCE / 2>(all.costs + i64(pixel) * all.slots + slot);
#pragma unroll
            for (int i = 0; i < AT_ONCE; ++i) origins[i] = locate(slot + i);
#pragma unroll
            for (int i = 0; i < AT_ONCE; ++i)
                samples[i] = sample(origins[i].proposal + origins[i].shift);
#pragma unroll
            for (int i = 0; i < AT_ONCE; ++i) {
                const float2 pair = unpack_halves(costs[i / 2]);
                store(target + (slot + i) * SLOT_PITCH, origins[i], samples[i],
                      i % 2 ? pair.y : pair.x);
            }
        }
        if (stop < all.slots) return;
        float planes[FEATURES_PER_SLOT];
        load_cells(offset_by(all.planes, pixel, sizeof(planes))).unpack(planes);
        store_cells(target + (stop - 1) * SLOT_PITCH, planes);
    }
};

// Where a slot's features lie in shared memory. Both the swap and the pitch's padding keep the lanes
// on different banks: those that write a row, and those that read a tile.
__device__ inline int shared_place(int slot, int quad, int member) {
    return slot * SLOT_PITCH +
           (member * BLOCK_QUADS + (quad ^ 4 * (member % 2))) * FEATURES_PER_SLOT;
}

// Fills `features`, which has a pitch for each slot, and waits for the whole block.
__device__ inline void describe_block(const Evidence& all, const Block& block, half* features) {
    const int row = threadIdx.y % 2, share = all.slots / 2, first = threadIdx.y / 2 * share;
    const int y = 2 * block.y + row, x = min(2 * block.first_x + lane_index(), all.width - 1);
    half* target = features + shared_place(0, lane_index() / 2, 2 * row + lane_index() % 2);
    // Each load waits for those before it, so all that will surely be read is asked for at once.
    const i64 pixel = (block.image * all.height + y) * all.width + x, pixels = all.pixels;
    if (first) {
        prefetch(all.planes + pixel * FEATURES_PER_SLOT);
        if (!all.totals) prefetch(all.costs + pixel * all.slots);
    } else {
        prefetch(all.views + min(lane_index(), 2 * COLOURS - 1) * pixels + pixel);
        prefetch(all.maps + min(lane_index(), int(COARSE_LOWEST)) * pixels + pixel);
    }
    if (all.totals)
        Describer<true>(all, block.image, y, x).describe(first, first + share, target);
    else
        Describer<false>(all, block.image, y, x).describe(first, first + share, target);
    __syncthreads();
}
