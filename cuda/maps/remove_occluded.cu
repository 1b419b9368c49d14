// Marks true disparities as unknown where a pixel further right lands further left in the right
// image. Maps are (B, H, W). A block takes a row, and each of its warps sweeps a span of that from
// the right, with a running minimum of the landing columns.
#include "common/common.cuh"

FROM_PYTHON(stereo.ops.occlusions, WARPS);

KERNEL __launch_bounds__(WARPS* WARP)
remove_occluded(const float* __restrict__ truth, float* __restrict__ output, int width) {
    __shared__ float of_spans[WARPS];
    truth += i64(blockIdx.x) * width, output += i64(blockIdx.x) * width;
    const int span = ceil_div(width, WARPS * WARP) * WARP, first = threadIdx.y * span + threadIdx.x;
    const auto landing_of = [&](int x) {
        return x < width && isfinite(truth[x]) ? x - truth[x] : INF;
    };

    float own = INF;
    for (int offset = 0; offset < span; offset += WARP)
        own = fminf(own, landing_of(first + offset));
    own = warp_min(own);
    if (threadIdx.x == 0) of_spans[threadIdx.y] = own;
    __syncthreads();
    const bool is_later = threadIdx.x > threadIdx.y && threadIdx.x < WARPS;
    float carried = warp_min(is_later ? of_spans[threadIdx.x] : INF);

    for (int offset = span - WARP; offset >= 0; offset -= WARP) {
        const int x = first + offset;
        const float landing = landing_of(x);
        float leftmost = fminf(landing, carried);
        for (int distance = 1; distance < WARP; distance *= 2)
            leftmost = fminf(leftmost, __shfl_down_sync(ALL_LANES, leftmost, distance));
        if (x < width) output[x] = landing < INF && landing <= leftmost ? truth[x] : UNKNOWN;
        carried = __shfl_sync(ALL_LANES, leftmost, 0);
    }
}
