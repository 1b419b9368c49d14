// Sums the byte volumes (paths, B, H, W, pitch) of census_paths and finds both views' winners (see
// row_winners.cuh). `maps` is (2, B, H, W): the winner with a subpixel fit, and its margin.
// Size: 4 8 16 32 128
#include "row_winners.cuh"

template <int PATHS> struct PathVolumes {
    static constexpr int AHEAD = PATHS * QUADS <= 8 ? 4 : PATHS * QUADS <= 16 ? 2 : 1;
    static constexpr int BARRED = 255 * PATHS;
    struct Raw { Words<QUADS> paths[PATHS]; };

    const u8* volumes;
    i64 cells;  // of one path
    int pitch;

    __device__ bool has_cells() const { return lane_index() * SIZE < pitch; }

    __device__ Raw fetch(i64 pixel) const {
        const u8* first = volumes + pixel * pitch + (has_cells() ? lane_index() * SIZE : 0);
        Raw raw;
#pragma unroll
        for (int path = 0; path < PATHS; ++path) raw.paths[path] = load_words<QUADS>(first + path * cells);
        return raw;
    }

    __device__ void unpack(const Raw& raw, int (&keys)[SIZE]) const {
#pragma unroll
        for (int i = 0; i < QUADS; ++i) {
            // Whole words may be added, carries and all: less the odd cells' sums, the even remain.
            u32 whole = 0, odd = 0;
#pragma unroll
            for (int path = 0; path < PATHS; ++path) {
                whole += raw.paths[path][i];
                odd += __byte_perm(raw.paths[path][i], 0, 0x4341);
            }
            const u32 even = whole - odd * 256, absent = has_cells() ? 0 : NO_KEY | NO_KEY >> 16;
#pragma unroll
            for (int j = 0; j < 4; ++j)
                keys[4 * i + j] = __byte_perm(keys[4 * i + j], (j % 2 ? odd : even) | absent, j < 2 ? 0x5410 : 0x7610);
        }
    }

    __device__ int cost(i64 pixel, int cell) const {
        int sum = 0;
#pragma unroll
        for (int path = 0; path < PATHS; ++path) sum += volumes[path * cells + pixel * pitch + cell];
        return sum;
    }
};

template <int PATHS>
__device__ void find_winners(const u8* __restrict__ volumes, float* maps, int* right_keys, i64 rows,
                             int width, int disp_min, int count, int pitch) {
    const i64 pixels = rows * width;
    const PathVolumes<PATHS> volume{volumes, pixels * pitch, pitch};
    const Winner winner = sweep_row(volume, right_keys, rows, width, disp_min);
    if (winner.pixel < 0) return;

    const int cell = cell_of(winner.best), lowest = cost_of(winner.best);
    float offset = 0;
    if (cell > 0 && cell < count - 1) {
        // Hamming distances rise like a V around a match, not like a parabola.
        const int lower = volume.cost(winner.pixel, cell - 1) - lowest;
        const int higher = volume.cost(winner.pixel, cell + 1) - lowest;
        offset = float(lower - higher) / (2 * max(lower, higher));  // ties go to the first cell
    }
    maps[winner.pixel] = disp_min + cell + offset;
    maps[pixels + winner.pixel] = cost_of(winner.rival) < volume.BARRED ? cost_of(winner.rival) - lowest : 0;
}

KERNEL census_winners(const u8* __restrict__ volumes, float* __restrict__ maps, int* right_keys,
                      i64 rows, int width, int disp_min, int count, int pitch) {
    find_winners<4>(volumes, maps, right_keys, rows, width, disp_min, count, pitch);
}

KERNEL census_winners_of_eight(const u8* __restrict__ volumes, float* __restrict__ maps,
                               int* right_keys, i64 rows, int width, int disp_min, int count,
                               int pitch) {
    find_winners<8>(volumes, maps, right_keys, rows, width, disp_min, count, pitch);
}
