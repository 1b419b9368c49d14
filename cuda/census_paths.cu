// All paths of the census method's SGM in one launch, in 16-bit pairs:
//
//   L(p, d) = C(p, d) + min(L'(d), L'(d - 1) + P1, L'(d + 1) + P1, m + P2) - m
//
// where L' is the previous pixel's L and m its minimum. C is a Hamming distance, counted again for
// each path and never stored. L is at most 32 + 127, so each path writes a volume of bytes, and
// `volumes` is (paths, B, H, W, pitch). What cells past `count` hold is not defined.
// A warp walks a line one way, with SIZE consecutive cells to a lane. Diagonals wrap round the sides
// of the image, so that they too are W lines of equal length. census_words.cu has the tables.
// Size: 4 8 16 32 128
#include "common.cuh"

constexpr int QUADS = SIZE / 4;
constexpr int PLANES = 2 * SIZE - 4;
constexpr int WARPS = 4;
constexpr int BUNDLE = 4 * WARPS;                          // lines that four blocks share out
constexpr int BATCH = SIZE <= 8 ? 4 : SIZE <= 16 ? 2 : 1;  // steps that are loaded together
constexpr int ROUND = WARP;                                // steps that are planned together
constexpr u32 BOTH = 0x10001, BARRED = 0x2000;

// Cells 0 and 2 of a quad share a register, and so do 1 and 3. Then each register is one of the
// other's two neighbours as it stands.
struct Quad { u32 even, odd; };

// The registers hold L + m, so that the subtraction is no part of the chain from step to step.
struct Path {
    Quad cells[QUADS] = {}, barred[QUADS];
    u32 lowest = 0;  // in both halves

    __device__ explicit Path(int count) {
        const auto bar = [&](int cell) { return lane_index() * SIZE + cell < count ? 0 : BARRED; };
#pragma unroll
        for (int i = 0; i < QUADS; ++i)
            barred[i] = {bar(4 * i) | bar(4 * i + 2) << 16, bar(4 * i + 1) | bar(4 * i + 3) << 16};
    }

    __device__ void rebase() {
#pragma unroll
        for (Quad& quad : cells) quad.even -= lowest, quad.odd -= lowest;
        lowest = 0;
    }

    __device__ Words<QUADS> advance(const Quad (&costs)[QUADS], u32 p1, u32 p2) {
        u32 below = __shfl_up_sync(ALL_LANES, cells[QUADS - 1].odd, 1);
        u32 last = __shfl_down_sync(ALL_LANES, cells[0].even, 1);
        if (lane_index() == 0) below = BARRED * BOTH;
        if (lane_index() == WARP - 1) last = BARRED * BOTH;

        const auto cheapest = [&](u32 lower, u32 same, u32 higher) {
            return min_pairs(add_min_pairs(min_pairs(lower, higher), p1, same), lowest + p2);
        };
        u32 least;
        Words<QUADS> bytes;
#pragma unroll
        for (int i = 0; i < QUADS; ++i) {
            const auto [even, odd] = cells[i];
            const u32 above = i + 1 < QUADS ? cells[(i + 1) % QUADS].even : last;
            cells[i].even = cheapest(__byte_perm(below, odd, 0x5432), even, odd) + costs[i].even;
            cells[i].odd = cheapest(even, odd, __byte_perm(even, above, 0x5432)) + costs[i].odd;
            below = odd;
            least = min_pairs(i ? min_pairs(least, cells[i].even) : cells[i].even, cells[i].odd);
            // Barred cells spill upwards only, into other barred ones.
            bytes[i] = multiply_add(cells[i].odd, 256, multiply_add(lowest, -257, cells[i].even));
        }
        lowest = warp_min(int(min_pairs(least, __byte_perm(least, 0, 0x1032))));
        return bytes;
    }
};

// Where the steps of two rounds are, and what they need to know. Each lane works out one step, since
// the whole warp would spend more on a step's addresses than on its cells.
struct alignas(16) Plans {
    u32 entries[2 * ROUND], words[2 * ROUND], jumps[2 * ROUND], pixels[2 * ROUND];
};

constexpr u32 NO_PIXEL = ~0u;

