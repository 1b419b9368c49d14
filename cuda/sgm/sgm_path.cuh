// The recurrence of semi-global matching along one line of pixels, in both directions at once.
//
//   L(p, d) = C(p, d) + min(N(d), N(d - 1) + P1, N(d + 1) + P1', P2)
//
// where N is the previous pixel's L less its minimum. A block takes one line: its first row of
// threads walks forwards and its second backwards. A thread keeps N of eight disparities in
// registers. Until the walkers meet they work on different halves of the line, then they swap
// halves, so one barrier orders all their additions to the total and results repeat exactly.
#pragma once

#include "common/cells.cuh"

FROM_PYTHON(stereo.ops._checks, MAX_DISPARITIES);
constexpr int MAX_WARPS = MAX_DISPARITIES / (CELLS * WARP);  // of one walker
// To a multiprocessor, so that a frame's columns run at once. Floats need more registers than that.
template <class T> constexpr int MIN_NARROW_BLOCKS = sizeof(T) == 2 ? 10 : 1;

// What it costs to reach one cell from the cell below it, from the one above it, and from any
// other.
struct Penalties {
    float from_below, from_above, jump;
};

// N, and how it is shared between threads. WIDE walkers have several warps.
template <bool WIDE> struct Path {
    float excess[CELLS] = {};
    float below = 0, above = 0;  // N of the neighbouring threads' nearest cells
    int parity = 0;

    // Turns the costs of the next pixel into its L.
    template <class PenaltiesOf>
    __device__ void advance(float (&costs)[CELLS], PenaltiesOf penalties_of) {
        float lowest = INF;
#pragma unroll
        for (int i = 0; i < CELLS; ++i) {
            const Penalties penalties = penalties_of(i);
            const float lower = (i == 0 ? below : excess[i - 1]) + penalties.from_below;
            const float higher = (i == CELLS - 1 ? above : excess[i + 1]) + penalties.from_above;
            costs[i] += fminf(fminf(excess[i], penalties.jump), fminf(lower, higher));
            lowest = fminf(lowest, costs[i]);
        }
        below = __shfl_up_sync(ALL_LANES, costs[CELLS - 1], 1);
        above = __shfl_down_sync(ALL_LANES, costs[0], 1);
        if (lane_index() == 0) below = INF;
        if (lane_index() == WARP - 1) above = INF;
        lowest = warp_min(lowest);
        if constexpr (WIDE) join_warps(costs, lowest);

        // After a pixel with no cell in range the path starts afresh. Its N is inf - inf, and
        // fmaxf turns that NaN into the 0 that is wanted.
#pragma unroll
        for (int i = 0; i < CELLS; ++i) excess[i] = fmaxf(costs[i] - lowest, 0);
        below -= lowest;
        above -= lowest;
    }

    __device__ void join_warps(const float (&costs)[CELLS], float& lowest) {
        struct Summary {
            float first, last, lowest;
        };
        // Two sets, used by turns, so that one barrier a step is enough.
        __shared__ Summary summaries[2][2][MAX_WARPS];
        Summary* all = summaries[threadIdx.y][parity ^= 1];
        const int warp = threadIdx.x / WARP, warps = blockDim.x / WARP;
        if (lane_index() == 0) all[warp].first = costs[0], all[warp].lowest = lowest;
        if (lane_index() == WARP - 1) all[warp].last = costs[CELLS - 1];
        sync_block_row(threadIdx.y);
        if (lane_index() == 0 && warp > 0) below = all[warp - 1].last;
        if (lane_index() == WARP - 1 && warp + 1 < warps) above = all[warp + 1].first;
        lowest = warp_min(lane_index() < warps ? all[lane_index()].lowest : INF);
    }
};

// Walks a line both ways and writes a quarter of each L to `total`, or adds it if `accumulate`.
// A Line has a `length`, a `first_pixel`, a type `Guide` for what its penalties need, and
//   pixel(position): how many pixels after the first one that position is in memory;
//   guide(position): the Guide for this thread's step onto that position;
//   penalties(guide): a function from the index of each of the eight costs to its Penalties.
template <bool WIDE, class Line, class T>
__device__ void walk_line(const Line& line, const T* __restrict__ volume, T* total, int count,
                          bool accumulate) {
    // Steps depend on each other but their loads do not, so a batch is fetched while the one
    // before it is worked on. Blocks of many warps cannot spare the registers for long batches.
    constexpr int BATCH = WIDE ? 1 : sizeof(T) == 2 ? 3 : 2;
    struct Step {
        Cells<T> costs, total;
        typename Line::Guide guide;
    };

    const bool backwards = uniform(threadIdx.y) == 1;
    const bool has_cells = threadIdx.x * CELLS < count;
    const i64 first_cell = line.first_pixel * count + threadIdx.x * CELLS;
    volume += first_cell, total += first_cell;
    const auto position = [&](int step) { return backwards ? line.length - 1 - step : step; };
    const int meeting = (line.length + backwards) / 2;

    // Threads past the last cell keep these.
    Step next[BATCH];
#pragma unroll
    for (Step& step : next) {
        step.costs = Cells<T>::pack({INF, INF, INF, INF, INF, INF, INF, INF});
        step.total = {};
    }

    const auto distance = [&](int step) { return line.pixel(position(step)); };
    const u32 pitch = count * sizeof(T);
    Path<WIDE> path;
    const auto take = [&](const Step& loaded, int step) {
        float costs[CELLS], sums[CELLS];
        loaded.costs.unpack(costs);
        const auto penalties_of = line.penalties(loaded.guide);
        path.advance(costs, penalties_of);
        loaded.total.unpack(sums);
#pragma unroll
        for (int cell = 0; cell < CELLS; ++cell) sums[cell] += 0.25f * costs[cell];
        store_cells_if(has_cells, offset_by(total, distance(step), pitch), sums);
    };

#pragma unroll 1
    for (int leg = 0; leg < 2; ++leg) {
        const int end = leg == 0 ? meeting : line.length;
        const bool adds = has_cells && (accumulate || leg == 1);
        const auto fetch = [&](int first_step) {
#pragma unroll
            for (int i = 0; i < BATCH; ++i) {
                const int step = min(first_step + i, end - 1);
                if (has_cells) next[i].costs = load_cells(offset_by(volume, distance(step), pitch));
                if (adds) next[i].total = load_cells(offset_by(total, distance(step), pitch));
                next[i].guide = line.guide(position(step));
            }
        };

        int step = leg == 0 ? 0 : meeting;
        if (step < end) fetch(step);
#pragma unroll 1
        for (; step + BATCH <= end; step += BATCH) {
            Step current[BATCH];
#pragma unroll
            for (int i = 0; i < BATCH; ++i) current[i] = next[i];
            if (step + BATCH < end) fetch(step + BATCH);
#pragma unroll
            for (int i = 0; i < BATCH; ++i) take(current[i], step + i);
        }
#pragma unroll 1
        for (; step < end; ++step) {
            take(next[0], step);
#pragma unroll
            for (int i = 1; i < BATCH; ++i) next[i - 1] = next[i];
        }
        __syncthreads();
    }
}
