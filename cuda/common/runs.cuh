// Runs of adjacent pixels in a row, each moved with one access. Kernels that use them need a width
// that is a multiple of RUN; Python pads other rows with zeros.
#pragma once

#include "common/common.cuh"

FROM_PYTHON(stereo.ops.feature_volumes, RUN);

union PackedRun {
    Words<RUN * sizeof(Scalar) / 4> words;
    Scalar values[RUN];
};

// The N runs from column x on, which is a multiple of RUN. They are zero outside the row.
template <int N> struct Runs {
    float values[N * RUN];

    __device__ void load(const Scalar* row, int x, int width) {
#pragma unroll
        for (int first = 0; first < N * RUN; first += RUN) {
            PackedRun run{};
            if (inside(x + first, width)) run.words = load_words<sizeof(run) / 4>(row + x + first);
#pragma unroll
            for (int i = 0; i < RUN; ++i) values[first + i] = run.values[i];
        }
    }
    __device__ float operator[](int i) const { return values[i]; }
};

__device__ inline void store_run(Scalar* first, const float* values, float scale = 1) {
    PackedRun run;
#pragma unroll
    for (int i = 0; i < RUN; ++i) run.values[i] = values[i] * scale;
    store_words(first, run.words);
}

// Disparities are walked from a multiple of RUN, so that a run's partners lie in whole runs too.
__device__ inline int run_start(int disparity) { return disparity & -RUN; }
