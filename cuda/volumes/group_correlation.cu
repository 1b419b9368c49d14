// The mean product of each group of channels at each disparity, and its gradients.
// Features are (N, C, H, W) and the volume is (N, D, H, W), where N counts the groups of all images
// and C the channels of one. A thread keeps a tile of sums for one run of pixels in registers, so
// that each value it loads serves several products.
// Scalar: float half bfloat16
#include "common/runs.cuh"

FROM_PYTHON(stereo.ops.feature_volumes, SPAN, CHANNELS);

// The tile is SPAN disparities.
KERNEL group_correlation(const Scalar* __restrict__ left, const Scalar* __restrict__ right,
                         Scalar* __restrict__ volume, int groups, int channels, int height,
                         int width, int disp_min, int count, int tiles) {
    const Pixel p(thread_index(), height, width / RUN);
    const int group = p.image / tiles, x = p.x * RUN;
    if (group >= groups) return;
    const int disparity = run_start(disp_min) + p.image % tiles * SPAN;
    const i64 plane = i64(height) * width, row = i64(p.y) * width;

    float sums[SPAN][RUN] = {};
#pragma unroll 1
    for (int channel = 0; channel < channels; ++channel) {
        const i64 start = (i64(group) * channels + channel) * plane + row;
        Runs<1> own;
        Runs<SPAN / RUN + 1> partners;
        own.load(left + start, x, width);
        partners.load(right + start, x - disparity - SPAN, width);
#pragma unroll
        for (int d = 0; d < SPAN; ++d)
#pragma unroll
            for (int i = 0; i < RUN; ++i) sums[d][i] += own[i] * partners[SPAN + i - d];
    }

#pragma unroll
    for (int d = 0; d < SPAN; ++d)
        if (const int cell = disparity + d - disp_min; inside(cell, count))
            store_run(volume + (i64(group) * count + cell) * plane + row + x, sums[d],
                      1.f / channels);
}

// Adds to a run of one image's gradient, from the rows of the volume's and of the opposite image.
template <bool IS_LEFT>
__device__ void gather(float (&sums)[CHANNELS][RUN], const Scalar* gradient, const Scalar* opposite,
                       int channels, i64 plane, int x, int width, int disp_min, int count) {
#pragma unroll 1
    for (int disparity = run_start(disp_min); disparity < disp_min + count; disparity += RUN) {
        // The volume is indexed by left pixels, so a right pixel's cells lie on a diagonal.
        Runs<IS_LEFT ? 1 : 2> weights[RUN];
#pragma unroll
        for (int d = 0; d < RUN; ++d) {
            const int cell = disparity + d - disp_min;
            weights[d].load(gradient + cell * plane, IS_LEFT ? x : x + disparity,
                            inside(cell, count) ? width : 0);
        }
#pragma unroll
        for (int channel = 0; channel < CHANNELS; ++channel) {
            Runs<2> partners;
            partners.load(opposite + channel * plane, IS_LEFT ? x - disparity - RUN : x + disparity,
                          channel < channels ? width : 0);
#pragma unroll
            for (int d = 0; d < RUN; ++d)
#pragma unroll
                for (int i = 0; i < RUN; ++i)
                    sums[channel][i] += IS_LEFT ? weights[d][i] * partners[RUN + i - d]
                                                : weights[d][i + d] * partners[i + d];
        }
    }
}

// The tile is CHANNELS channels of one image. All tiles of a group run at about the same time, and
// find the volume's gradient in the cache. They gather, so results repeat exactly.
KERNEL group_correlation_backward(const Scalar* __restrict__ gradient,
                                  const Scalar* __restrict__ left, const Scalar* __restrict__ right,
                                  Scalar* __restrict__ of_left, Scalar* __restrict__ of_right,
                                  int groups, int channels, int height, int width, int disp_min,
                                  int count, int tiles) {
    const Pixel p(thread_index(), height, width / RUN);
    const int group = p.image / 2 / tiles, first = p.image / 2 % tiles * CHANNELS, x = p.x * RUN;
    if (group >= groups) return;
    const bool is_left = p.image % 2 == 0;
    const i64 plane = i64(height) * width, row = i64(p.y) * width;
    const i64 start = (i64(group) * channels + first) * plane + row;
    const int remaining = channels - first;
    gradient += i64(group) * count * plane + row;

    float sums[CHANNELS][RUN] = {};
    if (is_left)
        gather<true>(sums, gradient, right + start, remaining, plane, x, width, disp_min, count);
    else
        gather<false>(sums, gradient, left + start, remaining, plane, x, width, disp_min, count);

    Scalar* output = (is_left ? of_left : of_right) + start + x;
#pragma unroll
    for (int channel = 0; channel < CHANNELS; ++channel)
        if (channel < remaining) store_run(output + channel * plane, sums[channel], 1.f / channels);
}
