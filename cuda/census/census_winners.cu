// The census method's SGM, second half. A block for each row: its two paths go on from the middle
// (see census_path.cuh), add the volumes of census_paths to their own L, and find both views'
// winners (see row_sweep.cuh). The left view's have a subpixel fit and a margin; all maps are
// (B, H, W).
// Size: 4 8 16 32 128
#include "census/census_strips.cuh"
#include "common/row_sweep.cuh"

constexpr int MIN_BLOCKS = SIZE <= 8 ? 9 : 1;  // to a multiprocessor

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

template <int VOLUMES, int SENSE>
__device__ void finish_row(Feed<VOLUMES>& feed, SweepMemory& memory, const Row& row) {
    const int middle = meeting_strip(row.width);
    const int first = SENSE > 0 ? middle : middle - 1, first_x = STRIP * middle - (SENSE < 0);
    const int strips = SENSE > 0 ? ceil_div(row.width, STRIP) - middle : middle;
    if (strips == 0) return;

    const Bars bars(row.count, BARRED);
    Path path;
    if (first_x - SENSE >= 0) path.resume(feed.stored(0, first_x - SENSE), bars);
    RowSweep<QuadOrder, SENSE> sweep(memory, row.right_keys, row.width, row.disp_min, first_x);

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
        const int first_step = STRIP * index % WARP;
        FOR_STRIP (int step = 0; step < STRIP; step += SWEEP_BATCH) {
            Words<SIZE / 2> batch[SWEEP_BATCH];
#pragma unroll
            for (int i = 0; i < SWEEP_BATCH; ++i) {
                const int k = SENSE > 0 ? step + i : STRIP - 1 - step - i;
                path.advance(strip.costs[k], row.p1 * BOTH, strip.p2(k));
                batch[i] = sum_paths(place, k);
            }
            sweep.take(first_step + step, batch);
        }
        if (first_step + STRIP < WARP && index + 1 < strips) return;

        path.rebase();
        const Winner winner = sweep.end_round(first_step + STRIP);
        if (!winner.exists) return;
        const int margin = cost_of(winner.rival) - cost_of(winner.best);
        row.winners[winner.x] =
            row.disp_min + cell_of(winner.best) + subpixel_offset(winner, row.count);
        row.margins[winner.x] = cost_of(winner.rival) < BARRED ? margin : 0;
    };
    for_strips_of_row<SENSE>(feed, bars, row.y, first, strips, visit);
    sweep.finish();
}

template <int VOLUMES>
__device__ void finish_rows(const u32* words, const u32* jumps, const u32* partners,
                            const u8* volumes, float* winners, float* margins, int* right_keys,
                            int batch, int height, int width, int copies, int strips, int count,
                            int pitch, int p1, int disp_min) {
    __shared__ typename Feed<VOLUMES>::Ring rings[2];
    __shared__ SweepMemory memories[2];
    const int image = blockIdx.x / height, y = blockIdx.x % height;
    const int way = uniform(threadIdx.x / WARP);
    const i64 first_pixel = i64(blockIdx.x) * width, pixels = i64(batch) * height * width;
    Feed<VOLUMES> feed(rings[way],
                       {words, jumps, partners, batch, image, copies * height, strips, pitch, way},
                       {volumes + first_pixel * pitch, pixels * pitch, width});
    const Row row{winners + first_pixel,
                  margins + first_pixel,
                  right_keys + first_pixel,
                  y,
                  width,
                  count,
                  p1,
                  disp_min};
    for (int x = threadIdx.x; x < width; x += 2 * WARP) row.right_keys[x] = NO_KEY;
    __syncthreads();
    if (way == 0)
        finish_row<VOLUMES, 1>(feed, memories[0], row);
    else
        finish_row<VOLUMES, -1>(feed, memories[1], row);
}

KERNEL __launch_bounds__(2 * WARP, MIN_BLOCKS)
census_winners(const u32* __restrict__ words, const u32* __restrict__ jumps,
               const u32* __restrict__ partners, const u8* __restrict__ volumes,
               float* __restrict__ winners, float* __restrict__ margins, int* right_keys, int batch,
               int height, int width, int copies, int strips, int count, int pitch, int p1,
               int disp_min) {
    finish_rows<3>(words, jumps, partners, volumes, winners, margins, right_keys, batch, height,
                   width, copies, strips, count, pitch, p1, disp_min);
}

KERNEL __launch_bounds__(2 * WARP)
census_winners_of_eight(const u32* __restrict__ words, const u32* __restrict__ jumps,
                        const u32* __restrict__ partners, const u8* __restrict__ volumes,
                        float* __restrict__ winners, float* __restrict__ margins, int* right_keys,
                        int batch, int height, int width, int copies, int strips, int count,
                        int pitch, int p1, int disp_min) {
    finish_rows<7>(words, jumps, partners, volumes, winners, margins, right_keys, batch, height,
                   width, copies, strips, count, pitch, p1, disp_min);
}
