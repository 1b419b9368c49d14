// The census method's SGM, second half. A block for each row: its two paths go on from the middle
// (see census_path.cuh), add the volumes of census_paths to their own L, and find both views'
// winners (see row_sweep.cuh). The left view's have a subpixel fit and a margin; all maps are
// (B, H, W). Rows are too few to keep the card busy, so each path has a row of two warps: one walks
// and sums, and hands each batch of sums to the other, which sweeps.
// Size: 4 8 16 32 128
#include "census/census_strips.cuh"
#include "common/row_sweep.cuh"

constexpr int MIN_BLOCKS = SIZE <= 8 ? 6 : 1;  // to a multiprocessor

struct QuadOrder {
    static constexpr int BARRED = ::BARRED;
    __device__ static constexpr u32 place(u32 cell) {
        return (cell & ~3) | (cell & 1) << 1 | (cell >> 1 & 1);
    }
};

// Hamming distances rise like a V around a match, not like a parabola.
__device__ inline float subpixel_offset(const Winner& winner, int count) {
    if (cell_of(winner.best) == 0 || cell_of(winner.best) == count - 1) return 0;
    const int lower = winner.lower - cost_of(winner.best);  // over 0: ties go to the first cell
    const int higher = winner.higher - cost_of(winner.best);
    return float(lower - higher) / (2 * max(lower, higher));
}

// Rings of two to four strips, which leave a large card room for all rows of a frame at once.
template <int VOLUMES> using Feed = StripFeed<VOLUMES, VOLUMES == 3 && SIZE <= 8 ? 8704 : 17408>;

struct Row {
    float *winners, *margins;
    int* right_keys;
    int y, width, count, p1, disp_min;
};

// The strips that are left for a path, which goes rightwards if SENSE is 1.
template <int SENSE> struct Rest {
    int first, first_x, count;

    __device__ explicit Rest(int width) {
        const int middle = meeting_strip(width);
        first = middle - (SENSE < 0), first_x = STRIP * middle - (SENSE < 0);
        count = SENSE > 0 ? ceil_div(width, STRIP) - middle : middle;
    }
};

template <int VOLUMES, int SENSE>
__device__ void walk(Feed<VOLUMES>& feed, SweepMemory& memory, const Row& row) {
    const Rest<SENSE> rest(row.width);
    const Bars bars(row.count, BARRED);
    Path path;
    if (inside(rest.first_x - SENSE, row.width))
        path.resume(feed.stored(0, rest.first_x - SENSE), bars);

    const auto sum_paths = [&](Place place, int k) {
        const u32 shift = (STRIP * place.strip + k < row.width ? 0 : BARRED * BOTH) - path.floor;
        Words<QUADS> stored[VOLUMES];
#pragma unroll
        for (int volume = 0; volume < VOLUMES; ++volume)
            stored[volume] = feed.cells(place, volume, k);
        Words<SIZE / 2> pairs;
        FOR_CELLS (int i = 0; i < QUADS; ++i) {
            // Whole words may be added, carries and all: less the odd cells' sums, the even remain.
            u32 whole = 0, odd = 0;
#pragma unroll
            for (const auto& bytes : stored)
                whole += bytes[i], odd += __byte_perm(bytes[i], 0, 0x4341);
            pairs[2 * i] = multiply_add(odd, -256, whole) + path.cells[i].even + shift;
            pairs[2 * i + 1] = odd + path.cells[i].odd + shift;
        }
        return pairs;
    };

    const auto visit = [&](Place place, const Strip& strip, int index) {
        if (STRIP * index % STEPS_PER_REBASE == 0) path.rebase();
        FOR_STRIP (int step = 0; step < STRIP; step += SWEEP_BATCH) {
            Words<SIZE / 2> batch[SWEEP_BATCH];
#pragma unroll
            for (int i = 0; i < SWEEP_BATCH; ++i) {
                const int k = SENSE > 0 ? step + i : STRIP - 1 - step - i;
                path.advance(strip.costs[k], row.p1 * BOTH, strip.p2(k));
                batch[i] = sum_paths(place, k);
            }
            sync_block_row(SENSE < 0);  // The last batch is swept.
#pragma unroll
            for (int i = 0; i < SWEEP_BATCH; ++i) memory.put(i, batch[i]);
            sync_block_row(SENSE < 0);
        }
    };
    for_strips_of_row<SENSE>(feed, bars, row.y, rest.first, rest.count, visit);
}

