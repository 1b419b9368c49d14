// Lists each pixel's candidate disparities and the evidence for each (see candidates.cuh).
// A warp for each quad and a lane for each slot: all lanes then read the same few lines of the
// volumes, and together write one contiguous run of features. `offsets` gets each candidate minus
// the current disparity, in the order of the features.
// Scalar: half bfloat16 float
#include "learned/evidence.cuh"

template <bool HAS_VOLUME>
__device__ inline void describe_quad(const Evidence& evidence, Pixel quad, Candidate candidate,
                                     Scalar* __restrict__ features, float* __restrict__ offsets) {
    const int slot = lane_index();
#pragma unroll
    for (int member = 0; member < QUAD; ++member) {
        const Describer<HAS_VOLUME> pixel(evidence, quad.image, 2 * quad.y + member / 2,
                                          2 * quad.x + member % 2);
        const i64 place = quad.index * QUAD + member;
        float values[FEATURES_PER_SLOT];
        const float offset =
            pixel.describe(slot, pixel.sample(slot, pixel.locate(candidate)), values);
        store_cells(features + (place * SLOTS + slot) * FEATURES_PER_SLOT, values);
        if (slot < CANDIDATES) offsets[place * CANDIDATES + slot] = offset;
    }
}

KERNEL describe_candidates(const int* __restrict__ candidates, const float* __restrict__ proposals,
                           const float* __restrict__ confidences, const float* __restrict__ views,
                           const float* __restrict__ maps, const float* __restrict__ planes,
                           const half* __restrict__ costs, const half* __restrict__ totals,
                           const half* __restrict__ coarse_totals, Scalar* __restrict__ features,
                           float* __restrict__ offsets, i64 pixels, int height, int width,
                           int disp_min, int count, int coarse_min, int coarse_count,
                           int coarse_shift) {
    const Pixel quad(warp_index(), height / 2, width / 2);
    if (quad.index * QUAD >= pixels) return;
    const Evidence evidence{proposals, confidences,   views,        maps,        planes, costs,
                            totals,    coarse_totals, u32(pixels),  height,      width,  disp_min,
                            count,     coarse_min,    coarse_count, coarse_shift};
    const Candidate candidate = Candidate::of(candidates, lane_index());
    if (totals)
        describe_quad<true>(evidence, quad, candidate, features, offsets);
    else
        describe_quad<false>(evidence, quad, candidate, features, offsets);
}
