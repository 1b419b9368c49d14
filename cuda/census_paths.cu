// All paths of the census method's SGM in one launch, in 16-bit pairs:
//
//   L(p, d) = C(p, d) + min(L'(d), L'(d - 1) + P1, L'(d + 1) + P1, m + P2) - m
//
// where L' is the previous pixel's L and m its minimum. C is a Hamming distance, counted again for
// each path and never stored. L is at most 32 + 127, so each path writes a volume of bytes, and
// `volumes` is (paths, B, H, W, pitch). Cells past `count` hold 255.
// A warp walks a line one way, with SIZE consecutive cells to a lane. Diagonals wrap round the sides
// of the image, so that they too are W lines of equal length. census_words.cu has the tables.
// Size: 4 8 16 32 128
#include "common.cuh"

constexpr int QUADS = SIZE / 4;
constexpr int PLANES = 2 * SIZE - 4;
constexpr int WARPS = 4;
constexpr int BUNDLE = 4 * WARPS;  // lines that four blocks share out
constexpr int AHEAD = SIZE <= 8 ? 4 : SIZE <= 16 ? 2 : 1;  // steps whose loads are in flight
constexpr u32 BOTH = 0x10001, BARRED = 255;

// All that a step needs to know. Lanes work this out for 32 steps at a time, one step each, since
// the whole warp would spend more on one step's addresses than on its cells.
struct alignas(16) Plan {
    int pixel;  // negative before and after the line
    u32 entry, word, p2;
};

struct Step {
    Plan plan;
    uint4 partners[QUADS];
};

// Cells 0 and 2 of a quad share a register, and so do 1 and 3. Then each register is one of the
// other's two neighbours as it stands.
struct Path {
    u32 even[QUADS] = {}, odd[QUADS] = {};
    u32 lowest = 0;  // in both halves
    int cells_in_range;

    __device__ u32 barred(int cell) const {
        return (cell >= cells_in_range) * BARRED | (cell + 2 >= cells_in_range) * BARRED << 16;
    }

    __device__ Words<QUADS> advance(const Step& step, u32 p1) {
        u32 below = __shfl_up_sync(ALL_LANES, odd[QUADS - 1], 1);
        u32 last = __shfl_down_sync(ALL_LANES, even[0], 1);
        below |= lane_index() == 0 ? BARRED * BOTH : 0;
        last |= lane_index() == WARP - 1 ? BARRED * BOTH : 0;

        const u32 jumped = lowest + step.plan.p2;
        u32 least = BARRED * BOTH;
        Words<QUADS> bytes;
#pragma unroll
        for (int i = 0; i < QUADS; ++i) {
            const auto next = [&](u32 lower, u32 same, u32 higher, u32 low_word, u32 high_word) {
                const u32 costs = __byte_perm(__popc(step.plan.word ^ low_word), __popc(step.plan.word ^ high_word), 0x5410);
                const u32 best = min_pairs(add_min_pairs(min_pairs(lower, higher), p1 * BOTH, same), jumped);
                return best + costs - lowest;
            };
            const u32 above = i + 1 < QUADS ? even[(i + 1) % QUADS] : last;
            const u32 old_even = even[i], old_odd = odd[i];
            const uint4 words = step.partners[i];
            even[i] = next(__byte_perm(below, old_odd, 0x5432), old_even, old_odd, words.x, words.z) | barred(4 * i);
            odd[i] = next(old_even, old_odd, __byte_perm(old_even, above, 0x5432), words.y, words.w) | barred(4 * i + 1);
            below = old_odd;
            least = min_pairs(least, min_pairs(even[i], odd[i]));
            bytes[i] = even[i] + odd[i] * 256;
        }
        lowest = warp_min(int(min_pairs(least, __byte_perm(least, 0, 0x1032))));
        return bytes;
    }
};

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
    const auto* entries = reinterpret_cast<const uint4*>(partners) + i64(image) * height * PLANES * length;
    const u32 own_entry = has_cells ? lane_index() : 0;
    volumes += (i64(path_index) * batch + image) * pixels * pitch + lane_index() * SIZE;

    const auto plan_of = [&](int step) -> Plan {
        if (step >= steps) return {-1};
        const int position = is_backwards ? steps - 1 - step : step, y = is_row ? line : position;
        const int x = is_row ? position : ((line + position * dx) % width + width) % width;
        const int pixel = y * width + x;
        // Going backwards, the step onto a pixel is the one recorded at the pixel before.
        const bool continues = !is_backwards || (inside(x + dx, width) && y + dy < height);
        const u32 jumps = continues ? guides[2 * i64(pixel + is_backwards * (dy * width + dx)) + 1] : 0;
        const u32 place = width - 1 - x;
        return {pixel, (y * PLANES + place % SIZE) * length + place / SIZE, guides[2 * i64(pixel)],
                (jumps >> 8 * direction & 255) * BOTH};
    };

    __shared__ Plan of_warps[WARPS][WARP];
    Plan* plans = of_warps[threadIdx.x / WARP];
    Plan upcoming = plan_of(lane_index());
    Step ring[AHEAD] = {};
#pragma unroll
    for (Step& step : ring) step.plan.pixel = -1;
    Path path;
    path.cells_in_range = count - lane_index() * SIZE;

#pragma unroll 1
    for (int first = 0; first < steps + AHEAD; first += AHEAD) {
        if (first % WARP == 0) {
            __syncwarp();
            plans[lane_index()] = upcoming;
            __syncwarp();
            upcoming = plan_of(first + WARP + lane_index());
        }
#pragma unroll
        for (int k = 0; k < AHEAD; ++k) {
            // Besides ending early, this keeps the compiler from gathering all loads at the loop's end.
            if (first + k >= steps + AHEAD) break;
            Step& step = ring[k];
            const Words<QUADS> bytes = path.advance(step, p1);
            if (has_cells && step.plan.pixel >= 0) store_words(volumes + i64(u32(step.plan.pixel)) * u32(pitch), bytes);

            step.plan = plans[first % WARP + k];
#pragma unroll
            for (int i = 0; i < QUADS; ++i)
                step.partners[i] = entries[step.plan.entry + (own_entry + 4 * i * length)];
        }
    }
}
