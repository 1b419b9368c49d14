// Both views' winners from one sweep of a warp along a row of 16-bit costs, in either sense.
// A lane has SIZE consecutive cells. A cell is a key, with its cost in the high half and its index in
// the low one, so that a minimum also says where it is. A right pixel's cells lie on a diagonal of
// the volume: at each step its best key so far moves on by one cell, and only what leaves the warp
// needs an atomic on the row of right keys.
#pragma once

#include "common.cuh"

constexpr int RIVAL_DISTANCE = 2;
constexpr int NO_KEY = 0x7fff0000;

__device__ inline int cell_of(int key) { return key & 0xffff; }
__device__ inline int cost_of(int key) { return key >> 16; }

// Of one left pixel. The rival is the best cell that is more than two cells from the best.
struct Winner {
    bool exists;
    int x, best, rival;
    u16 lower, higher;  // the costs next to the best; at the ends of the range, any value
};

struct alignas(16) SweepMemory {
    u16 costs[SIZE * WARP];
    int finished[WARP];
};

// Costs come in pairs, and Order::place(cell) says which half of them is a cell's. Those from
// Order::BARRED on are padding. Steps come in rounds of up to 32, and lane i learns about step i.
template <class Order> class RowSweep {
    SweepMemory& memory;
    int* const right_keys;
    const int width, sense;
    int x;                 // of the round's first step
    int diagonals[SIZE];   // in the order in which keys move through them
    Winner own{};

    __device__ int cell_at(int i) const { return lane_index() * SIZE + (sense > 0 ? i : SIZE - 1 - i); }

    __device__ void hand_in(int column, int cell, int key) const {
        const int partner = partner_of(column, disp_min + cell, 1);
        if (inside(partner, width) && cost_of(key) < Order::BARRED) atomicMin(right_keys + partner, key);
    }

public:
    const int disp_min;

    __device__ RowSweep(SweepMemory& memory, int* right_keys, int width, int disp_min, int x, int sense)
        : memory(memory), right_keys(right_keys), width(width), sense(sense), x(x), disp_min(disp_min) {
#pragma unroll
        for (int& key : diagonals) key = NO_KEY;
    }

    __device__ void take(int step, const Words<SIZE / 2>& pairs) {
        __syncwarp();
        store_words(memory.costs + lane_index() * SIZE, pairs);
        __syncwarp();

        int keys[SIZE], best = NO_KEY, rival = NO_KEY;
#pragma unroll
        for (int i = 0; i < SIZE; ++i) {
            const int place = Order::place(i);
            const u32 pair = __byte_perm(pairs[place / 2], pairs[SIZE / 2 - 1 - place / 2], sense > 0 ? 0x3210 : 0x5476);
            keys[i] = __byte_perm(cell_at(i), pair, place % 2 ? 0x7610 : 0x5410);
            best = min(best, keys[i]);
        }
        best = warp_min(best);
#pragma unroll
        for (int i = 0; i < SIZE; ++i)
            if (!inside(cell_at(i) - cell_of(best) + RIVAL_DISTANCE, 2 * RIVAL_DISTANCE + 1)) rival = min(rival, keys[i]);
        rival = warp_min(rival);
        const auto cost_at = [&](u32 cell) { return memory.costs[Order::place(cell % (SIZE * WARP))]; };
        const u16 lower = cost_at(cell_of(best) - 1), higher = cost_at(cell_of(best) + 1);
        if (lane_index() == step) own.best = best, own.rival = rival, own.lower = lower, own.higher = higher;

        // The first lane gets what leaves the last, and puts it by.
        const bool is_first = lane_index() == (sense > 0 ? 0 : WARP - 1);
        const int arriving = __shfl_sync(ALL_LANES, diagonals[SIZE - 1], lane_index() + WARP - sense);
        if (is_first) memory.finished[step] = arriving;
#pragma unroll
        for (int i = SIZE - 1; i > 0; --i) diagonals[i] = min(diagonals[i - 1], keys[i]);
        diagonals[0] = is_first ? keys[0] : min(arriving, keys[0]);
    }

    // A step past the end of the row must have had only padding.
    __device__ Winner end_round(int steps) {
        __syncwarp();
        own.x = x + sense * lane_index();
        if (lane_index() < steps) hand_in(own.x, sense > 0 ? SIZE * WARP : -1, memory.finished[lane_index()]);
        own.exists = lane_index() < steps && inside(own.x, width);
        x += sense * steps;
        return own;
    }

    __device__ void finish() const {
#pragma unroll
        for (int i = 0; i < SIZE; ++i) hand_in(x - sense, cell_at(i), diagonals[i]);
    }
};
