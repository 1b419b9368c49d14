// Moves each whole disparity to the vertex of the parabola through its three nearest costs.
// The volume is (B, H, W, D) and the maps are (B, H, W). A thread for each pixel.
// Scalar: float half
#include "common/common.cuh"

FROM_PYTHON(stereo.ops.winners, MIN_CURVATURE);

KERNEL subpixel(const float* __restrict__ disparity, const Scalar* __restrict__ volume,
                float* __restrict__ output, i64 pixels, int disp_min, int count) {
    const i64 pixel = thread_index();
    if (pixel >= pixels) return;

    float value = disparity[pixel];
    const float cell = rintf(value) - disp_min;
    if (cell >= 1 && cell <= count - 2) {
        const Scalar* costs = volume + pixel * count + int(cell);
        const float lower = costs[-1], centre = costs[0], higher = costs[1];
        const float curvature = 2 * (higher + lower - 2 * centre);
        // A cell out of range makes the curvature infinite or NaN.
        if (curvature > MIN_CURVATURE && curvature < INF)
            value = rintf(value) - fminf(fmaxf((higher - lower) / curvature, -1), 1);
    }
    output[pixel] = value;
}
