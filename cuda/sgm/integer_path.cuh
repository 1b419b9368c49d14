// One path of SGM in pairs of 16-bit integers, which must stay under 31,744 (see min_pairs):
//
//   L(p, d) = C(p, d) + min(L'(d), L'(d - 1) + P1, L'(d + 1) + P1, m + P2) - m
//
// where L' is the previous pixel's L and m its minimum. A warp holds a path, with SIZE consecutive
// cells to a lane.
#pragma once

#include "common/common.cuh"

constexpr int QUADS = SIZE / 4;
constexpr u32 BOTH = 0x10001;
constexpr u32 SHIFTED = 0x5432;  // picks one register's high half and the next one's low half

// Cells 0 and 2 of a quad share a register, and so do 1 and 3. Then each register is one of the
// other's two neighbours as it stands.
struct Quad {
    u32 even, odd;
};

// What is added to each cell's cost: `barred` past the range, and otherwise nothing.
struct Bars {
    Quad cells[QUADS];

    __device__ Bars(int count, u32 barred) {
        const auto bar = [&](int cell) { return lane_index() * SIZE + cell < count ? 0 : barred; };
        FOR_CELLS (int i = 0; i < QUADS; ++i)
            cells[i] = {opaque(bar(4 * i) | bar(4 * i + 2) << 16),
                        opaque(bar(4 * i + 1) | bar(4 * i + 3) << 16)};
    }
};

// The registers hold L + m, so that the subtraction is no part of the chain from step to step.
struct IntegerPath {
    Quad cells[QUADS] = {};
    u32 floor = 0, lowest = 0;  // m and the minimum of the registers, each in both halves

    __device__ void rebase() {
        FOR_CELLS (Quad& quad : cells) quad.even -= lowest, quad.odd -= lowest;
        lowest = 0;
    }

    __device__ void advance(const Quad (&costs)[QUADS], u32 p1, u32 p2) {
        u32 below = __shfl_up_sync(ALL_LANES, cells[QUADS - 1].odd, 1);
        const u32 last = __shfl_down_sync(ALL_LANES, cells[0].even, 1);
        // The warp's outermost cells lack a neighbour, and take their other one twice.
        const u32 first_pick = lane_index() == 0 ? 0x5454 : SHIFTED;
        const u32 last_pick = lane_index() == WARP - 1 ? 0x3232 : SHIFTED;

        floor = lowest;
        const auto cheapest = [&](u32 lower, u32 same, u32 higher) {
            return min_pairs(add_min_pairs(min_pairs(lower, higher), p1, same), floor + p2);
        };
        FOR_CELLS (int i = 0; i < QUADS; ++i) {
            const auto [even, odd] = cells[i];
            const u32 above = i + 1 < QUADS ? cells[(i + 1) % QUADS].even : last;
            cells[i].even =
                cheapest(__byte_perm(below, odd, i == 0 ? first_pick : SHIFTED), even, odd) +
                costs[i].even;
            cells[i].odd =
                cheapest(even, odd,
                         __byte_perm(even, above, i + 1 == QUADS ? last_pick : SHIFTED)) +
                costs[i].odd;
            below = odd;
        }
        find_lowest();
    }

    __device__ void find_lowest() {
        u32 least = min_pairs(cells[0].even, cells[0].odd);
        FOR_CELLS (int i = 1; i < QUADS; ++i)
            least = min_pairs(min_pairs(least, cells[i].even), cells[i].odd);
        lowest = warp_min(int(min_pairs(least, __byte_perm(least, 0, 0x1032))));
    }
};
