// The learned method's SGM. It reads correlations, and its P2 falls with the left image's step.
// Volumes are (B, H, W, D) halves and the image is (B, H, W). One launch takes all lines of one
// direction. Diagonals wrap round the sides of the image, so that they too are W equal lines.
//
// Memory limits the speed, so a line's two paths add to the total together. A block has a warp for
// each. Up to the middle a warp only leaves a checkpoint for each segment of a few pixels. Beyond
// it, the warp also repeats the other path's steps from those, segment by segment.
// Size: 4 8 16 32 128
#include "learned/own_cells.cuh"
#include "sgm/integer_path.cuh"

FROM_PYTHON(stereo.ops.learned.guided_sgm, COST_OUT_OF_FRAME, CELLS_PER_SEGMENT);
constexpr int STEPS = SIZE < CELLS_PER_SEGMENT ? CELLS_PER_SEGMENT / SIZE : 1;  // of a segment
constexpr int AHEAD = 2;                        // segments that are on their way to the cache
constexpr int MIN_BLOCKS = SIZE <= 8 ? 10 : 1;  // to a multiprocessor: all columns of a frame
constexpr int SECTOR = 16;                      // cells

// With this added, the low bits of a float hold its whole part. Conversions would take longer.
constexpr float WHOLE = 1 << 23;

// Costs from 0 to 1 are counted in the steps of a half near -1, unless large penalties need room.
struct Units {
    float per_cost, p1, p2, edge;

    __device__ explicit Units(const float* penalties)
        : p1(penalties[0]), p2(fmaxf(penalties[0], penalties[1])), edge(penalties[2]) {
        per_cost = fminf(2048, 31000 / (3 + 2 * p2 + p1));
    }

    __device__ u32 bits(float cost) const { return __float_as_uint(fmaf(cost, per_cost, WHOLE)); }
    __device__ u32 twice(float cost) const { return __byte_perm(bits(cost), 0, 0x1010); }
    __device__ u32 barred() const { return bits(1 + p2) & 0xffff; }

    __device__ u32 of_correlation(float negated) const {
        return bits(negated < INF ? __saturatef(1 + negated) : COST_OUT_OF_FRAME);
    }
};

struct Line {
    const float* image;
    int index, length, width, dx, dy;
    bool backwards;

    __device__ int column(int position) const {
        if (dx && dy) return ((index + position * dx) % width + width) % width;
        return dy ? index : position;
    }

    // The last segment may reach past the end, and repeats the last pixel there.
    __device__ u32 pixel(int position) const {
        position = clamp(position, 0, length - 1);
        return u32(dy ? position : index) * width + column(position);
    }

    __device__ int position(int segment, int step) const {
        return segment * STEPS + (backwards ? STEPS - 1 - step : step);
    }

    // The intensities before and after a step, which may be STEPS. NaN stands for the outside.
    __device__ float2 intensities(int segment, int step) const {
        const int later = position(segment, step) + backwards;
        if (later <= 0 || later >= length || !inside(column(later) - dx, width))
            return {UNKNOWN, UNKNOWN};
        const float* here = image + pixel(later);
        return {here[-dy * width - dx], *here};
    }
};

class Walker {
    using Costs = Quad[QUADS];

    const Line line;
    const Units units;
    const Bars bars;
    const half* const volume;
    half* const total;
    const int count, pitch;
    const bool accumulates;

    IntegerPath path;
    float2 next_intensities;
    u32 pixels, jumps;  // lane i has those of the segment's step i
    Costs costs[STEPS];

    template <class T> __device__ T* at(T* cells, u32 pixel) const {
        return offset_by(cells, pixel, pitch * sizeof(half));
    }
    __device__ u32 pixel_at(int step) const { return __shfl_sync(ALL_LANES, pixels, step); }

    __device__ void request(int segment, bool with_total) const {
        const u32 pixel = line.pixel(line.position(segment, lane_index() % STEPS));
#pragma unroll
        for (int first = 0; first < SIZE * WARP; first += SECTOR * WARP / STEPS) {
            const int cell = min(first + lane_index() / STEPS * SECTOR, pitch - 1);
            prefetch(at(volume, pixel) + cell);
            if (with_total) prefetch(at(total, pixel) + cell);
        }
    }

    __device__ void enter(int segment, bool with_total) {
        const int sense = line.backwards ? -1 : 1;
        pixels = line.pixel(line.position(segment, lane_index()));
        Words<PAIRS> loaded[STEPS];
#pragma unroll
        for (int step = 0; step < STEPS; ++step)
            loaded[step] = load_own_cells(at(volume, pixel_at(step)), pitch);

        // A step from outside the image is free, which makes the path start afresh.
        const float rise = fabsf(next_intensities.y - next_intensities.x);
        const float jump = fmaxf(units.p1, __fdividef(units.p2 * units.edge, units.edge + rise));
        jumps = isnan(rise) ? 0 : units.twice(jump);
        next_intensities = line.intensities(segment + sense, min(lane_index(), STEPS));
        request(segment + AHEAD * sense, with_total);

#pragma unroll
        for (int step = 0; step < STEPS; ++step) {
            FOR_CELLS (int i = 0; i < QUADS; ++i) {
                const float2 low = unpack_halves(loaded[step][2 * i]);
                const float2 high = unpack_halves(loaded[step][2 * i + 1]);
                const auto pair = [&](float a, float b) {
                    return __byte_perm(units.of_correlation(a), units.of_correlation(b), 0x5410);
                };
                costs[step][i] = {pair(low.x, high.x) + bars.cells[i].even,
                                  pair(low.y, high.y) + bars.cells[i].odd};
            }
        }
    }

