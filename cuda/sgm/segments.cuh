// How a block walks one line of SGM in both directions, with few trips to memory.
//
// Its first row of threads goes forwards and its second backwards, through segments of STEPS pixels.
// Up to the middle, each only leaves a checkpoint of its path at every segment. Beyond it, each
// also repeats the other path's steps from those. Both paths then go into the total together, with
// no atomics, so results repeat exactly.
#pragma once

#include "common/cells.cuh"

template <int N> struct Segments {
    static constexpr int STEPS = N;
    int length;
    bool backwards = uniform(threadIdx.y) == 1;

    __device__ int count() const { return ceil_div(length, STEPS); }
    __device__ int first() const { return backwards ? count() - 1 : 0; }
    __device__ int after(int segment) const { return backwards ? segment - 1 : segment + 1; }

    // The last segment may reach past the end.
    __device__ int position(int segment, int step) const {
        return segment * STEPS + (backwards ? STEPS - 1 - step : step);
    }
};

// `checkpoints` has room for one of each thread in a row, for every segment of every line.
// A Walker has the types Path and Checkpoint, `save` and `resume` to go between them, and
//   enter(segment): loads its costs, and clears its sums;
//   take(path, step, opposite): moves a path onto that pixel, and adds its L to the sum there;
//   finish(segment): puts the sums into the total.
template <int STEPS, class Walker>
__device__ void walk_segments(const Segments<STEPS>& line, Walker& walker, u32* checkpoints) {
    auto* const saved = reinterpret_cast<typename Walker::Checkpoint*>(checkpoints) +
                        i64(blockIdx.x) * line.count() * blockDim.x + threadIdx.x;
    const int own_half = (line.count() + line.backwards) / 2;
    typename Walker::Path path;
    int segment = line.first();

#pragma unroll 1
    for (int done = 0; done < own_half; ++done, segment = line.after(segment)) {
        saved[segment * blockDim.x] = walker.save(path);
        walker.enter(segment);
#pragma unroll
        for (int step = 0; step < STEPS; ++step) walker.take(path, step, false);
    }
    __syncthreads();
    if (own_half == line.count()) return;

    auto checkpoint = saved[segment * blockDim.x];
#pragma unroll 1
    for (int done = own_half; done < line.count(); ++done, segment = line.after(segment)) {
        auto other = walker.resume(checkpoint);
        checkpoint = saved[clamp(line.after(segment), 0, line.count() - 1) * blockDim.x];
        walker.enter(segment);
#pragma unroll
        for (int step = 0; step < STEPS; ++step)
            walker.take(path, step, false), walker.take(other, STEPS - 1 - step, true);
        walker.finish(segment);
    }
}
