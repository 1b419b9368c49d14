// One path of the census method's SGM, in 16-bit pairs:
//
//   L(p, d) = C(p, d) + min(L'(d), L'(d - 1) + P1, L'(d + 1) + P1, m + P2) - m
//
// where L' is the previous pixel's L and m its minimum. C is a Hamming distance, counted again for
// each path and never stored. L is at most 32 + 127, so it is stored in bytes.
// A warp walks a line one way, with SIZE consecutive cells to a lane. Diagonals wrap round the sides
// of the image, so that they too are W lines of equal length. census_words.cu has the tables.
#pragma once

#include "common.cuh"

constexpr int QUADS = SIZE / 4;
constexpr int PLANES = 2 * SIZE - 4;
constexpr int ROUND = WARP;  // steps that are planned together
constexpr int PREFETCH_LANES = 32;
constexpr u32 BOTH = 0x10001, BARRED = 0x2000;
constexpr u32 NO_PIXEL = ~0u;

// Cells 0 and 2 of a quad share a register, and so do 1 and 3. Then each register is one of the
// other's two neighbours as it stands.
struct Quad { u32 even, odd; };

// The registers hold L + m, so that the subtraction is no part of the chain from step to step.
// Cells past the range are kept above BARRED.
struct Path {
    Quad cells[QUADS] = {}, barred[QUADS];
    u32 floor = 0, lowest = 0;  // m and the minimum of the registers, each in both halves

    __device__ explicit Path(int count) {
        const auto bar = [&](int cell) { return lane_index() * SIZE + cell < count ? 0 : BARRED; };
#pragma unroll
        for (int i = 0; i < QUADS; ++i)
            barred[i] = {bar(4 * i) | bar(4 * i + 2) << 16, bar(4 * i + 1) | bar(4 * i + 3) << 16};
    }

    // L. Barred cells spill upwards only, into other barred ones.
    __device__ Words<QUADS> bytes() const {
        Words<QUADS> words;
#pragma unroll
        for (int i = 0; i < QUADS; ++i)
            words[i] = multiply_add(cells[i].odd, 256, multiply_add(floor, -257, cells[i].even));
        return words;
    }

    __device__ void resume(const Words<QUADS>& words) {
#pragma unroll
        for (int i = 0; i < QUADS; ++i)
            cells[i] = {(words[i] & 255 * BOTH) | barred[i].even, (words[i] >> 8 & 255 * BOTH) | barred[i].odd};
        find_lowest();
    }

    __device__ void rebase() {
#pragma unroll
        for (Quad& quad : cells) quad.even -= lowest, quad.odd -= lowest;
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
#pragma unroll
        for (int i = 0; i < QUADS; ++i) {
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
#pragma unroll
        for (int i = 1; i < QUADS; ++i) least = min_pairs(min_pairs(least, cells[i].even), cells[i].odd);
        lowest = warp_min(int(min_pairs(least, __byte_perm(least, 0, 0x1032))));
    }
};

// Directions are rows, columns, and the diagonals down to the right and to the left.
struct Line {
    const u32 *guides, *partners;
    int height, width, length, index, direction;
    bool is_backwards;

    __device__ Line(const u32* all_guides, const u32* all_partners, int image, int height, int width,
                    int length, int index, int path)
        : guides(all_guides + 2 * i64(image) * height * width),
          partners(all_partners + 4 * i64(image) * height * PLANES * length), height(height),
          width(width), length(length), index(index), direction(path / 2), is_backwards(path % 2) {}

    __device__ int steps() const { return direction == 0 ? width : height; }

    // The step at which a row's two walkers have covered it between them.
    __device__ int meeting() const { return (width + is_backwards) / 2; }

