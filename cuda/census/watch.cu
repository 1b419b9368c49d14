// The steps around the coarse match that watches every frame. stereo/ops/census/watch.py defines
// them. Coarse maps are (B, h, w), and a method's maps (B, H, W).
// tilt and weigh: a block for each image. They are small, and so their sums have a fixed order, which
// a checksum needs. mark: a thread for each pixel.
#include "common/common.cuh"

FROM_PYTHON(stereo.ops.census.watch, THREADS, TILT, SURE, LEAST_MATCHED, LEAST_CORRELATION, RADIUS);

struct Signs {
    float is_pair, matched, too_far, nearest, left_checksum, right_checksum;
};

template <class Join> __device__ inline float of_block(float value, Join join) {
    __shared__ float of_warps[THREADS / WARP];
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        value = join(value, __shfl_xor_sync(ALL_LANES, value, distance));
    __syncthreads();
    if (lane_index() == 0) of_warps[threadIdx.x / WARP] = value;
    __syncthreads();
    value = of_warps[0];
    for (int warp = 1; warp < THREADS / WARP; ++warp) value = join(value, of_warps[warp]);
    return value;
}

__device__ inline float block_sum(float value) {
    return of_block(value, [](float a, float b) { return a + b; });
}

KERNEL __launch_bounds__(THREADS)
tilt(const float* __restrict__ views, float* __restrict__ tilted, int height, int width) {
    const int cells = height * width;
    views += i64(blockIdx.x) * cells, tilted += i64(blockIdx.x) * cells;
    float texture = 0;
#pragma unroll 4
    for (int i = threadIdx.x; i < cells; i += THREADS)
        if (i % width) texture += fabsf(views[i] - views[i - 1]);
    const float slope = TILT * block_sum(texture) / (cells - height);
#pragma unroll 4
    for (int i = threadIdx.x; i < cells; i += THREADS)
        tilted[i] = views[i] + slope * (i % width + 1.375f * (i / width));
}

// `views` is (2, B, h, w). A cell's step of intensity is the one from its left neighbour.
KERNEL __launch_bounds__(THREADS)
weigh(const float* __restrict__ views, const float* __restrict__ disparity,
      const float* __restrict__ confidence, float* __restrict__ signs, float* __restrict__ sure,
      int height, int width, int cell, float lowest, float beyond, float faint, int least) {
    const int cells = height * width;
    const i64 first = i64(blockIdx.x) * cells;
    const float *left = views + first, *right = left + i64(gridDim.x) * cells;
    disparity += first, confidence += first, sure += first;

    float of_left = 0, of_right = 0, matched = 0, too_far = 0, products = 0, own = 0, other = 0;
#pragma unroll 2
    for (int i = threadIdx.x; i < cells; i += THREADS) {
        const int x = i % width;
        const float found = confidence[i] > SURE ? disparity[i] : UNKNOWN;
        sure[i] = found;
        if (x == 0) continue;
        const int partner = i - x + clamp(x - int(rintf(disparity[i] / cell)), 1, width - 1);
        const float step = left[i] - left[i - 1], seen = right[partner] - right[partner - 1];
        of_left += fabsf(step), of_right += fabsf(right[i] - right[i - 1]);
        if (found > lowest) matched += fabsf(step);
        if (found <= lowest) too_far += fabsf(step);
        products += step * seen, own += step * step, other += seen * seen;
    }
    of_left = block_sum(of_left), of_right = block_sum(of_right);
    matched = block_sum(matched) / fmaxf(of_left, 1e-9f);
    too_far = block_sum(too_far) / fmaxf(of_left, 1e-9f);
    products = block_sum(products), own = block_sum(own), other = block_sum(other);
    const bool is_alike = products / sqrtf(own * other) >= LEAST_CORRELATION;
    const bool is_pair = matched >= LEAST_MATCHED || (is_alike && too_far < LEAST_MATCHED);

    constexpr int WINDOW = (2 * RADIUS + 1) * (2 * RADIUS + 1);
    const float least_texture = WINDOW * faint * of_left / (cells - height);
    float count = 0, nearest = -INF;
    for (int i = threadIdx.x; i < cells; i += THREADS) {
        const int x = i % width, y = i / width;
        if (x == 0 || !(sure[i] > beyond)) continue;
        float texture = 0;
        for (int v = max(y - RADIUS, 0); v <= min(y + RADIUS, height - 1); ++v)
            for (int u = max(x - RADIUS, 1); u <= min(x + RADIUS, width - 1); ++u)
                texture += fabsf(left[v * width + u] - left[v * width + u - 1]);
        if (texture > least_texture) count += 1, nearest = fmaxf(nearest, sure[i]);
    }
    count = block_sum(count);
    nearest = of_block(nearest, [](float a, float b) { return fmaxf(a, b); });
    if (!is_pair || count < least) nearest = UNKNOWN;
    if (threadIdx.x == 0)
        reinterpret_cast<Signs*>(signs)[blockIdx.x] = {float(is_pair), matched, too_far,
                                                       nearest,        of_left, of_right};
}

// `uncertainty` and `right_disparity` may be null.
KERNEL mark(const float* __restrict__ signs, const float* __restrict__ coarse,
            float* __restrict__ disparity, float* __restrict__ confidence, u8* __restrict__ status,
            float* __restrict__ uncertainty, float* __restrict__ right_disparity, int batch,
            int height, int width, int rows, int columns, int cell, int last) {
    const Pixel p(thread_index(), height, width);
    if (p.image >= batch) return;
    const Signs& own = reinterpret_cast<const Signs*>(signs)[p.image];
    const bool is_pair = own.is_pair != 0;
    if (is_pair) {
        if (isnan(own.nearest) || isnan(disparity[p.index])) return;
        bool is_near = disparity[p.index] > last - 0.5f;
        const int y = min(p.y / cell, rows - 1), x = min(p.x / cell, columns - 1);
        for (int v = max(y - RADIUS, 0); v <= min(y + RADIUS, rows - 1); ++v)
            for (int u = max(x - RADIUS, 0); u <= min(x + RADIUS, columns - 1); ++u)
                is_near |= coarse[(i64(p.image) * rows + v) * columns + u] > last + 0.5f;
        if (!is_near) return;
    }
    disparity[p.index] = is_pair ? float(last) : UNKNOWN;
    confidence[p.index] = 0;
    status[p.index] = is_pair ? TOO_NEAR : NO_DATA;
    if (uncertainty) uncertainty[p.index] = is_pair ? INF : UNKNOWN;
    if (right_disparity && !is_pair) right_disparity[p.index] = UNKNOWN;
}
