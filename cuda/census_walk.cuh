// One path of the census method's SGM, in 16-bit pairs:
//
//   L(p, d) = C(p, d) + min(L'(d), L'(d - 1) + P1, L'(d + 1) + P1, m + P2) - m
//
// where L' is the previous pixel's L and m its minimum. C is a Hamming distance, counted again for
// each path and never stored. L is at most 32 + 127, so it is stored in bytes.
// A warp has SIZE consecutive cells to a lane, and works on strips of four pixels side by side, which
// share most of their partners. census_words.cu has the tables.
#pragma once

#include "common.cuh"

constexpr int QUADS = SIZE / 4;
constexpr int STRIP = 4;
constexpr int STRIPS_PER_ROUND = 8;  // after which the registers are brought down again
constexpr u32 BOTH = 0x10001, BARRED = 0x2000;

// Cells 0 and 2 of a quad share a register, and so do 1 and 3. Then each register is one of the
// other's two neighbours as it stands.
struct Quad { u32 even, odd; };

// What is added to each cell's cost: BARRED past the range, and otherwise nothing.
struct Bars {
    Quad cells[QUADS];

    __device__ explicit Bars(int count) {
        const auto bar = [&](int cell) { return lane_index() * SIZE + cell < count ? 0 : BARRED; };
        FOR_CELLS (int i = 0; i < QUADS; ++i)
            cells[i] = {opaque(bar(4 * i) | bar(4 * i + 2) << 16), opaque(bar(4 * i + 1) | bar(4 * i + 3) << 16)};
    }
};

// The registers hold L + m, so that the subtraction is no part of the chain from step to step.
struct Path {
    Quad cells[QUADS] = {};
    u32 floor = 0, lowest = 0;  // m and the minimum of the registers, each in both halves

    // L. Barred cells spill upwards only, into other barred ones.
    __device__ Words<QUADS> bytes() const {
        Words<QUADS> words;
        FOR_CELLS (int i = 0; i < QUADS; ++i)
            words[i] = multiply_add(cells[i].odd, 256, multiply_add(floor, -257, cells[i].even));
        return words;
    }

    __device__ void resume(const Words<QUADS>& words, const Bars& bars) {
        FOR_CELLS (int i = 0; i < QUADS; ++i)
            cells[i] = {(words[i] & 255 * BOTH) | bars.cells[i].even, (words[i] >> 8 & 255 * BOTH) | bars.cells[i].odd};
        find_lowest();
    }

    __device__ void rebase() {
        FOR_CELLS (Quad& quad : cells) quad.even -= lowest, quad.odd -= lowest;
        lowest = 0;
    }

    __device__ void advance(const Quad (&costs)[QUADS], u32 p1, u32 p2) {
        u32 below = __shfl_up_sync(ALL_LANES, cells[QUADS - 1].odd, 1);
        u32 last = __shfl_down_sync(ALL_LANES, cells[0].even, 1);
        if (lane_index() == 0) below = BARRED * BOTH;
        if (lane_index() == WARP - 1) last = BARRED * BOTH;

        floor = lowest;
        const auto cheapest = [&](u32 lower, u32 same, u32 higher) {
            return min_pairs(add_min_pairs(min_pairs(lower, higher), p1, same), floor + p2);
        };
        FOR_CELLS (int i = 0; i < QUADS; ++i) {
            const auto [even, odd] = cells[i];
            const u32 above = i + 1 < QUADS ? cells[(i + 1) % QUADS].even : last;
            cells[i].even = cheapest(__byte_perm(below, odd, 0x5432), even, odd) + costs[i].even;
            cells[i].odd = cheapest(even, odd, __byte_perm(even, above, 0x5432)) + costs[i].odd;
            below = odd;
        }
        find_lowest();
    }