template <int SENSE> __device__ void sweep(SweepMemory& memory, const Row& row) {
    const Rest<SENSE> rest(row.width);
    RowSweep<QuadOrder, SENSE> sweep(memory, row.right_keys, row.width, row.disp_min, rest.first_x);
#pragma unroll 1
    for (int left = STRIP * rest.count; left > 0; left -= WARP) {
        const int steps = min(left, WARP);
#pragma unroll 1
        for (int step = 0; step < steps; step += SWEEP_BATCH) {
            sync_block_row(SENSE < 0);
            sync_block_row(SENSE < 0);  // The next batch is there.
            sweep.take(step);
        }
        const Winner winner = sweep.end_round(steps);
        if (!winner.exists) continue;
        const int margin = cost_of(winner.rival) - cost_of(winner.best);
        row.winners[winner.x] =
            row.disp_min + cell_of(winner.best) + subpixel_offset(winner, row.count);
        row.margins[winner.x] = cost_of(winner.rival) < BARRED ? margin : 0;
    }
    sweep.finish();
}

template <int VOLUMES>
__device__ void finish_rows(const u32* tables, const u8* volumes, float* winners, float* margins,
                            int* right_keys, int batch, int height, int width, int copies,
                            int strips, int count, int pitch, int p1, int disp_min) {
    __shared__ typename Feed<VOLUMES>::Ring rings[2];
    __shared__ SweepMemory memories[2];
    const int image = blockIdx.x / height, y = blockIdx.x % height;
    const int way = uniform(threadIdx.y);
    const i64 first_pixel = i64(blockIdx.x) * width, pixels = i64(batch) * height * width;
    Feed<VOLUMES> feed(rings[way], {tables, batch, image, copies * height, strips, way},
                       {volumes + first_pixel * pitch, pixels * pitch, width, pitch});
    const Row row{winners + first_pixel,
                  margins + first_pixel,
                  right_keys + first_pixel,
                  y,
                  width,
                  count,
                  p1,
                  disp_min};
    for (int x = way * blockDim.x + threadIdx.x; x < width; x += 4 * WARP)
        row.right_keys[x] = NO_KEY;
    __syncthreads();
    const bool walks = uniform(threadIdx.x / WARP) == 0;
    if (way == 0)
        walks ? walk<VOLUMES, 1>(feed, memories[0], row) : sweep<1>(memories[0], row);
    else
        walks ? walk<VOLUMES, -1>(feed, memories[1], row) : sweep<-1>(memories[1], row);
}

KERNEL __launch_bounds__(4 * WARP, MIN_BLOCKS)
census_winners(const u32* __restrict__ tables, const u8* __restrict__ volumes,
               float* __restrict__ winners, float* __restrict__ margins, int* right_keys, int batch,
               int height, int width, int copies, int strips, int count, int pitch, int p1,
               int disp_min) {
    finish_rows<3>(tables, volumes, winners, margins, right_keys, batch, height, width, copies,
                   strips, count, pitch, p1, disp_min);
}

KERNEL __launch_bounds__(4 * WARP)
census_winners_of_eight(const u32* __restrict__ tables, const u8* __restrict__ volumes,
                        float* __restrict__ winners, float* __restrict__ margins, int* right_keys,
                        int batch, int height, int width, int copies, int strips, int count,
                        int pitch, int p1, int disp_min) {
    finish_rows<7>(tables, volumes, winners, margins, right_keys, batch, height, width, copies,
                   strips, count, pitch, p1, disp_min);
}
