// Lists each pixel's candidate disparities and the evidence for each (see candidates.cuh).
// `offsets` gets each candidate minus the current disparity, in the order of the features. They are
// written with a thread for each slot, and so in one contiguous run.
// Scalar: half bfloat16 float
#include "learned/evidence.cuh"

KERNEL __launch_bounds__(QUAD* WARP, 4)
describe_candidates(const int* __restrict__ candidates, const float* __restrict__ proposals,
                    const float* __restrict__ confidences, const float* __restrict__ views,
                    const float* __restrict__ maps, const float* __restrict__ planes,
                    const half* __restrict__ costs, const half* __restrict__ totals,
                    const half* __restrict__ coarse_totals, i64 pixels, int height, int width,
                    int disp_min, int count, int coarse_min, int coarse_count, int coarse_shift,
                    int slots, Scalar* __restrict__ features, float* __restrict__ offsets) {
    extern __shared__ __align__(16) half described[];
    const Evidence evidence{candidates, proposals,     confidences,  views,  maps,  planes,   costs,
                            totals,     coarse_totals, u32(pixels),  height, width, disp_min, count,
                            coarse_min, coarse_count,  coarse_shift, slots};
    const Block block(height, width);
    describe_block(evidence, block, described);

    const int thread = threadIdx.y * WARP + threadIdx.x, slot = thread % slots;
    const Candidate candidate = Candidate::of(candidates, slot, slots);
    for (int i = thread / slots; i < BLOCK_QUADS * QUAD; i += QUAD * WARP / slots) {
        const Place own(block, i / QUAD, i % QUAD);
        if (!own.exists) return;
        const i64 place = own.quad * QUAD + i % QUAD;
        float values[FEATURES_PER_SLOT];
        load_cells(described + shared_place(slot, i / QUAD, i % QUAD)).unpack(values);
        store_cells(features + (place * slots + slot) * FEATURES_PER_SLOT, values);
        if (slot < slots - 1)
            offsets[place * (slots - 1) + slot] =
                candidate.disparity(proposals, pixels, own.pixel, own.y, own.x, height, width) -
                proposals[own.pixel];
    }
}