KERNEL __launch_bounds__(WARPS * WARP)
census_paths(const u32* __restrict__ guides, const u32* __restrict__ partners,
             u8* __restrict__ volumes, int batch, int height, int width, int count, int pitch,
             int length, int p1) {
    // Rows go first, since they are the longest chains of dependent steps.
    const int row_blocks = 4 * ceil_div(height, BUNDLE), column_blocks = 4 * ceil_div(width, BUNDLE);
    const bool is_row = blockIdx.x < 2 * batch * row_blocks;
    const Pixel job = is_row ? Pixel(blockIdx.x, batch, row_blocks)
                             : Pixel(blockIdx.x - 2 * batch * row_blocks, batch, column_blocks);
    const int path_index = job.image + (is_row ? 0 : 2), image = job.y;
    // Columns four apart read the same entries of `partners`, so they share a block and its cache.
    const int line = job.x / 4 * BUNDLE + threadIdx.x / WARP * 4 + job.x % 4;
    if (line >= (is_row ? height : width)) return;

    const int direction = path_index / 2;
    const bool is_backwards = path_index % 2;
    const int dx = direction == 1 ? 0 : direction == 3 ? -1 : 1, dy = !is_row;
    const int steps = is_row ? width : height;
    const bool has_cells = lane_index() * SIZE < pitch;
    const i64 pixels = i64(height) * width;
    guides += 2 * image * pixels;
    partners += 4 * (i64(image) * height * PLANES * length + (has_cells ? lane_index() : 0));
    volumes += (i64(path_index) * batch + image) * pixels * pitch + lane_index() * SIZE;

    const auto plan = [&](int step) -> uint4 {
        if (step >= steps) return {0, 0, 0, NO_PIXEL};
        const int position = is_backwards ? steps - 1 - step : step, y = is_row ? line : position;
        const int x = is_row ? position : dx ? ((line + position * dx) % width + width) % width : line;
        const u32 pixel = y * width + x, place = width - 1 - x;
        // Going backwards, the step onto a pixel is the one recorded at the pixel before.
        const bool continues = !is_backwards || (inside(x + dx, width) && y + dy < height);
        const u32 jumps = continues ? guides[2 * i64(pixel + is_backwards * (dy * width + dx)) + 1] : 0;
        return {(y * PLANES + place % SIZE) * length + place / SIZE, guides[2 * i64(pixel)], jumps, pixel};
    };
    __shared__ Plans of_warps[WARPS];
    Plans& plans = of_warps[threadIdx.x / WARP];
    const auto publish = [&](int first, uint4 own) {
        const int i = first % (2 * ROUND) + lane_index();
        __syncwarp();
        plans.entries[i] = own.x, plans.words[i] = own.y, plans.pixels[i] = own.w;
        plans.jumps[i] = (own.z >> 8 * direction & 255) * BOTH;
        __syncwarp();
    };

    Words<4> others[BATCH][QUADS];
    const auto fetch = [&](u32 first) {
        const auto entries = load_words<BATCH>(plans.entries + first % (2 * ROUND));
#pragma unroll
        for (int k = 0; k < BATCH; ++k)
#pragma unroll
            for (int i = 0; i < QUADS; ++i)
                others[k][i] = load_words<4>(offset_by(partners + 16 * i * length, entries[k], 16));
    };

    Path path(count);
    publish(0, plan(lane_index()));
    uint4 upcoming = plan(ROUND + lane_index());
    fetch(0);
#pragma unroll 1
    for (int round = 0; round < steps; round += ROUND) {
        publish(round + ROUND, upcoming);
        upcoming = plan(round + 2 * ROUND + lane_index());
        path.rebase();
#pragma unroll 1
        for (u32 first = round; first < min(round + ROUND, steps); first += BATCH) {
            const u32 at = first % (2 * ROUND);
            const auto words = load_words<BATCH>(plans.words + at);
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
            if (first + BATCH < steps) fetch(first + BATCH);

            const auto jumps = load_words<BATCH>(plans.jumps + at), places = load_words<BATCH>(plans.pixels + at);
#pragma unroll
            for (int k = 0; k < BATCH; ++k) {
                const Words<QUADS> bytes = path.advance(costs[k], p1 * BOTH, jumps[k]);
                if (has_cells && places[k] != NO_PIXEL) store_words(offset_by(volumes, places[k], pitch), bytes);
            }
        }
    }
}
