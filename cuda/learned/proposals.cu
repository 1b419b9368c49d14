// The refiner's proposals and maps from SGM's winners, as evidence.py gives them. Maps are
// (B, H, W), and proposals are (2, P, B, H, W).
#include "learned/features.cuh"

FROM_PYTHON(stereo.models.learned.evidence, Map, AGREEMENT, LEAST_TRUST);
FROM_PYTHON(stereo.models.learned.accelerated.maps, SGM_PROPOSALS, INHERITED_PROPOSALS);

template <int COUNT>
__device__ inline void store_proposals(float* proposals, i64 pixels, i64 pixel,
                                       const float2 (&values)[COUNT]) {
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
        proposals[i * pixels + pixel] = values[i].x;
        proposals[(COUNT + i) * pixels + pixel] = values[i].y;
    }
}

struct Row {
    const float *winners, *right_winners;
    int width;

    __device__ int partner(int x) const { return x - int(rintf(winners[x])); }

    __device__ bool passes(int x) const {
        return inside(x, width) && inside(partner(x), width) &&
               fabsf(right_winners[partner(x)] - winners[x]) <= AGREEMENT;
    }

    // The nearest column that passes, or -1. `own` has a bit for each of the warp's pixels.
    template <int SENSE> __device__ int nearest(int first_x, u32 own) const {
        const auto pick = [](int first, u32 bits) {
            return bits ? first + (SENSE < 0 ? WARP - 1 - __clz(bits) : __ffs(bits) - 1) : -1;
        };
        const int lane = lane_index(), edge = SENSE < 0 ? 0 : WARP - 1;
        int beyond = -1;
        if (!(own >> edge & 1))
            for (int x = first_x + SENSE * WARP; beyond < 0 && inside(x, width); x += SENSE * WARP)
                beyond = pick(x, __ballot_sync(ALL_LANES, passes(x + lane)));
        own &= SENSE < 0 ? ALL_LANES >> (WARP - 1 - lane) : ALL_LANES << lane;
        return own ? pick(first_x, own) : beyond;
    }
};

// A warp takes 32 pixels of a row. Without a `start`, the winner of the half size stands in for it.
KERNEL sgm_proposals(const float* __restrict__ views, const float* __restrict__ winners,
                     const float* __restrict__ runners_up, const float* __restrict__ margins,
                     const float* __restrict__ right_winners,
                     const float* __restrict__ coarse_winners,
                     const float* __restrict__ coarse_margins,
                     const float* __restrict__ coarse_lowest, const float* __restrict__ start,
                     float* __restrict__ proposals, float* __restrict__ difference,
                     float* __restrict__ enlarged_lowest, i64 pixels, int height, int width) {
    const Pixel job(warp_index(), height, ceil_div(width, WARP));
    const i64 first = (i64(job.image) * height + job.y) * width;
    if (first >= pixels) return;
    const Row row{winners + first, right_winners + first, width};
    const int first_x = job.x * WARP, x = first_x + lane_index();
    const bool passed = row.passes(x);
    const u32 bits = __ballot_sync(ALL_LANES, passed);
    const int before = row.nearest<-1>(first_x, bits), after = row.nearest<1>(first_x, bits);
    if (x >= width) return;

    const auto either = [&](int a, int b) { return row.winners[a >= 0 ? a : b >= 0 ? b : x]; };
    const float from_left = either(before, after), from_right = either(after, before);
    const i64 pixel = first + x;
    const i64 quad = (i64(job.image) * (height / 2) + job.y / 2) * (width / 2) + x / 2;
    const float confidence = tanhf(margins[pixel]), trust = passed;
    const float2 coarser = start ? float2{start[pixel], start[pixels + pixel]}
                                 : float2{2 * coarse_winners[quad], tanhf(coarse_margins[quad])};
    const float2 filled{fminf(from_left, from_right),
                        trust * (LEAST_TRUST + (1 - LEAST_TRUST) * confidence)};
    const float2 values[SGM_PROPOSALS] = {
        start ? coarser : filled, {winners[pixel], trust}, {runners_up[pixel], 1 - confidence},
        {from_left, trust},       {from_right, trust},     coarser,
    };
    store_proposals(proposals, pixels, pixel, values);

    const float* right = views + COLOURS * pixels + first;
    difference[pixel] = views[pixel] - right[clamp(row.partner(x), 0, width - 1)];
    enlarged_lowest[pixel] = coarse_lowest[quad];
}

// A thread for each pixel. The winners are `scale` times smaller, and `brighter_by` twice.
KERNEL inherited_maps(const float* __restrict__ start, const float* __restrict__ winners,
                      const float* __restrict__ runners_up, const float* __restrict__ margins,
                      const float* __restrict__ lowest, const float* __restrict__ right_winners,
                      const float* __restrict__ brighter_by, float* __restrict__ proposals,
                      float* __restrict__ maps, float* __restrict__ of_sgm, i64 pixels, int height,
                      int width, int scale) {
    const Pixel p(thread_index(), height, width);
    if (p.index >= pixels) return;
    const i64 line = i64(p.image) * height + p.y, first = line / scale * (width / scale);
    const i64 coarse = first + p.x / scale;
    const Row row{winners + first, right_winners + first, width / scale};
    const float consistent = row.passes(p.x / scale), margin = margins[coarse];
    const float2 values[INHERITED_PROPOSALS] = {
        {start[p.index], start[pixels + p.index]},
        {scale * winners[coarse], consistent},
        {scale * runners_up[coarse], 1 - tanhf(margin)},
    };
    store_proposals(proposals, pixels, p.index, values);

    const auto map = [&](Map plane) -> float& { return maps[plane * pixels + p.index]; };
    map(BRIGHTER_BY) = brighter_by[line / 2 * (width / 2) + p.x / 2];
    map(RIGHT_WINNER) = scale * right_winners[coarse];
    map(LOWEST) = map(COARSE_LOWEST) = of_sgm[p.index] = lowest[coarse];
    of_sgm[pixels + p.index] = margin, of_sgm[2 * pixels + p.index] = consistent;
}
