// What the learned method takes from a summed volume (B, H, W, D) of halves, which are not negative
// and so order as their bits do. A warp sweeps 32 pixels of a row (see row_sweep.cuh). `maps` is
// (4, B, H, W): the winner with a parabola fit, the runner-up, the margin between them and the
// lowest cost.
// Size: 4 8 16 32 128
#include "common/row_sweep.cuh"

FROM_PYTHON(stereo.models.learned.accelerated.winners, WARPS);
constexpr int PAIRS = SIZE == 4 ? 2 : 4;  // in one load; D is a multiple of eight

struct PlainOrder {
    static constexpr int BARRED = 0x7c00;  // infinity
    __device__ static constexpr u32 place(u32 cell) { return cell; }
};

__device__ inline Words<SIZE / 2> load_own_cells(const half* costs, int count) {
    Words<SIZE / 2> pairs;
    FOR_CELLS (int first = 0; first < SIZE / 2; first += PAIRS) {
        const int cell = lane_index() * SIZE + 2 * first;
        Words<PAIRS> loaded;
#pragma unroll
        for (u32& pair : loaded.words) pair = PlainOrder::BARRED * 0x10001;
        if (cell < count) loaded = load_words<PAIRS>(costs + cell);
#pragma unroll
        for (int i = 0; i < PAIRS; ++i) pairs[first + i] = loaded[i];
    }
    return pairs;
}

KERNEL __launch_bounds__(WARPS* WARP)
winner_takes_all(const half* __restrict__ volume, float* __restrict__ maps, int* right_keys,
                 i64 rows, int width, int disp_min, int count, int pitch) {
    __shared__ SweepMemory memories[WARPS];
    const Pixel job(warp_index(), 1, ceil_div(width, WARP));
    if (job.image >= rows) return;
    const i64 row = i64(job.image) * width;
    const int first_x = job.x * WARP;

    SweepMemory& memory = memories[threadIdx.x / WARP];
    RowSweep<PlainOrder, 1> sweep(memory, right_keys + row, width, disp_min, first_x);
#pragma unroll 1
    for (int first = 0; first < WARP; first += SWEEP_BATCH) {
#pragma unroll
        for (int k = 0; k < SWEEP_BATCH; ++k) {
            const int x = first_x + first + k;
            memory.put(k, load_own_cells(volume + (row + x) * pitch, x < width ? pitch : 0));
        }
        sweep.take(first);
    }
    const Winner winner = sweep.end_round(WARP);
    sweep.finish();
    if (!winner.exists) return;

    const int cell = cell_of(winner.best);
    const float lowest = unpack_halves(winner.best).y;
    float offset = 0;
    if (cell > 0 && cell < count - 1) {
        const float lower = unpack_halves(winner.lower).x - lowest;
        const float higher = unpack_halves(winner.higher).x - lowest;
        offset = (lower - higher) / (2 * (lower + higher));  // lower > 0: ties go to the first cell
    }
    const bool has_rival = cost_of(winner.rival) < PlainOrder::BARRED;
    const i64 pixels = rows * width, pixel = row + winner.x;
    maps[pixel] = disp_min + cell + offset;
    maps[pixels + pixel] = disp_min + (has_rival ? cell_of(winner.rival) : cell);
    maps[2 * pixels + pixel] = has_rival ? unpack_halves(winner.rival).y - lowest : 0;
    maps[3 * pixels + pixel] = lowest;
}
