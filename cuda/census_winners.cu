// The census method's SGM, second half. A block for each row: its two paths go on from the middle
// (see census_walk.cuh), add the volumes of census_paths to their own L, and find both views' winners
// (see row_sweep.cuh). `maps` is (2, B, H, W): the winner with a subpixel fit, and its margin.
// Size: 4 8 16 32 128
#include "census_walk.cuh"
#include "row_sweep.cuh"

constexpr int MIN_BLOCKS = SIZE <= 8 ? 9 : 1;  // to a multiprocessor

struct QuadOrder {
    static constexpr int BARRED = ::BARRED;
    __device__ static constexpr u32 place(u32 cell) { return (cell & ~3) | (cell & 1) << 1 | (cell >> 1 & 1); }
};

// Hamming distances rise like a V around a match, not like a parabola.
__device__ inline float subpixel_offset(const Winner& winner, int count) {
    if (cell_of(winner.best) == 0 || cell_of(winner.best) == count - 1) return 0;
    const int lower = winner.lower - cost_of(winner.best), higher = winner.higher - cost_of(winner.best);
    return float(lower - higher) / (2 * max(lower, higher));  // lower > 0: ties go to the first cell
}

struct Row {
    const u8* volumes;  // at this lane's cells of its first pixel
    float* maps;
    int* right_keys;
    i64 pixels;  // of the whole batch
    int y, width, count, pitch, p1, disp_min;

    __device__ Words<QUADS> load(int volume, int x) const {
        return load_words<QUADS>(offset_by(volumes + volume * pixels * pitch, min(x, width - 1), pitch));
    }
};

template <int VOLUMES, int SENSE>
__device__ void finish_row(StripReader& reader, SweepMemory& memory, const Row& row) {
    const int middle = meeting_strip(row.width);
    const int first = SENSE > 0 ? middle : middle - 1, first_x = STRIP * middle - (SENSE < 0);
    const int strips = SENSE > 0 ? ceil_div(row.width, STRIP) - middle : middle;
    if (strips == 0) return;

    const Bars bars(row.count);
    Path path;
    if (first_x - SENSE >= 0) path.resume(row.load(0, first_x - SENSE), bars);
    RowSweep<QuadOrder, SENSE> sweep(memory, row.right_keys, row.width, row.disp_min, first_x);

    // Each pixel's place is loaded anew for the next strip as soon as it has been used.
    Words<QUADS> stored[STRIP][VOLUMES];
    const auto fetch = [&](int strip, int k) {
#pragma unroll
        for (int volume = 0; volume < VOLUMES; ++volume) stored[k][volume] = row.load(volume, STRIP * strip + k);
    };
#pragma unroll(SIZE <= 16 ? STRIP : 1)
    for (int k = 0; k < STRIP; ++k) fetch(first, k);

    const auto visit = [&](int strip, int k, int step, bool strip_follows) {
        const u32 shift = (STRIP * strip + k < row.width ? 0 : BARRED * BOTH) - path.floor;
        Words<SIZE / 2> pairs;
        FOR_CELLS (int i = 0; i < QUADS; ++i) {
            // Whole words may be added, carries and all: less the odd cells' sums, the even remain.
            u32 whole = 0, odd = 0;
#pragma unroll
            for (const auto& bytes : stored[k]) whole += bytes[i], odd += __byte_perm(bytes[i], 0, 0x4341);
            pairs[2 * i] = multiply_add(odd, -256, whole) + path.cells[i].even + shift;
            pairs[2 * i + 1] = odd + path.cells[i].odd + shift;
        }
        if (strip_follows) fetch(strip + SENSE, k);
        sweep.take(step, pairs);
    };
    const auto end_round = [&](int steps) {
        const Winner winner = sweep.end_round(steps);
        if (!winner.exists) return;
        const int margin = cost_of(winner.rival) - cost_of(winner.best);
        row.maps[winner.x] = row.disp_min + cell_of(winner.best) + subpixel_offset(winner, row.count);
        row.maps[row.pixels + winner.x] = cost_of(winner.rival) < BARRED ? margin : 0;
    };
    walk_row<SENSE>(reader, bars, path, row.y, first, strips, row.p1, visit, end_round);
    sweep.finish();
}

template <int VOLUMES>
__device__ void finish_rows(const u32* words, const u32* jumps, const u32* partners, const u8* volumes,
                            float* maps, int* right_keys, int batch, int height, int width, int copies,
                            int strips, int count, int pitch, int p1, int disp_min) {
    __shared__ SweepMemory memories[2];
    const int image = blockIdx.x / height, y = blockIdx.x % height, way = uniform(threadIdx.x / WARP);
    const i64 first_pixel = i64(blockIdx.x) * width;
    StripReader reader(words, jumps, partners, batch, image, copies * height, strips, pitch, way);
    const Row row{volumes + first_pixel * pitch + min(lane_index() * SIZE, pitch - SIZE),
                  maps + first_pixel,
                  right_keys + first_pixel,
                  i64(batch) * height * width,
                  y, width, count, pitch, p1, disp_min};
    if (way == 0) finish_row<VOLUMES, 1>(reader, memories[0], row);
    else finish_row<VOLUMES, -1>(reader, memories[1], row);
}

KERNEL __launch_bounds__(2 * WARP, MIN_BLOCKS)
census_winners(const u32* __restrict__ words, const u32* __restrict__ jumps,
               const u32* __restrict__ partners, const u8* __restrict__ volumes,
               float* __restrict__ maps, int* right_keys, int batch, int height, int width,
               int copies, int strips, int count, int pitch, int p1, int disp_min) {
    finish_rows<3>(words, jumps, partners, volumes, maps, right_keys, batch, height, width, copies,
                   strips, count, pitch, p1, disp_min);
}

KERNEL __launch_bounds__(2 * WARP)
census_winners_of_eight(const u32* __restrict__ words, const u32* __restrict__ jumps,
                        const u32* __restrict__ partners, const u8* __restrict__ volumes,
                        float* __restrict__ maps, int* right_keys, int batch, int height, int width,
                        int copies, int strips, int count, int pitch, int p1, int disp_min) {
    finish_rows<7>(words, jumps, partners, volumes, maps, right_keys, batch, height, width, copies,
                   strips, count, pitch, p1, disp_min);
}