    // Leaves L in the registers.
    __device__ void take(IntegerPath& which, int step, int jump_step) const {
        which.advance(costs[step], units.twice(units.p1), __shfl_sync(ALL_LANES, jumps, jump_step));
        which.lower_by(which.floor);
    }

    __device__ void add_to_total(int segment, const Costs (&sums)[STEPS], float share) const {
        Words<PAIRS> totals[STEPS];
#pragma unroll
        for (int step = 0; step < STEPS; ++step) {
            const half* cells = at(total, pixel_at(step));
            totals[step] = accumulates ? load_own_cells(cells, pitch) : padding();
        }
        const float factor = share / units.per_cost;
#pragma unroll
        for (int step = 0; step < STEPS; ++step) {
            FOR_CELLS (int i = 0; i < PAIRS; ++i) {
                const auto cost = [&](u32 pair) {
                    const u32 bits = __byte_perm(pair, 0x4b00, i % 2 ? 0x5432 : 0x5410);
                    return __uint_as_float(bits) - WHOLE;
                };
                const auto [even, odd] = sums[step][i / 2];
                const float2 before = unpack_halves(totals[step][i]);
                totals[step][i] =
                    pack_halves(before.x + factor * cost(even), before.y + factor * cost(odd));
            }
            const bool exists = line.position(segment, step) < line.length;
            store_own_cells(at(total, pixel_at(step)), exists ? pitch : 0, totals[step]);
        }
    }

    // A total of nothing, with infinity past the range.
    __device__ Words<PAIRS> padding() const {
        const auto cell = [&](int i) { return lane_index() * SIZE + i < count ? 0 : HALF_INF; };
        Words<PAIRS> pairs;
        FOR_CELLS (int i = 0; i < PAIRS; ++i) pairs[i] = cell(2 * i) | cell(2 * i + 1) << 16;
        return pairs;
    }

public:
    __device__ Walker(const Line& line, const float* penalties, const half* volume, half* total,
                      int count, int pitch, bool accumulates)
        : line(line),
          units(penalties),
          bars(count, units.barred()),
          volume(volume),
          total(total),
          count(count),
          pitch(pitch),
          accumulates(accumulates) {}

    // `checkpoints` has a pixel's worth of cells for each segment.
    __device__ void walk(half* checkpoints, float share) {
        const int segments = ceil_div(line.length, STEPS), sense = line.backwards ? -1 : 1;
        const int own_half = (segments + line.backwards) / 2;
        int segment = line.backwards ? segments - 1 : 0;
        next_intensities = line.intensities(segment, min(lane_index(), STEPS));
#pragma unroll 1
        for (int i = 1; i < AHEAD; ++i) request(segment + i * sense, false);

#pragma unroll 1
        for (int done = 0; done < own_half; ++done, segment += sense) {
            enter(segment, accumulates && done + AHEAD >= own_half);
            Words<PAIRS> state;
            FOR_CELLS (int i = 0; i < QUADS; ++i)
                state[2 * i] = path.cells[i].even, state[2 * i + 1] = path.cells[i].odd;
            store_own_cells(at(checkpoints, segment), pitch, state);
#pragma unroll
            for (int step = 0; step < STEPS; ++step) take(path, step, step);
        }
        __syncthreads();

#pragma unroll 1
        for (int done = own_half; done < segments; ++done, segment += sense) {
            const int later = clamp(segment + AHEAD * sense, 0, segments - 1);
            prefetch(at(checkpoints, later) + min(lane_index() * SIZE, pitch - 1));
            const Words<PAIRS> state = load_own_cells(at(checkpoints, segment), pitch);
            enter(segment, accumulates);
            IntegerPath other;
            const u32 highest = 2 * units.barred() * BOTH;  // for what lay past the pitch
            FOR_CELLS (int i = 0; i < QUADS; ++i)
                other.cells[i] = {min_pairs(state[2 * i], highest),
                                  min_pairs(state[2 * i + 1], highest)};
            other.find_lowest();

            Costs sums[STEPS] = {};
            const auto add = [&](int step, const IntegerPath& which) {
                FOR_CELLS (int i = 0; i < QUADS; ++i) {
                    sums[step][i].even += which.cells[i].even;
                    sums[step][i].odd += which.cells[i].odd;
                }
            };
#pragma unroll
            for (int step = 0; step < STEPS; ++step) {
                const int opposite = STEPS - 1 - step;
                take(path, step, step), take(other, opposite, opposite + 1);
                add(step, path), add(opposite, other);
            }
            add_to_total(segment, sums, share);
        }
    }
};

// Writes `share` times both paths' L to `total`, or adds it if the launch `accumulates`.
KERNEL __launch_bounds__(2 * WARP, MIN_BLOCKS)
guided_sgm(const half* __restrict__ volume, const float* __restrict__ image,
           const float* __restrict__ penalties, half* total, half* checkpoints, int height,
           int width, int count, int pitch, int dx, int dy, float share, bool accumulates) {
    const int lines = dy ? width : height, length = dy ? height : width;
    const int pair = blockIdx.x / lines, index = blockIdx.x % lines;
    const i64 corner = i64(pair) * height * width;
    const Line line{image + corner, index, length, width, dx, dy, uniform(threadIdx.y) == 1};
    Walker walker(line, penalties + 3 * pair, volume + corner * pitch, total + corner * pitch,
                  count, pitch, accumulates);
    walker.walk(checkpoints + i64(blockIdx.x) * ceil_div(length, STEPS) * pitch, share);
}
