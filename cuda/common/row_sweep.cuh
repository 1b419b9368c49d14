// Both views' winners from one sweep of a warp along a row of 16-bit costs, rightwards if SENSE
// is 1 and leftwards if it is -1.
// A lane has SIZE consecutive cells. A cell is a key, with its cost in the high half and its index
// in the low one, so that a minimum also says where it is. A right pixel's cells lie on a diagonal
// of the volume: at each step its best key so far moves on by one cell, and only what leaves the
// warp needs an atomic on the row of right keys.
#pragma once

#include "common/common.cuh"

FROM_PYTHON(stereo.ops._volumes, NO_KEY, RIVAL_DISTANCE);
constexpr int NEAR = 2 * RIVAL_DISTANCE + 1;
constexpr int SWEEP_BATCH = SIZE <= 16 ? 4 : 1;  // steps that are taken together

__device__ inline int cell_of(int key) { return key & 0xffff; }
__device__ inline int cost_of(int key) { return key >> 16; }

// Of one left pixel. The rival is the best cell that is more than two cells from the best.
struct Winner {
    bool exists;
    int x, best, rival;
    u16 lower, higher;  // the costs next to the best; at the ends of the range, any value
};

struct alignas(16) SweepMemory {
    u16 costs[SWEEP_BATCH][SIZE * WARP];
    // For each step of a round.
    int2 keys[WARP];  // the best and the rival
    int finished[WARP];
    u16 near[WARP][NEAR];

    __device__ void put(int step, const Words<SIZE / 2>& pairs) {
        store_words(costs[step] + lane_index() * SIZE, pairs);
    }
    __device__ Words<SIZE / 2> own_costs(int step) const {
        return load_words<SIZE / 2>(costs[step] + lane_index() * SIZE);
    }
};

// Costs come in pairs, and Order::place(cell) says which half of them is a cell's. Those from
// Order::BARRED on are padding. Steps come in rounds of up to 32, and lane i learns about step i.
template <class Order, int SENSE> class RowSweep {
    SweepMemory& memory;
    int* const right_keys;
    const int width;
    int x;                // of the round's first step
    int diagonals[SIZE];  // in the order in which keys move through them

    __device__ int cell_at(int i) const {
        return lane_index() * SIZE + (SENSE > 0 ? i : SIZE - 1 - i);
    }

    __device__ int key_at(int i, const Words<SIZE / 2>& pairs) const {
        const int place = Order::place(SENSE > 0 ? i : SIZE - 1 - i);
        return __byte_perm(cell_at(i), pairs[place / 2], place % 2 ? 0x7610 : 0x5410);
    }

    __device__ int least_key(const Words<SIZE / 2>& pairs) const {
        int least = key_at(0, pairs);
        FOR_CELLS (int i = 1; i < SIZE; ++i) least = min(least, key_at(i, pairs));
        return warp_min(least);
    }

    __device__ void hand_in(int column, int cell, int key) const {
        const int partner = partner_of(column, disp_min + cell, 1);
        if (inside(partner, width) && cost_of(key) < Order::BARRED)
            atomicMin(right_keys + partner, key);
    }

public:
    const int disp_min;

    __device__ RowSweep(SweepMemory& memory, int* right_keys, int width, int disp_min, int x)
        : memory(memory), right_keys(right_keys), width(width), x(x), disp_min(disp_min) {
        FOR_CELLS (int& key : diagonals) key = NO_KEY;
    }

    // The batch that has been `put` into the memory.
    __device__ void take(int first_step) {
        // The first lane gets what leaves the last, and puts it by.
        const bool is_first = lane_index() == (SENSE > 0 ? 0 : WARP - 1);
        // Five lanes for each step take out the costs around its best, which is cheaper than all
        // lanes testing their cells.
        const int own_step = lane_index() / 8, neighbour = lane_index() % 8;
        int own_best = 0;
#pragma unroll
        for (int step = 0; step < SWEEP_BATCH; ++step) {
            const auto pairs = memory.own_costs(step);
            const int best = least_key(pairs);
            if (step == own_step) own_best = best;

            const int arriving =
                __shfl_sync(ALL_LANES, diagonals[SIZE - 1], lane_index() + WARP - SENSE);
            if (is_first) memory.finished[first_step + step] = arriving;
            FOR_CELLS (int i = SIZE - 1; i > 0; --i)
                diagonals[i] = min(diagonals[i - 1], key_at(i, pairs));
            diagonals[0] = min(is_first ? NO_KEY : arriving, key_at(0, pairs));
        }

        __syncwarp();
        const int near = cell_of(own_best) - RIVAL_DISTANCE + neighbour;
        if (own_step < SWEEP_BATCH && neighbour < NEAR && inside(near, SIZE * WARP)) {
            u16& cost = memory.costs[own_step][Order::place(near)];
            memory.near[first_step + own_step][neighbour] = cost;
            cost = Order::BARRED;
        }
        __syncwarp();

        int own_rival = 0;
#pragma unroll
        for (int step = 0; step < SWEEP_BATCH; ++step) {
            const int rival = least_key(memory.own_costs(step));
            if (step == own_step) own_rival = rival;
        }
        if (own_step < SWEEP_BATCH && neighbour == 0)
            memory.keys[first_step + own_step] = {own_best, own_rival};
    }

    // A step past the end of the row must have had only padding.
    __device__ Winner end_round(int steps) {
        __syncwarp();
        const int own_x = x + SENSE * lane_index();
        x += SENSE * steps;
        Winner winner{};
        if (lane_index() < steps) {
            const auto [best, rival] = memory.keys[lane_index()];
            const u16* near = memory.near[lane_index()] + RIVAL_DISTANCE;
            hand_in(own_x, SENSE > 0 ? SIZE * WARP : -1, memory.finished[lane_index()]);
            winner = {inside(own_x, width), own_x, best, rival, near[-1], near[1]};
        }
        __syncwarp();
        return winner;
    }

    __device__ void finish() const {
        FOR_CELLS (int i = 0; i < SIZE; ++i) hand_in(x - SENSE, cell_at(i), diagonals[i]);
    }
};
