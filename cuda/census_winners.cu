// The census method's SGM, second half. A block for each row: its two paths go on from the middle
// (see census_walk.cuh), add the volumes of census_paths to their own L, and find both views' winners
// (see row_sweep.cuh). `maps` is (2, B, H, W): the winner with a subpixel fit, and its margin.
// Size: 4 8 16 32 128
#include "census_walk.cuh"
#include "row_sweep.cuh"

constexpr int MIN_BLOCKS = SIZE <= 8 ? 9 : 1;  // to a multiprocessor
constexpr int BATCH = SIZE <= 4 ? 4 : SIZE <= 8 ? 2 : 1;
constexpr int LINE_BYTES = 128;
constexpr int OF_FOUR = 3, OF_EIGHT = 7;  // volumes, for four paths and for eight

struct QuadOrder {
    static constexpr int BARRED = ::BARRED;
    __device__ static constexpr u32 place(u32 cell) { return (cell & ~3) | (cell & 1) << 1 | (cell >> 1 & 1); }
};

struct Reader {
    const u8* volumes;  // at the image's first pixel
    i64 volume_bytes;
    int volume_count, pitch, count;
    float *winners, *margins;  // at the row's first pixel
    RowSweep<QuadOrder> sweep;

    Words<BATCH> pixels;
    Words<QUADS> loaded[BATCH][OF_FOUR];
    Quad sums[BATCH][QUADS];

    __device__ Words<QUADS> load(int volume, u32 pixel) const {
        const u8* own = volumes + volume * volume_bytes + min(lane_index() * SIZE, pitch - SIZE);
        return load_words<QUADS>(offset_by(own, pixel == NO_PIXEL ? 0 : pixel, pitch));
    }

    __device__ void announce(u32 pixel) const {
        for (int volume = 0; volume < volume_count; ++volume)
            for (int cell = 0; cell < pitch; cell += LINE_BYTES)
                prefetch(offset_by(volumes + volume * volume_bytes + cell, pixel, pitch));
    }

    __device__ void fetch(Words<BATCH> next) {
        pixels = next;
#pragma unroll
        for (int k = 0; k < BATCH; ++k)
#pragma unroll
            for (int volume = 0; volume < OF_FOUR; ++volume) loaded[k][volume] = load(volume, pixels[k]);
    }

    // Whole words may be added, carries and all: less the odd cells' sums, the even ones remain.
    __device__ void absorb() {
        const auto add = [&](int k, const Words<QUADS>& bytes) {
#pragma unroll
            for (int i = 0; i < QUADS; ++i) sums[k][i].even += bytes[i], sums[k][i].odd += __byte_perm(bytes[i], 0, 0x4341);
        };
#pragma unroll
        for (int k = 0; k < BATCH; ++k) {
#pragma unroll
            for (Quad& sum : sums[k]) sum = {};
#pragma unroll
            for (const auto& bytes : loaded[k]) add(k, bytes);
        }
        if (volume_count == OF_EIGHT) {
#pragma unroll
            for (int k = 0; k < BATCH; ++k)
#pragma unroll
                for (int volume = OF_FOUR; volume < OF_EIGHT; ++volume) add(k, load(volume, pixels[k]));
        }
    }

    __device__ void visit(int k, int step, u32 pixel, const Path& path) {
        const u32 shift = (pixel == NO_PIXEL ? BARRED * BOTH : 0) - path.floor;
        Words<SIZE / 2> pairs;
#pragma unroll
        for (int i = 0; i < QUADS; ++i) {
            pairs[2 * i] = multiply_add(sums[k][i].odd, -256, sums[k][i].even) + path.cells[i].even + shift;
            pairs[2 * i + 1] = sums[k][i].odd + path.cells[i].odd + shift;
        }
        sweep.take(step, pairs);
    }

    __device__ void end_round(int steps) {
        const Winner winner = sweep.end_round(steps);
        if (!winner.exists) return;
        const int cell = cell_of(winner.best), lowest = cost_of(winner.best);
        float offset = 0;
        if (cell > 0 && cell < count - 1) {
            // Hamming distances rise like a V around a match, not like a parabola.
            const int lower = winner.lower - lowest, higher = winner.higher - lowest;
            offset = float(lower - higher) / (2 * max(lower, higher));  // ties go to the first cell
        }
        winners[winner.x] = sweep.disp_min + cell + offset;
        margins[winner.x] = cost_of(winner.rival) < BARRED ? cost_of(winner.rival) - lowest : 0;
    }
};

KERNEL __launch_bounds__(2 * WARP, MIN_BLOCKS)
census_winners(const u32* __restrict__ guides, const u32* __restrict__ partners,
               const u8* __restrict__ volumes, float* __restrict__ maps, int* right_keys, int batch,
               int height, int width, int count, int pitch, int length, int p1, int disp_min, int paths) {
    __shared__ Plans plans[2];
    __shared__ SweepMemory memories[2];
    const int image = blockIdx.x / height, y = blockIdx.x % height, way = uniform(threadIdx.x / WARP);
    const Line line(guides, partners, image, height, width, length, y, way);
    const int begin = line.meeting(), sense = way ? -1 : 1, x = way ? width - 1 - begin : begin;

    const i64 pixels = i64(batch) * height * width, row = i64(blockIdx.x) * width;
    Reader reader{volumes + i64(image) * height * width * pitch,
                  pixels * pitch,
                  paths - 1,
                  pitch,
                  count,
                  maps + row,
                  maps + pixels + row,
                  {memories[way], right_keys + row, width, disp_min, x, sense}};
    Path path(count);
    if (begin > 0) path.resume(reader.load(0, y * width + x - sense));
    walk<BATCH>(line, begin, width, path, plans[way], pitch, p1, reader);
    reader.sweep.finish();
}
