// The upsampler's features (B, H, W, UPSAMPLER_INPUTS) and doubled disparities (NEIGHBOURS, B, H,
// W), as features.py gives them. `views` has twice the size of the other maps, which are (B, H, W).
// Four lanes for each coarse pixel: each describes one of its fine pixels, and they share the rest.
// A warp gathers its features in shared memory, to write them in whole lines.
// Scalar: half bfloat16 float
#include "learned/features.cuh"

FROM_PYTHON(stereo.models.learned.features, NEIGHBOURS, GREY_UPSAMPLER_INPUTS, UPSAMPLER_INPUTS,
            OFFSET_GAIN, PHOTO_GAIN, STEP_GAIN);
FROM_PYTHON(stereo.models.learned.accelerated.maps, THREADS);
constexpr int PLANES = 7;  // for each fine pixel, before the coarse one's features
constexpr int OF_NEIGHBOURS = 4 * PLANES, PITCH = UPSAMPLER_INPUTS;
static_assert(OF_NEIGHBOURS + 2 * NEIGHBOURS + 2 == GREY_UPSAMPLER_INPUTS);
constexpr int SPARE = 16 / sizeof(Scalar);  // so that rows start in different banks
constexpr int CENTRE = NEIGHBOURS / 2;

// At the centre of a fine pixel, from the 3 x 3 coarse ones.
__device__ inline float bilinear(const float (&values)[NEIGHBOURS], bool is_lower, bool is_right) {
    const auto along = [&](int row) {
        return 0.75f * values[3 * row + 1] +
               0.25f * (is_right ? values[3 * row + 2] : values[3 * row]);
    };
    return 0.75f * along(1) + 0.25f * (is_lower ? along(2) : along(0));
}

KERNEL __launch_bounds__(THREADS)
upsampler_inputs(const float* __restrict__ views, const float* __restrict__ disparity,
                 const float* __restrict__ confidence, const float* __restrict__ brighter_by,
                 Scalar* __restrict__ features, float* __restrict__ neighbours, int batch,
                 int height, int width) {
    const i64 pixels = i64(batch) * height * width;
    const Pixel pixel(min(thread_index() / 4, pixels - 1), height, width);
    __shared__ __align__(16) Scalar gathered[THREADS / 4][PITCH + SPARE];
    const int member = threadIdx.x % 4, fine_width = 2 * width;
    const float* left = views + 4 * i64(pixel.image) * height * width;

    float around[NEIGHBOURS], shades[NEIGHBOURS], lowest = INF, highest = -INF;
#pragma unroll
    for (int i = 0; i < NEIGHBOURS; ++i) {
        const int y = clamp(pixel.y + i / 3 - 1, 0, height - 1);
        const int x = clamp(pixel.x + i % 3 - 1, 0, width - 1);
        around[i] = 2 * disparity[(i64(pixel.image) * height + y) * width + x];
        lowest = fminf(lowest, around[i]), highest = fmaxf(highest, around[i]);
        shades[i] = quad_mean(left, y, x, width);
    }

    const bool is_lower = member / 2, is_right = member % 2;
    const int x = 2 * pixel.x + is_right;
    const float* own = left + i64(2 * pixel.y + is_lower) * fine_width;
    const float* other = own + COLOURS * 4 * pixels;
    const float intensity = own[x], compensated = intensity - brighter_by[pixel.index];
    const float tried[] = {bilinear(around, is_lower, is_right), lowest, highest};

    Scalar* output = gathered[threadIdx.x / 4];
    Scalar* planes = output + member * PLANES;
#pragma unroll
    for (int i = 0; i < 3; ++i) {
        const float partner = fminf(fmaxf(x - tried[i], 0), fine_width - 1);
        const int column = min(int(partner), fine_width - 2);
        const float before = other[column], rise = other[column + 1] - before;
        const float error = squash(compensated - before - (partner - column) * rise, PHOTO_GAIN);
        planes[i] = error;
        if (i > 0) continue;
        const float slope = squash(rise, STEP_GAIN);
        planes[3] = slope, planes[4] = slope * error;
    }
    planes[5] = squash(intensity - shades[CENTRE], PHOTO_GAIN);
    planes[6] = squash(intensity - bilinear(shades, is_lower, is_right), PHOTO_GAIN);

#pragma unroll
    for (int i = 0; i < NEIGHBOURS; ++i) {
        if (i % 4 != member) continue;
        output[OF_NEIGHBOURS + i] = squash(around[i] - around[CENTRE], OFFSET_GAIN);
        output[OF_NEIGHBOURS + NEIGHBOURS + i] = squash(shades[i] - shades[CENTRE], STEP_GAIN);
        neighbours[i * pixels + pixel.index] = around[i];
    }
    if (member == 1) output[GREY_UPSAMPLER_INPUTS - 2] = confidence[pixel.index];
    if (member == 2) output[GREY_UPSAMPLER_INPUTS - 1] = shades[CENTRE] / 2;

    const float colour[] = {intensity, own[4 * pixels + x], own[8 * pixels + x]};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        const int row = clamp(pixel.y + is_lower + i / 2 - 1, 0, height - 1);
        const int column = clamp(pixel.x + is_right + i % 2 - 1, 0, width - 1);
        const float coarse[] = {quad_mean(left, row, column, width),
                                quad_mean(left + 4 * pixels, row, column, width),
                                quad_mean(left + 8 * pixels, row, column, width)};
        output[GREY_UPSAMPLER_INPUTS + 4 * member + i] =
            squash(colour_distance(colour, coarse), STEP_GAIN);
    }

    __syncwarp();
    constexpr int AT_ONCE = 16 / sizeof(Scalar);
    const int first = threadIdx.x / WARP * (WARP / 4);
    const i64 start = (i64(blockIdx.x) * (THREADS / 4) + first) * PITCH;
    for (int i = lane_index() * AT_ONCE; i < WARP / 4 * PITCH; i += WARP * AT_ONCE)
        if (start + i < pixels * PITCH)
            store_words(features + start + i,
                        load_words<4>(&gathered[first + i / PITCH][i % PITCH]));
}
