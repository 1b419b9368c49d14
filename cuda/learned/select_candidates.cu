// Blends each pixel's candidates as the refiner's head asks, and the gradient of that.
// The head is (pixels, slots + TAIL), see candidates.cuh. `output` is (4, pixels), as
// select_candidates in candidates.py gives it.
// A team of lanes shares a pixel, each with OWN slots.
// Scalar: half bfloat16 float
#include "learned/candidates.cuh"

FROM_PYTHON(stereo.models.learned.accelerated.candidates, OWN);

struct Blend {
    i64 pixel;
    int lanes, member;
    bool exists;  // teams past the end redo the last pixel, since all lanes must shuffle
    float keys[OWN][FEATURES_PER_SLOT], weights[OWN], moves[OWN], closeness[OWN];
    float move = 0, support = 0;

    __device__ int slot(int i) const { return member + i * lanes; }

    __device__ float team_sum(float value) const {
        for (int distance = lanes / 2; distance > 0; distance /= 2)
            value += __shfl_xor_sync(ALL_LANES, value, distance);
        return value;
    }

    __device__ float team_max(float value) const {
        for (int distance = lanes / 2; distance > 0; distance /= 2)
            value = fmaxf(value, __shfl_xor_sync(ALL_LANES, value, distance));
        return value;
    }

    __device__ Blend(const Scalar* head, const Scalar* features, const float* offsets,
                     const float* targets, i64 pixels, int slots, float radius) {
        lanes = slots / OWN;
        pixel = i64(blockIdx.x) * (blockDim.x / lanes) + threadIdx.x / lanes;
        member = threadIdx.x % lanes;
        exists = pixel < pixels;
        if (!exists) pixel = pixels - 1;
        head += pixel * (slots + TAIL);
        const int count = slots - 1;

        float by_magnitude[CELLS], by_sign[CELLS], highest = -INF;
        load_cells(head + slots + MAGNITUDE_QUERY).unpack(by_magnitude);
        load_cells(head + slots + SIGNED_QUERY).unpack(by_sign);
#pragma unroll
        for (int i = 0; i < OWN; ++i) {
            load_cells(features + (pixel * slots + slot(i)) * FEATURES_PER_SLOT).unpack(keys[i]);
            const float logit = head[slot(i)] + queried(keys[i], by_magnitude, by_sign);
            weights[i] = slot(i) < count ? logit : -INF;
            highest = fmaxf(highest, weights[i]);
            moves[i] = offsets[pixel * count + min(slot(i), count - 1)];
            closeness[i] = targets ? __expf(-fabsf(moves[i] - targets[pixel])) : 0;
        }
        highest = team_max(highest);

        float mode = -INF, sum = 0;
#pragma unroll
        for (int i = 0; i < OWN; ++i)
            if (weights[i] == highest) mode = moves[i];
        mode = team_max(mode);
#pragma unroll
        for (int i = 0; i < OWN; ++i)
            sum += weights[i] = fabsf(moves[i] - mode) > radius ? 0 : __expf(weights[i] - highest);
        const float scale = 1 / team_sum(sum);
#pragma unroll
        for (int i = 0; i < OWN; ++i) {
            weights[i] *= scale;
            move += weights[i] * moves[i];
            support += weights[i] * closeness[i];
        }
        move = team_sum(move);
        support = team_sum(support);
    }
};

KERNEL select_candidates(const Scalar* __restrict__ head, const Scalar* __restrict__ features,
                         const float* __restrict__ offsets, const float* __restrict__ targets,
                         float* __restrict__ output, i64 pixels, int slots, float radius) {
    const Blend blend(head, features, offsets, targets, pixels, slots, radius);
    if (!blend.exists || blend.member != 0) return;
    const Scalar* tail = head + blend.pixel * (slots + TAIL) + slots;
    output[blend.pixel] = blend.move + RESIDUAL_SCALE * tail[RESIDUAL];
    output[pixels + blend.pixel] = tail[CONFIDENCE];
    output[2 * pixels + blend.pixel] = tail[UNCERTAINTY];
    output[3 * pixels + blend.pixel] = blend.support;
}

KERNEL select_candidates_backward(const Scalar* __restrict__ head,
                                  const Scalar* __restrict__ features,
                                  const float* __restrict__ offsets,
                                  const float* __restrict__ targets,
                                  const float* __restrict__ of_output, Scalar* __restrict__ of_head,
                                  i64 pixels, int slots, float radius) {
    const Blend blend(head, features, offsets, targets, pixels, slots, radius);
    const float of_move = of_output[blend.pixel], of_support = of_output[3 * pixels + blend.pixel];
    Scalar* own = of_head + blend.pixel * (slots + TAIL);

    float by_magnitude[CELLS] = {}, by_sign[CELLS] = {};
#pragma unroll
    for (int i = 0; i < OWN; ++i) {
        const float of_logit =
            blend.weights[i] * (of_move * (blend.moves[i] - blend.move) +
                                of_support * (blend.closeness[i] - blend.support));
        if (blend.exists) own[blend.slot(i)] = of_logit;
#pragma unroll
        for (int j = 0; j < FEATURES_PER_SLOT; ++j) {
            by_magnitude[j] += of_logit * fabsf(blend.keys[i][j]);
            if (j < SIGNED_FEATURES) by_sign[j] += of_logit * blend.keys[i][j];
        }
    }
#pragma unroll
    for (int j = 0; j < FEATURES_PER_SLOT; ++j) {
        by_magnitude[j] = blend.team_sum(by_magnitude[j]);
        if (j < SIGNED_FEATURES) by_sign[j] = blend.team_sum(by_sign[j]);
    }
    if (!blend.exists || blend.member != 0) return;
    by_sign[RESIDUAL - SIGNED_QUERY] = RESIDUAL_SCALE * of_move;
    by_sign[CONFIDENCE - SIGNED_QUERY] = of_output[pixels + blend.pixel];
    by_sign[UNCERTAINTY - SIGNED_QUERY] = of_output[2 * pixels + blend.pixel];
    store_cells(own + slots + MAGNITUDE_QUERY, by_magnitude);
    store_cells(own + slots + SIGNED_QUERY, by_sign);
}
