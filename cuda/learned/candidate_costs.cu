// 1 - cosine for each candidate of a level with no volume, as a volume would give it.
// `descriptors` is (2, B, H, W, DESCRIPTOR_CHANNELS), and `costs` is (B, H, W, SLOTS).
// A warp takes RUN pixels of a row, and a lane one slot. Most candidates of a pixel point to the
// same few columns, so a warp's loads touch few lines.
#include "learned/candidates.cuh"

FROM_PYTHON(stereo.models.learned.accelerated.candidates, RUN, DESCRIPTOR_CHANNELS);
constexpr int PAIRS = DESCRIPTOR_CHANNELS / 2;
using Descriptor = Words<PAIRS>;

// Two short chains of sums in half precision, whose error stays near the rounding of the result.
__device__ inline float dot(const Descriptor& a, const Descriptor& b) {
    u32 sums[2] = {};
#pragma unroll
    for (int i = 0; i < PAIRS; ++i) sums[i % 2] = fma_halves(a[i], b[i], sums[i % 2]);
    const float2 even = unpack_halves(sums[0]), odd = unpack_halves(sums[1]);
    return even.x + even.y + odd.x + odd.y;
}

KERNEL candidate_costs(const int* __restrict__ candidates, const float* __restrict__ proposals,
                       const half* __restrict__ descriptors, half* __restrict__ costs, int batch,
                       int height, int width) {
    const Pixel run(warp_index(), height, ceil_div(width, RUN));
    if (run.image >= batch) return;
    const i64 pixels = i64(batch) * height * width,
              line = (i64(run.image) * height + run.y) * width;
    const Candidate candidate = Candidate::of(candidates, lane_index());
    const float* origins = proposals + candidate.plane * pixels + line;
    const Descriptor* own = reinterpret_cast<const Descriptor*>(descriptors) + line;
    const Descriptor* other = own + pixels;

#pragma unroll 2
    for (int i = 0; i < RUN; ++i) {
        const int x = min(run.x * RUN + i, width - 1);
        const float proposal = origins[x + candidate.away(run.y, x, height, width)];
        const float partner = x - (proposal + 0.5f * candidate.halves);
        const float within = fminf(fmaxf(partner, 0), width - 1);
        const int column = min(int(within), width - 2);
        const Descriptor left = own[x], first = other[column], second = other[column + 1];
        const float before = dot(left, first), after = dot(left, second);
        const float cost = fminf(1 - before - (within - column) * (after - before), MOST_COST);
        costs[(line + x) * SLOTS + lane_index()] = within == partner ? cost : MOST_COST;
    }
}
