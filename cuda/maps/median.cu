// The 5 x 5 median of a map (B, H, W), leaving out NaN and what lies past the border.
// A thread for each pixel, with its window in registers.
#include "common/common.cuh"

FROM_PYTHON(stereo.ops.filters, RADIUS, SIDE);
constexpr int AREA = SIDE * SIDE;

__device__ inline void order(float& low, float& high) {
    const float smaller = fminf(low, high);
    high = fmaxf(low, high);
    low = smaller;
}

// Among more than half of the values, neither the least nor the greatest is the median. So drop
// both, take in one more value, and repeat. The first COUNT values are the ones in play.
template <int COUNT> __device__ inline float select_median(float (&values)[AREA]) {
#pragma unroll
    for (int i = 0; i < COUNT / 2; ++i) order(values[i], values[COUNT - 1 - i]);
#pragma unroll
    for (int i = 1; i < (COUNT + 1) / 2; ++i) order(values[0], values[i]);
#pragma unroll
    for (int i = COUNT / 2; i < COUNT - 1; ++i) order(values[i], values[COUNT - 1]);
    if constexpr (COUNT == 3) {
        return values[1];
    } else {
        values[0] = values[AREA + 3 - COUNT];
        return select_median<COUNT - 1>(values);
    }
}

KERNEL median(const float* __restrict__ disparity, float* __restrict__ output, i64 pixels,
              int height, int width) {
    const Pixel p(thread_index(), height, width);
    if (p.index >= pixels) return;

    const float* centre = disparity + p.index;
    float window[AREA], sum = UNKNOWN;
    if (inside(p.y - RADIUS, max(height - 2 * RADIUS, 0)) &&
        inside(p.x - RADIUS, max(width - 2 * RADIUS, 0))) {
        sum = 0;
#pragma unroll
        for (int i = 0; i < AREA; ++i)
            sum += window[i] = centre[(i / SIDE - RADIUS) * width + i % SIDE - RADIUS];
    }
    if (isnan(sum)) {
        // What is missing counts as highest and lowest by turns, which leaves the median in place.
        float stand_in = INF;
#pragma unroll
        for (int i = 0; i < AREA; ++i) {
            const int dy = i / SIDE - RADIUS, dx = i % SIDE - RADIUS;
            const bool exists = inside(p.y + dy, height) && inside(p.x + dx, width);
            window[i] = exists ? centre[dy * width + dx] : UNKNOWN;
            if (isnan(window[i])) window[i] = stand_in, stand_in = -stand_in;
        }
    }
    output[p.index] = isnan(*centre) ? UNKNOWN : select_median<AREA / 2 + 2>(window);
}
