// The learned method's SGM. It reads correlations, and its P2 falls with the left image's step.
// Volumes are (B, H, W, D) halves and the image is (B, H, W). One launch takes all lines of one
// direction, a block for each (see segments.cuh). Diagonals wrap round the sides of the image, so
// that they too are W lines of equal length.
// Size: 4 8 16 32 128
#include "sgm/integer_path.cuh"
#include "sgm/segments.cuh"

FROM_PYTHON(stereo.ops.guided_sgm, COST_OUT_OF_FRAME, MOST_STEPS, MOST_CELLS);
constexpr int STEPS = SIZE * MOST_STEPS <= MOST_CELLS ? MOST_STEPS
                      : SIZE < MOST_CELLS             ? MOST_CELLS / SIZE
                                                      : 1;
constexpr int PAIRS = SIZE / 2;
constexpr int PIECE = SIZE == 4 ? 2 : 4;          // pairs in one access; D is a multiple of eight
constexpr int COLUMN_BLOCKS = SIZE <= 8 ? 6 : 1;  // to a multiprocessor
constexpr u32 HALF_ONE = 0x3c00, HALF_INF = 0x7c00, HALF_SIGN = 0x8000;

// A cost of 1 is 2,048 units, the step of a half near -1, unless large penalties need the room.
struct Units {
    float p1, p2, edge, per_cost;

    __device__ explicit Units(const float* penalties)
        : p1(penalties[0]),
          p2(fmaxf(p1, penalties[1])),
          edge(penalties[2]),
          per_cost(fminf(2048, floorf(31000 / (3 + 2 * p2 + p1)))) {}

    __device__ u32 of(float cost) const { return u32(cost * per_cost + 0.5f); }

    // Up to 2,048 the bits of a half count its steps, so a product with such bits is in units.
    // Infinity times 0 is NaN, which saturates to 0.
    __device__ u32 of_correlations(u32 negated) const {
        const u32 in_frame = fma_halves<true>(negated, 0, HALF_ONE * BOTH);
        const u32 outside = of(COST_OUT_OF_FRAME) * BOTH;
        return fma_halves(fma_halves<true>(negated, in_frame, in_frame), of(1) * BOTH,
                          fma_halves(in_frame, outside | HALF_SIGN * BOTH, outside));
    }
};

// What a lane knows about one step of a segment.
struct Step {
    u32 pixel;
    float before, here;  // intensities; NaN stands for the outside
};

struct Line : Segments<STEPS> {
    const float* image;
    int index, width, dx, dy;

    __device__ int column_at(int at) const {
        return dx && dy ? ((index + at * dx) % width + width) % width : dy ? index : at;
    }

    // Positions past the end repeat the last pixel.
    __device__ u32 pixel_at(int wanted) const {
        const int at = clamp(wanted, 0, length - 1);
        return u32(dy ? at : index) * width + column_at(at);
    }

    __device__ Step own_step(int segment) const {
        const int wanted = position(segment, min(lane_index(), STEPS));
        const int at = clamp(wanted, 0, length - 1), sense = backwards ? -1 : 1, x = column_at(at);
        const u32 pixel = pixel_at(wanted);
        const bool follows =
            at == wanted && inside(at - sense, length) && inside(x - sense * dx, width);
        const float* here = image + pixel;
        return {pixel, follows ? here[-sense * (dy * width + dx)] : UNKNOWN, *here};
    }
};