    __device__ void find_lowest() {
        u32 least = min_pairs(cells[0].even, cells[0].odd);
        FOR_CELLS (int i = 1; i < QUADS; ++i) least = min_pairs(min_pairs(least, cells[i].even), cells[i].odd);
        lowest = warp_min(int(min_pairs(least, __byte_perm(least, 0, 0x1032))));
    }
};

// A strip's costs and penalties.
struct Strip {
    Quad costs[STRIP][QUADS];
    u32 jumps;

    __device__ u32 p2(int pixel) const { return __byte_perm(jumps, 0, 0x4040 + 0x101 * pixel); }
};

// Reads one image's tables for one path, a strip ahead of its use.
class StripReader {
    const u32 *words, *jumps, *partners;
    const int strips, length;  // of a row: strips, and fours of partners
    Words<STRIP> own;
    Words<4> others[QUADS + 1];
    u32 next_jumps;

public:
    __device__ StripReader(const u32* all_words, const u32* all_jumps, const u32* all_partners, int batch,
                           int image, int rows, int strips, int pitch, int path)
        : strips(strips), length(strips + pitch / 4) {
        const i64 first_row = i64(image) * rows;
        words = all_words + first_row * strips * STRIP;
        jumps = all_jumps + (i64(path) * batch * rows + first_row) * strips;
        partners = all_partners + first_row * length * 4 + min(lane_index() * SIZE, pitch - SIZE);
    }

    __device__ void fetch(int row, int strip) {
        own = load_words<STRIP>(offset_by(words, row * strips + strip, sizeof(own)));
        next_jumps = *offset_by(jumps, row * strips + strip, sizeof(u32));
        const u32* window = offset_by(partners, row * length + strips - 1 - strip, sizeof(others[0]));
        FOR_CELLS (int i = 0; i <= QUADS; ++i) others[i] = load_words<4>(window + 4 * i);
    }

    __device__ Strip take(const Bars& bars) const {
        Strip strip;
        strip.jumps = next_jumps;
#pragma unroll
        for (int k = 0; k < STRIP; ++k) {
            FOR_CELLS (int i = 0; i < QUADS; ++i) {
                const auto cost = [&](int cell) {
                    const int place = STRIP - 1 - k + cell;
                    return __popc(own[k] ^ others[i + place / 4][place % 4]);
                };
                strip.costs[k][i] = {multiply_add(cost(2), 0x10000, cost(0)) + bars.cells[i].even,
                                     multiply_add(cost(3), 0x10000, cost(1)) + bars.cells[i].odd};
            }
        }
        return strip;
    }
};

// A row's two paths each cover one side of this strip's left edge first.
__device__ inline int meeting_strip(int width) { return ceil_div(width, STRIP) / 2; }

// Walks `count` strips of row y from `first` on, rightwards if SENSE is 1 and leftwards if -1. It
// calls visit(strip, pixel of it, step of the round, whether a strip follows) after each step, and
// end_round(steps) after each round.
template <int SENSE, class Visit, class EndRound>
__device__ void walk_row(StripReader& reader, const Bars& bars, Path& path, int y, int first, int count,
                         int p1, Visit visit, EndRound end_round) {
    if (count > 0) reader.fetch(y, first);
#pragma unroll 1
    for (int round = 0; round < count; round += STRIPS_PER_ROUND) {
        const int end = min(round + STRIPS_PER_ROUND, count);
        path.rebase();
#pragma unroll 1
        for (int taken = round; taken < end; ++taken) {
            const int index = first + SENSE * taken;
            const Strip strip = reader.take(bars);
            if (taken + 1 < count) reader.fetch(y, index + SENSE);
#pragma unroll(SIZE <= 16 ? STRIP : 1)
            for (int step = 0; step < STRIP; ++step) {
                const int k = SENSE > 0 ? step : STRIP - 1 - step;
                path.advance(strip.costs[k], p1 * BOTH, strip.p2(k));
                visit(index, k, (taken - round) * STRIP + step, taken + 1 < count);
            }
        }
        end_round((end - round) * STRIP);
    }
}
