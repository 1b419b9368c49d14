// The 5 x 5 median of a map (B, H, W), leaving out NaN and what lies past the border.
// A thread for two pixels, one above the other, which share the work on four rows of their windows.
#include "common/common.cuh"

FROM_PYTHON(stereo.ops.filters, RADIUS, SIDE);
constexpr int SHARED = (SIDE - 1) * SIDE, IN_PLAY = SIDE * SIDE / 2 + 2;

__device__ inline void order(float& low, float& high) {
    const float smaller = fminf(low, high);
    high = fmaxf(low, high);
    low = smaller;
}

// Among more than half of the values, neither the least nor the greatest is the median. So take in
// one more value, drop those two, and repeat for so many STEPS. The first COUNT are the ones in play.
template <int COUNT, int STEPS>
__device__ inline void narrow_down(float* values, const float* more) {
    values[0] = *more;
#pragma unroll
    for (int i = 0; i < COUNT / 2; ++i) order(values[i], values[COUNT - 1 - i]);
#pragma unroll
    for (int i = 1; i < (COUNT + 1) / 2; ++i) order(values[0], values[i]);
#pragma unroll
    for (int i = COUNT / 2; i < COUNT - 1; ++i) order(values[i], values[COUNT - 1]);
    if constexpr (STEPS > 1) narrow_down<COUNT - 1, STEPS - 1>(values, more + 1);
}

// What is missing counts as highest and lowest by turns, which leaves the median in place.
template <int COUNT> __device__ inline float stand_in_for_missing(float* values, float stand_in) {
#pragma unroll
    for (int i = 0; i < COUNT; ++i)
        if (isnan(values[i])) values[i] = stand_in, stand_in = -stand_in;
    return stand_in;
}

KERNEL median(const float* __restrict__ disparity, float* __restrict__ output, int batch,
              int height, int width) {
    const Pixel p(thread_index(), ceil_div(height, 2), width);
    if (p.image >= batch) return;
    const i64 upper = (i64(p.image) * height + 2 * p.y) * width + p.x;

    float window[SHARED + 2 * SIDE], sum = 0;
#pragma unroll
    for (int i = 0; i < SHARED + 2 * SIDE; ++i) {
        const int dy = i / SIDE - RADIUS, dx = i % SIDE - RADIUS;
        const bool exists = inside(2 * p.y + dy, height) && inside(p.x + dx, width);
        sum += window[i] = exists ? disparity[upper + dy * width + dx] : UNKNOWN;
    }
    float *const shared = window + SIDE, *const own_rows[] = {window, shared + SHARED};
    const float centres[] = {window[RADIUS * SIDE + RADIUS], shared[RADIUS * SIDE + RADIUS]};
    if (isnan(sum)) {
        const float stand_in = stand_in_for_missing<SHARED>(shared, INF);
#pragma unroll
        for (float* row : own_rows) stand_in_for_missing<SIDE>(row, stand_in);
    }

    float values[IN_PLAY];
#pragma unroll
    for (int i = 1; i < IN_PLAY; ++i) values[i] = shared[i - 1];
    narrow_down<IN_PLAY, SHARED - IN_PLAY + 1>(values, shared + IN_PLAY - 1);
#pragma unroll
    for (int row = 0; row < 2; ++row) {
        float rest[SIDE + 2];
#pragma unroll
        for (int i = 1; i < SIDE + 2; ++i) rest[i] = values[i];
        narrow_down<SIDE + 2, SIDE>(rest, own_rows[row]);
        if (2 * p.y + row < height)
            output[upper + row * width] = isnan(centres[row]) ? UNKNOWN : rest[1];
    }
}