// The ROWS go first, and write the total. Lines are too few to hide the wait for memory, so each
// loads a segment ahead.
template <bool ROWS> class Walker {
    using Costs = Quad[QUADS];

    const Line line;
    const Units units;
    const Bars bars;
    const half* const volume;
    half* const total;
    const int count, pitch;
    const float share;

    Step next;
    Words<PAIRS> loaded[STEPS];
    u32 pixels, jumps;  // lane i has those of step i
    Costs costs[STEPS], sums[STEPS];

    // Calls visit(first pair, its address) for this lane's cells of the pixel that lane `step` has.
    // Past the pitch, which is barred, that repeats the last cells.
    template <class T, class Visit>
    __device__ void for_pieces(T* cells, u32 pixels, int step, Visit visit) const {
        const u32 pixel = __shfl_sync(ALL_LANES, pixels, step);
        FOR_CELLS (int first = 0; first < PAIRS; first += PIECE) {
            const int cell = min(lane_index() * SIZE + 2 * first, pitch - 2 * PIECE);
            visit(first, offset_by(cells + cell, pixel, pitch * sizeof(half)));
        }
    }

    __device__ void load(const half* cells, u32 pixels, Words<PAIRS> (&steps)[STEPS]) const {
#pragma unroll
        for (int step = 0; step < STEPS; ++step)
            for_pieces(cells, pixels, step, [&](int first, const half* address) {
                const auto piece = load_words<PIECE>(address);
#pragma unroll
                for (int i = 0; i < PIECE; ++i) steps[step][first + i] = piece[i];
            });
    }

    // Registers hold only one segment ahead, so the cache is asked for what comes after.
    __device__ void prefetch_cells(const half* cells, int segment) const {
        constexpr int STRIDE = LINE_BYTES / sizeof(half);
        const u32 pixel = line.pixel_at(line.position(segment, lane_index() % STEPS));
        cells = offset_by(cells, pixel, pitch * sizeof(half));
#pragma unroll
        for (int first = 0; first < SIZE * WARP; first += WARP / STEPS * STRIDE)
            prefetch(cells + min(first + lane_index() / STEPS * STRIDE, pitch - 1));
    }

    __device__ u32 added(u32 before, int step, int pair) const {
        // Under these bits a float holds a whole number. A conversion would take longer.
        const auto cost = [&](u32 sum) {
            return __uint_as_float(__byte_perm(sum, 0x4b00, pair % 2 ? 0x5432 : 0x5410)) - 0x1p23f;
        };
        const auto [even, odd] = sums[step][pair / 2];
        const float2 values = unpack_halves(before);
        const float factor = share / units.per_cost;
        return pack_halves(values.x + factor * cost(even), values.y + factor * cost(odd));
    }

    __device__ u32 padding(int pair) const {
        const int cell = lane_index() * SIZE + 2 * pair;
        return (cell < count ? 0 : HALF_INF) | (cell + 1 < count ? 0 : HALF_INF) << 16;
    }

public:
    using Path = IntegerPath;
    using Checkpoint = Words<PAIRS>;

    __device__ Walker(const Line& line, const float* penalties, const half* volume, half* total,
                      int count, int pitch, float share)
        : line(line),
          units(penalties),
          bars(count, units.of(1 + units.p2)),
          volume(volume),
          total(total),
          count(count),
          pitch(pitch),
          share(share),
          next(line.own_step(line.first())) {
        load(volume, next.pixel, loaded);
    }

    __device__ void enter(int segment) {
        pixels = next.pixel;
        // A step from outside the image is free, which makes the path start afresh.
        const float rise = fabsf(next.here - next.before);
        const float jump = fmaxf(units.p1, __fdividef(units.p2 * units.edge, units.edge + rise));
        jumps = isnan(rise) ? 0 : units.of(jump) * BOTH;
        next = line.own_step(line.after(segment));
        prefetch_cells(volume, line.after(line.after(segment)));
#pragma unroll
        for (int step = 0; step < STEPS; ++step) {
            FOR_CELLS (int i = 0; i < QUADS; ++i) {
                const u32 low = units.of_correlations(loaded[step][2 * i]);
                const u32 high = units.of_correlations(loaded[step][2 * i + 1]);
                costs[step][i] = {__byte_perm(low, high, 0x5410) + bars.cells[i].even,
                                  __byte_perm(low, high, 0x7632) + bars.cells[i].odd};
                sums[step][i] = {};
            }
        }
        load(volume, next.pixel, loaded);
    }

    // With the last minimum taken off the costs, the registers hold L itself.
    __device__ void take(Path& path, int step, bool opposite) {
        Costs lowered;
        FOR_CELLS (int i = 0; i < QUADS; ++i)
            lowered[i] = {costs[step][i].even - path.lowest, costs[step][i].odd - path.lowest};
        path.advance(lowered, units.of(units.p1) * BOTH,
                     __shfl_sync(ALL_LANES, jumps, step + opposite));
        FOR_CELLS (int i = 0; i < QUADS; ++i)
            sums[step][i].even += path.cells[i].even, sums[step][i].odd += path.cells[i].odd;
    }

    __device__ Checkpoint save(const Path& path) const {
        Checkpoint words;
        FOR_CELLS (int i = 0; i < QUADS; ++i)
            words[2 * i] = path.cells[i].even, words[2 * i + 1] = path.cells[i].odd;
        return words;
    }

    __device__ Path resume(const Checkpoint& words) const {
        Path path;
        FOR_CELLS (int i = 0; i < QUADS; ++i) path.cells[i] = {words[2 * i], words[2 * i + 1]};
        path.find_lowest();
        return path;
    }

    __device__ void finish(int segment) const {
        Words<PAIRS> totals[STEPS];
        if (!ROWS) load(total, pixels, totals), prefetch_cells(total, line.after(segment));
#pragma unroll
        for (int step = 0; step < STEPS; ++step)
            for_pieces(total, pixels, step, [&](int first, half* address) {
                Words<PIECE> piece;
#pragma unroll
                for (int i = first; i < first + PIECE; ++i)
                    piece[i - first] = added(ROWS ? padding(i) : totals[step][i], step, i);
                const bool exists = line.position(segment, step) < line.length;
                if (exists && lane_index() * SIZE + 2 * first < pitch) store_words(address, piece);
            });
    }
};

template <bool ROWS>
__device__ void walk(const half* volume, const float* image, const float* penalties, half* total,
                     u32* checkpoints, int height, int width, int count, int dx, int dy,
                     float share) {
    const int lines = ROWS ? height : width, pair = blockIdx.x / lines;
    const int index = blockIdx.x % lines, pitch = ceil_div(count, CELLS) * CELLS;
    const i64 corner = i64(pair) * height * width;
    const Line line{{ROWS ? width : height}, image + corner, index, width, dx, dy};
    Walker<ROWS> walker(line, penalties + 3 * pair, volume + corner * pitch, total + corner * pitch,
                        count, pitch, share);
    walk_segments(line, walker, checkpoints);
}

// Writes `share` times both paths' L to `total`.
KERNEL __launch_bounds__(2 * WARP, 1)
guided_sgm_rows(const half* __restrict__ volume, const float* __restrict__ image,
                const float* __restrict__ penalties, half* total, u32* checkpoints, int height,
                int width, int count, float share) {
    walk<true>(volume, image, penalties, total, checkpoints, height, width, count, 1, 0, share);
}

// Adds those of the columns, or of the diagonals that go `dx` to the right in each row.
KERNEL __launch_bounds__(2 * WARP, COLUMN_BLOCKS)
guided_sgm_columns(const half* __restrict__ volume, const float* __restrict__ image,
                   const float* __restrict__ penalties, half* total, u32* checkpoints, int height,
                   int width, int count, float share, int dx) {
    walk<false>(volume, image, penalties, total, checkpoints, height, width, count, dx, 1, share);
}
