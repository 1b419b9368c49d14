// Both views' winners from one reading of a volume (B, H, W, D) of 16-bit costs.
// A warp sweeps 32 pixels of a row, with SIZE consecutive cells to a lane. A cell is a key, with its
// cost in the high half and its index in the low one, so that a minimum also says where it is.
// A right pixel's cells lie on a diagonal: at each step its best key so far moves up by one cell,
// and only what leaves the sweep needs an atomic on `right_keys` (B, H, W).
#pragma once

#include "common.cuh"

constexpr int QUADS = SIZE / 4;
constexpr int RIVAL_DISTANCE = 2;
constexpr int NO_KEY = 0x7fff0000;

__device__ inline int cell_of(int key) { return key & 0xffff; }
__device__ inline int cost_of(int key) { return key >> 16; }

// What a lane learns about its own pixel of the sweep. The rival is the best cell that is more than
// two cells from the winner.
struct Winner {
    i64 pixel;  // negative past the end of the row
    int best, rival;
};

// A Volume's padding costs at least BARRED. It has a type `Raw` for a lane's share of a pixel,
// AHEAD of which are loaded at a time, and
//   fetch(pixel): that share;
//   unpack(raw, keys): sets the high half of each key to the cost.
template <class Volume>
__device__ Winner sweep_row(const Volume& volume, int* right_keys, i64 rows, int width, int disp_min) {
    const Pixel sweep(warp_index(), 1, ceil_div(width, WARP));
    Winner own{-1};
    if (sweep.image >= rows) return own;
    const i64 row = i64(sweep.image) * width;
    const int first_x = sweep.x * WARP, steps = min(WARP, width - first_x);
    const int first_cell = lane_index() * SIZE;

    int diagonals[SIZE];
#pragma unroll
    for (int i = 0; i < SIZE; ++i) diagonals[i] = NO_KEY;
    const auto hand_in = [&](int x, int i) {
        const int partner = partner_of(x, disp_min + first_cell + i, 1);
        if (inside(partner, width) && cost_of(diagonals[i]) < Volume::BARRED)
            atomicMin(right_keys + row + partner, diagonals[i]);
    };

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
            int keys[SIZE], best = NO_KEY, rival = NO_KEY;
#pragma unroll
            for (int i = 0; i < SIZE; ++i) keys[i] = first_cell + i;
            volume.unpack(raw[k], keys);

#pragma unroll
            for (int i = 0; i < SIZE; ++i) best = min(best, keys[i]);
            best = warp_min(best);
            const int distance = first_cell + RIVAL_DISTANCE - cell_of(best);
#pragma unroll
            for (int i = 0; i < SIZE; ++i)
                if (!inside(distance + i, 2 * RIVAL_DISTANCE + 1)) rival = min(rival, keys[i]);
            rival = warp_min(rival);
            if (lane_index() == step) own.best = best, own.rival = rival;

            const int arriving = __shfl_up_sync(ALL_LANES, diagonals[SIZE - 1], 1);
#pragma unroll
            for (int i = SIZE - 1; i > 0; --i) diagonals[i] = min(diagonals[i - 1], keys[i]);
            diagonals[0] = lane_index() == 0 ? keys[0] : min(arriving, keys[0]);
            if (lane_index() == WARP - 1) hand_in(first_x + step, SIZE - 1);
        }
    }
#pragma unroll
    for (int i = 0; i < SIZE; ++i) hand_in(first_x + steps - 1, i);
    if (lane_index() < steps) own.pixel = row + first_x + lane_index();
    return own;
}
