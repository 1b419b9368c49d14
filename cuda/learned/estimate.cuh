// The last step of the refiner and of the upsampler, as to_estimate in candidates.py.
#pragma once

#include "common/common.cuh"

FROM_PYTHON(stereo.models.learned.candidates, MOST_LOG_UNCERTAINTY);

// `estimate` is (3, pixels): the disparity from `low` to `high`, its confidence and its uncertainty.
__device__ inline void store_estimate(float* estimate, i64 pixels, i64 pixel, float disparity,
                                      float logit, float logarithm, float low, float high) {
    estimate[pixel] = fminf(fmaxf(disparity, low), high);
    estimate[pixels + pixel] = 1 / (1 + __expf(-logit));
    estimate[2 * pixels + pixel] = __expf(fminf(logarithm, MOST_LOG_UNCERTAINTY));
}
