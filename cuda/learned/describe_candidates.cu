// Lists each pixel's candidate disparities and the evidence for each (see candidates.cuh).
// A warp for each quad and a lane for each slot: all lanes then read the same few lines of the
// volumes, and together write one contiguous run of features. `offsets` gets each candidate less
// the current disparity, in the order of the features.
// Scalar: half bfloat16 float
#include "learned/evidence.cuh"

KERNEL describe_candidates(const int* __restrict__ candidates, const float* __restrict__ proposals,
                           const float* __restrict__ confidences, const float* __restrict__ maps,
                           const float* __restrict__ context, const half* __restrict__ correlations,
                           const half* __restrict__ totals, const half* __restrict__ wide_totals,
                           Scalar* __restrict__ features, float* __restrict__ offsets, i64 pixels,
                           int height, int width, int disp_min, int count, int wide_min,
                           int wide_count) {
    const Pixel quad(warp_index(), height / 2, width / 2);
    if (quad.index * QUAD >= pixels) return;
    const Evidence evidence{proposals, confidences, maps,        context,   correlations,
                            totals,    wide_totals, u32(pixels), height,    width,
                            disp_min,  count,       wide_min,    wide_count};
    const int slot = lane_index();
    const Candidate candidate = Candidate::of(candidates, slot);

#pragma unroll
    for (int member = 0; member < QUAD; ++member) {
        const Describer pixel(evidence, quad.image, 2 * quad.y + member / 2,
                              2 * quad.x + member % 2);
        const i64 place = (quad.index * QUAD + member) * SLOTS + slot;
        float values[FEATURES_PER_SLOT];
        offsets[place] = pixel.describe(slot, pixel.sample(pixel.locate(candidate)), values);
        store_cells(features + place * FEATURES_PER_SLOT, values);
    }
}
