// Both views' winners from one reading of a volume (B, H, W, D) of 16-bit costs.
// A warp sweeps 32 pixels of a row, with SIZE consecutive cells to a lane. A cell is a key, with its
// cost in the high half and its index in the low one, so that a minimum also says where it is.
// A right pixel's cells lie on a diagonal: at each step its best key so far moves up by one cell,
// and only what leaves the sweep needs an atomic on `right_keys` (B, H, W).
#pragma once

#include "common.cuh"

constexpr int QUADS = SIZE / 4;
constexpr int WARPS = 4;
constexpr int RIVAL_DISTANCE = 2;
constexpr int NO_KEY = 0x7fff0000;

__device__ inline int cell_of(int key) { return key & 0xffff; }
__device__ inline int cost_of(int key) { return key >> 16; }

// What a lane learns about its own pixel of the sweep. The rival is the best cell that is more than
// two cells from the winner.
struct Winner {
    i64 pixel;  // negative past the end of the row
    int best, rival;
    u16 lower, higher;  // the costs next to the best; at the ends of the range, any value
};

// A Volume's padding costs at least BARRED. It has a type `Raw` for a lane's share of a pixel,
// AHEAD of which are loaded at a time, and
//   fetch(pixel): that share;
//   unpack(raw): its costs, in pairs. `place(cell)` says which half of them is a cell's.
template <class Volume>
__device__ Winner sweep_row(const Volume& volume, int* right_keys, i64 rows, int width, int disp_min) {
    const Pixel sweep(warp_index(), 1, ceil_div(width, WARP));
    Winner own{-1};
    if (sweep.image >= rows) return own;
    const i64 row = i64(sweep.image) * width;
    const int first_x = sweep.x * WARP, steps = min(WARP, width - first_x);
    const int first_cell = lane_index() * SIZE;

    __shared__ __align__(16) u16 costs_of_warps[WARPS][SIZE * WARP];
    __shared__ int finished_of_warps[WARPS][WARP];
    u16* costs = costs_of_warps[threadIdx.x / WARP];
    int* finished = finished_of_warps[threadIdx.x / WARP];
    int diagonals[SIZE];
#pragma unroll
    for (int i = 0; i < SIZE; ++i) diagonals[i] = NO_KEY;

#pragma unroll 1
    for (int first_step = 0; first_step < steps; first_step += Volume::AHEAD) {
        typename Volume::Raw raw[Volume::AHEAD];
#pragma unroll
        for (int k = 0; k < Volume::AHEAD; ++k)
            raw[k] = volume.fetch(row + first_x + min(first_step + k, steps - 1));

#pragma unroll
        for (int k = 0; k < Volume::AHEAD; ++k) {
            const int step = first_step + k;
            if (step >= steps) break;
            const Words<SIZE / 2> pairs = volume.unpack(raw[k]);
            __syncwarp();
            store_words(costs + first_cell, pairs);
            __syncwarp();

            int keys[SIZE], best = NO_KEY, rival = NO_KEY;
#pragma unroll
            for (int i = 0; i < SIZE; ++i) {
                const int place = Volume::place(i);
                keys[i] = __byte_perm(first_cell + i, pairs[place / 2], place % 2 ? 0x7610 : 0x5410);
                best = min(best, keys[i]);
            }
            best = warp_min(best);
            const int distance = first_cell + RIVAL_DISTANCE - cell_of(best);
#pragma unroll
            for (int i = 0; i < SIZE; ++i)
                if (!inside(distance + i, 2 * RIVAL_DISTANCE + 1)) rival = min(rival, keys[i]);
            rival = warp_min(rival);
            const auto cost_at = [&](u32 cell) { return costs[Volume::place(cell % (SIZE * WARP))]; };
            const u16 lower = cost_at(cell_of(best) - 1), higher = cost_at(cell_of(best) + 1);
            if (lane_index() == step) own.best = best, own.rival = rival, own.lower = lower, own.higher = higher;

            // The first lane gets what leaves the last, and puts it by.
            const int arriving = __shfl_sync(ALL_LANES, diagonals[SIZE - 1], lane_index() + WARP - 1);
            if (lane_index() == 0) finished[step] = arriving;
#pragma unroll
            for (int i = SIZE - 1; i > 0; --i) diagonals[i] = min(diagonals[i - 1], keys[i]);
            diagonals[0] = lane_index() == 0 ? keys[0] : min(arriving, keys[0]);
        }
    }
    const auto hand_in = [&](int x, int cell, int key) {
        const int partner = partner_of(x, disp_min + cell, 1);
        if (inside(partner, width) && cost_of(key) < Volume::BARRED) atomicMin(right_keys + row + partner, key);
    };
#pragma unroll
    for (int i = 0; i < SIZE; ++i) hand_in(first_x + steps - 1, first_cell + i, diagonals[i]);
    __syncwarp();
    if (lane_index() >= steps) return own;
    hand_in(first_x + lane_index(), SIZE * WARP, finished[lane_index()]);
    own.pixel = row + first_x + lane_index();
    return own;
}
