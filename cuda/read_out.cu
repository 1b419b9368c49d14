// What the learned method takes from a summed volume (B, H, W, D) of halves, which are not negative
// and so order as their bits do (see row_winners.cuh). `maps` is (4, B, H, W): the winner with a
// parabola fit, the runner-up, the margin between them and the lowest cost.
// Size: 4 8 16 32 128
#include "row_winners.cuh"

struct Totals {
    static constexpr int BARRED = 0x7c00;  // infinity
    static constexpr int AHEAD = SIZE <= 8 ? 4 : SIZE <= 16 ? 2 : 1;
    static constexpr int PAIRS = SIZE == 4 ? 2 : 4;  // in one load; D is a multiple of eight
    struct Raw { Words<PAIRS> loads[SIZE / 2 / PAIRS]; };

    const half* volume;
    int pitch;

    __device__ Raw fetch(i64 pixel) const {
        Raw raw;
#pragma unroll
        for (int i = 0; i < SIZE / 2 / PAIRS; ++i) {
            const int cell = lane_index() * SIZE + 2 * PAIRS * i;
#pragma unroll
            for (int j = 0; j < PAIRS; ++j) raw.loads[i][j] = BARRED * 0x10001;
            if (cell < pitch) raw.loads[i] = load_words<PAIRS>(volume + pixel * pitch + cell);
        }
        return raw;
    }

    __device__ static constexpr u32 place(u32 cell) { return cell; }

    __device__ Words<SIZE / 2> unpack(const Raw& raw) const {
        Words<SIZE / 2> pairs;
#pragma unroll
        for (int i = 0; i < SIZE / 2; ++i) pairs[i] = raw.loads[i / PAIRS][i % PAIRS];
        return pairs;
    }
};

KERNEL __launch_bounds__(WARPS * WARP)
read_out(const half* __restrict__ volume, float* __restrict__ maps, int* right_keys, i64 rows,
         int width, int disp_min, int count, int pitch) {
    const Winner winner = sweep_row(Totals{volume, pitch}, right_keys, rows, width, disp_min);
    if (winner.pixel < 0) return;

    const int cell = cell_of(winner.best);
    const float lowest = unpack_halves(winner.best).y;
    float offset = 0;
    if (cell > 0 && cell < count - 1) {
        const float lower = unpack_halves(winner.lower).x - lowest;
        const float higher = unpack_halves(winner.higher).x - lowest;
        offset = (lower - higher) / (2 * (lower + higher));  // lower > 0: ties go to the first cell
    }
    const bool has_rival = cost_of(winner.rival) < Totals::BARRED;
    const i64 pixels = rows * width;
    maps[winner.pixel] = disp_min + cell + offset;
    maps[pixels + winner.pixel] = disp_min + (has_rival ? cell_of(winner.rival) : cell);
    maps[2 * pixels + winner.pixel] = has_rival ? unpack_halves(winner.rival).y - lowest : 0;
    maps[3 * pixels + winner.pixel] = lowest;
}