    // A step's entry of `partners`, its left word, its byte of P2 among three others, and its pixel.
    __device__ uint4 plan(int step) const {
        const int dx = direction == 1 ? 0 : direction == 3 ? -1 : 1, dy = direction != 0;
        const int position = is_backwards ? steps() - 1 - step : step, y = dy ? position : index;
        const int x = !dy ? position : dx ? ((index + position * dx) % width + width) % width : index;
        const u32 pixel = y * width + x, place = width - 1 - x;
        // Going backwards, the step onto a pixel is the one recorded at the pixel before.
        const bool continues = !is_backwards || (inside(x + dx, width) && y + dy < height);
        const u32 jumps = continues ? guides[2 * i64(pixel + is_backwards * (dy * width + dx)) + 1] : 0;
        return {(y * PLANES + place % SIZE) * length + place / SIZE, guides[2 * i64(pixel)], jumps, pixel};
    }
};

// The plans of two rounds. Each lane works out one step, since the whole warp would spend more on a
// step's addresses than on its cells. That also leaves time to call its data into the cache.
struct alignas(16) Plans {
    u32 entries[2 * ROUND], words[2 * ROUND], jumps[2 * ROUND], pixels[2 * ROUND];
};

// Takes the steps from `begin` to `end`, BATCH at a time; those of the last batch that lie past the
// end have NO_PIXEL. A Visitor has
//   announce(pixel): called by one lane, a round before that pixel's step;
//   fetch(pixels): starts the loads for the next batch;
//   absorb(): takes those in, so that their registers are free for the batch after;
//   visit(k, step, pixel, path): after step k of a batch, which is that `step` of its round;
//   end_round(steps): with the number of steps visited in it.
template <int BATCH, class Visitor>
__device__ void walk(const Line& line, int begin, int end, Path& path, Plans& plans, int pitch, int p1,
                     Visitor& visitor) {
    const auto plan = [&](int first) {
        const int step = begin + first + lane_index();
        return step < end ? line.plan(step) : uint4{0, 0, 0, NO_PIXEL};
    };
    const auto entry_of = [&](const u32* partners, u32 entry, int quad) {
        return offset_by(partners + 16 * quad * line.length, entry, 16);
    };
    const auto publish = [&](int first, uint4 own) {
        const int i = first % (2 * ROUND) + lane_index();
        __syncwarp();
        plans.entries[i] = own.x, plans.words[i] = own.y, plans.pixels[i] = own.w;
        plans.jumps[i] = (own.z >> 8 * line.direction & 255) * BOTH;
        __syncwarp();
        if (own.w == NO_PIXEL) return;
        visitor.announce(own.w);
        for (int quad = 0; quad < QUADS; ++quad)
            for (int lane = 0; lane <= pitch / SIZE; lane += PREFETCH_LANES)
                prefetch(entry_of(line.partners, own.x + lane, quad));
    };

    const u32* own_partners = line.partners + 4 * min(lane_index(), pitch / SIZE - 1);
    Words<4> others[BATCH][QUADS];
    const auto fetch = [&](u32 first) {
        const auto entries = load_words<BATCH>(plans.entries + first % (2 * ROUND));
#pragma unroll
        for (int k = 0; k < BATCH; ++k)
#pragma unroll
            for (int i = 0; i < QUADS; ++i) others[k][i] = load_words<4>(entry_of(own_partners, entries[k], i));
        visitor.fetch(load_words<BATCH>(plans.pixels + first % (2 * ROUND)));
    };

    const int steps = end - begin;
    publish(0, plan(0));
    uint4 upcoming = plan(ROUND);
    fetch(0);
#pragma unroll 1
    for (int round = 0; round < steps; round += ROUND) {
        publish(round + ROUND, upcoming);
        upcoming = plan(round + 2 * ROUND);
        path.rebase();
        u32 first = round;
#pragma unroll 1
        for (; first < min(round + ROUND, steps); first += BATCH) {
            const u32 at = first % (2 * ROUND);
            const auto words = load_words<BATCH>(plans.words + at);
            const auto jumps = load_words<BATCH>(plans.jumps + at), pixels = load_words<BATCH>(plans.pixels + at);
            Quad costs[BATCH][QUADS];
#pragma unroll
            for (int k = 0; k < BATCH; ++k) {
#pragma unroll
                for (int i = 0; i < QUADS; ++i) {
                    const auto cost = [&](int cell) { return __popc(words[k] ^ others[k][i][cell]); };
                    costs[k][i] = {multiply_add(cost(2), 0x10000, cost(0)) + path.barred[i].even,
                                   multiply_add(cost(3), 0x10000, cost(1)) + path.barred[i].odd};
                }
            }
            visitor.absorb();
            if (first + BATCH < steps) fetch(first + BATCH);
#pragma unroll
            for (int k = 0; k < BATCH; ++k) {
                path.advance(costs[k], p1 * BOTH, jumps[k]);
                visitor.visit(k, first % ROUND + k, pixels[k], path);
            }
        }
        visitor.end_round(first - round);
    }
}
