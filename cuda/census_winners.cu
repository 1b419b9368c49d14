// Sums the byte volumes (paths, B, H, W, pitch) of census_paths and finds both views' winners (see
// row_winners.cuh). `maps` is (2, B, H, W): the winner with a subpixel fit, and its margin.
// Size: 4 8 16 32 128
#include "row_winners.cuh"

template <int PATHS> struct PathVolumes {
    static constexpr int AHEAD = PATHS * QUADS <= 8 ? 4 : PATHS * QUADS <= 16 ? 2 : 1;
    static constexpr int BARRED = 0x2000;
    struct Raw { Words<QUADS> paths[PATHS]; };

    const u8* volumes;
    i64 cells;  // of one path
    int count, pitch;

    __device__ Raw fetch(i64 pixel) const {
        const u8* first = volumes + pixel * pitch + min(lane_index() * SIZE, pitch - SIZE);
        Raw raw;
#pragma unroll
        for (int path = 0; path < PATHS; ++path) raw.paths[path] = load_words<QUADS>(first + path * cells);
        return raw;
    }

    // A quad's even cells share a register, and so do its odd ones.
    __device__ static constexpr u32 place(u32 cell) { return (cell & ~3) | (cell & 1) << 1 | (cell >> 1 & 1); }

    __device__ Words<SIZE / 2> unpack(const Raw& raw) const {
        const auto bar = [&](int cell) { return lane_index() * SIZE + cell < count ? 0 : BARRED; };
        Words<SIZE / 2> pairs;
#pragma unroll
        for (int i = 0; i < QUADS; ++i) {
            // Whole words may be added, carries and all: less the odd cells' sums, the even remain.
            u32 whole = 0, odd = 0;
#pragma unroll
            for (int path = 0; path < PATHS; ++path) {
                whole += raw.paths[path][i];
                odd += __byte_perm(raw.paths[path][i], 0, 0x4341);
            }
            pairs[2 * i] = (whole - odd * 256) | bar(4 * i) | bar(4 * i + 2) << 16;
            pairs[2 * i + 1] = odd | bar(4 * i + 1) | bar(4 * i + 3) << 16;
        }
        return pairs;
    }
};

template <int PATHS>
__device__ void find_winners(const u8* __restrict__ volumes, float* maps, int* right_keys, i64 rows,
                             int width, int disp_min, int count, int pitch) {
    const i64 pixels = rows * width;
    const PathVolumes<PATHS> volume{volumes, pixels * pitch, count, pitch};
    const Winner winner = sweep_row(volume, right_keys, rows, width, disp_min);
    if (winner.pixel < 0) return;

    const int cell = cell_of(winner.best), lowest = cost_of(winner.best);
    float offset = 0;
    if (cell > 0 && cell < count - 1) {
        // Hamming distances rise like a V around a match, not like a parabola.
        const int lower = winner.lower - lowest, higher = winner.higher - lowest;
        offset = float(lower - higher) / (2 * max(lower, higher));  // ties go to the first cell
    }
    maps[winner.pixel] = disp_min + cell + offset;
    maps[pixels + winner.pixel] = cost_of(winner.rival) < volume.BARRED ? cost_of(winner.rival) - lowest : 0;
}

KERNEL __launch_bounds__(WARPS * WARP)
census_winners(const u8* __restrict__ volumes, float* __restrict__ maps, int* right_keys, i64 rows,
               int width, int disp_min, int count, int pitch) {
    find_winners<4>(volumes, maps, right_keys, rows, width, disp_min, count, pitch);
}

KERNEL __launch_bounds__(WARPS * WARP)
census_winners_of_eight(const u8* __restrict__ volumes, float* __restrict__ maps, int* right_keys,
                        i64 rows, int width, int disp_min, int count, int pitch) {
    find_winners<8>(volumes, maps, right_keys, rows, width, disp_min, count, pitch);
}
