// The pixels of one map (H, W) that a cloud keeps. A thread judges one pixel, and stops looking as
// soon as the answer is known, which for most pixels is after a few reads.
#include "common/common.cuh"

FROM_PYTHON(stereo.geometry.calibration, BLANK_SIDE, LARGEST_STEP, SMALLEST_PATCH);

__device__ inline bool is_blank(const float* plane, Pixel at, int height, int width) {
    constexpr int REACH = BLANK_SIDE / 2;
    for (int y = max(at.y - REACH, 0); y <= min(at.y + REACH, height - 1); ++y)
        for (int x = max(at.x - REACH, 0); x <= min(at.x + REACH, width - 1); ++x)
            if (plane[i64(y) * width + x] != plane[at.index]) return false;
    return true;
}

// Trusted, not on a jump in depth, and not in a blank window of the image (C, H, W).
KERNEL smooth_pixels(const float* __restrict__ disparity, const u8* __restrict__ trusted,
                     const float* __restrict__ image, u8* __restrict__ smooth, int channels,
                     int height, int width) {
    const i64 pixels = i64(height) * width;
    if (thread_index() >= pixels) return;
    const Pixel at(thread_index(), height, width);

    float highest = -INF, lowest = INF;  // fmaxf and fminf pass over NaN.
    for (int y = max(at.y - 1, 0); y <= min(at.y + 1, height - 1); ++y)
        for (int x = max(at.x - 1, 0); x <= min(at.x + 1, width - 1); ++x) {
            highest = fmaxf(highest, disparity[i64(y) * width + x]);
            lowest = fminf(lowest, disparity[i64(y) * width + x]);
        }
    bool blank = true;
    for (int channel = 0; channel < channels && blank; ++channel)
        blank = is_blank(image + channel * pixels, at, height, width);
    smooth[at.index] = trusted[at.index] && !isnan(disparity[at.index]) && !blank &&
                       highest <= lowest + LARGEST_STEP;
}

// Patches need only be told from specks, so a flood fill that ends at SMALLEST_PATCH pixels stands
// in for labelling whole components.
KERNEL drop_specks(const u8* __restrict__ smooth, u8* __restrict__ kept, int height, int width) {
    if (thread_index() >= i64(height) * width) return;
    const Pixel at(thread_index(), height, width);
    const auto is_smooth = [&](int dx, int dy) {
        return inside(at.x + dx, width) && inside(at.y + dy, height) &&
               smooth[at.index + i64(dy) * width + dx];
    };

    // The pixel's run along its row starts the fill, and is most often enough.
    char2 found[SMALLEST_PATCH];
    int count = 0;
    for (int dx = 0; count < SMALLEST_PATCH && is_smooth(dx, 0); ++dx)
        found[count++] = make_char2(dx, 0);
    for (int dx = -1; count && count < SMALLEST_PATCH && is_smooth(dx, 0); --dx)
        found[count++] = make_char2(dx, 0);

    for (int next = 0; next < count && count < SMALLEST_PATCH; ++next)
        for (int side = 0; side < 4 && count < SMALLEST_PATCH; ++side) {
            const int dx = found[next].x + heading_of(side).x;
            const int dy = found[next].y + heading_of(side).y;
            bool is_new = is_smooth(dx, dy);
            for (int i = 0; i < count && is_new; ++i) is_new = found[i].x != dx || found[i].y != dy;
            if (is_new) found[count++] = make_char2(dx, dy);
        }
    kept[at.index] = count == SMALLEST_PATCH;
}
