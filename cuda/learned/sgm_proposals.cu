// The refiner's proposals and maps from SGM's winners, as sgm_proposals.py lists them. Maps are
// (B, H, W), and those of the half size (B, H / 2, W / 2). A warp takes 32 pixels of a row.
#include "common/common.cuh"

FROM_PYTHON(stereo.ops.learned.describe_candidates, Map, PROPOSALS);
FROM_PYTHON(stereo.ops.learned.sgm_proposals, AGREEMENT, LEAST_TRUST);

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

// Without a `start`, the winner of the half size stands in for it.
KERNEL sgm_proposals(const float* __restrict__ images, const float* __restrict__ winners,
                     const float* __restrict__ runners_up, const float* __restrict__ margins,
                     const float* __restrict__ lowest, const float* __restrict__ right_winners,
                     const float* __restrict__ wide_winners, const float* __restrict__ wide_margins,
                     const float* __restrict__ wide_lowest, const float* __restrict__ start,
                     const float* __restrict__ start_confidence, float* __restrict__ proposals,
                     float* __restrict__ maps, i64 pixels, int height, int width) {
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
    const float2 coarser = start ? float2{start[pixel], start_confidence[pixel]}
                                 : float2{2 * wide_winners[quad], tanhf(wide_margins[quad])};
    const float2 filled{fminf(from_left, from_right),
                        trust * (LEAST_TRUST + (1 - LEAST_TRUST) * confidence)};
    const float2 planes[] = {
        start ? coarser : filled, {winners[pixel], trust}, {runners_up[pixel], 1 - confidence},
        {from_left, trust},       {from_right, trust},     coarser,
    };
#pragma unroll
    for (int i = 0; i < sizeof(planes) / sizeof(float2); ++i) {
        proposals[i * pixels + pixel] = planes[i].x;
        proposals[(PROPOSALS + i) * pixels + pixel] = planes[i].y;
    }

    const float* right = images + pixels + first;
    const auto map = [&](Map plane) -> float& { return maps[plane * pixels + pixel]; };
    map(LEFT) = images[pixel], map(RIGHT) = right[x];
    map(LEVELLED_LEFT) = images[pixel] - right[clamp(row.partner(x), 0, width - 1)];
    map(RIGHT_WINNER) = right_winners[pixel];
    map(LOWEST) = lowest[pixel], map(WIDE_LOWEST) = wide_lowest[quad];
}
