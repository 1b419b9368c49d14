// Mean absolute difference over a 9 x 9 window, cut to where both images have pixels.
// Images are (B, C, H, W) and the volume is (B, H, W, D). A warp takes one column of a strip of
// rows, lanes over D, so that each window row is summed once and serves nine windows.
// Scalar: float half
#include "common/common.cuh"

FROM_PYTHON(stereo.ops.window_costs, RADIUS, STRIP);

KERNEL ad_cost(const float* __restrict__ own, const float* __restrict__ other,
               Scalar* __restrict__ volume, int batch, int channels, int height, int width,
               int disp_min, int count, int view) {
    const Pixel strip(warp_index(), ceil_div(height, STRIP), width);
    if (strip.image >= batch) return;

    const int x = strip.x, top = strip.y * STRIP;
    for (int cell = lane_index(); cell < count; cell += WARP) {
        const int partner = partner_of(x, disp_min + cell, view);
        const bool in_range = inside(partner, width);
        const int first = -min(RADIUS, min(x, partner));
        const int last = min(RADIUS, width - 1 - max(x, partner));

        float row_sums[STRIP + 2 * RADIUS] = {};
        for (int channel = 0; in_range && channel < channels; ++channel) {
            const i64 plane = (i64(strip.image) * channels + channel) * height * width;
#pragma unroll 1
            for (int dx = first; dx <= last; ++dx) {
#pragma unroll
                for (int row = 0; row < STRIP + 2 * RADIUS; ++row) {
                    const int y = top + row - RADIUS;
                    const i64 start = plane + i64(y) * width + dx;
                    if (inside(y, height))
                        row_sums[row] += fabsf(own[start + x] - other[start + partner]);
                }
            }
        }
#pragma unroll
        for (int row = 0; row < STRIP; ++row) {
            const int y = top + row;
            if (y >= height) break;
            float sum = 0;
#pragma unroll
            for (int i = 0; i <= 2 * RADIUS; ++i) sum += row_sums[row + i];
            const int rows = min(y, RADIUS) + 1 + min(height - 1 - y, RADIUS);
            volume[((i64(strip.image) * height + y) * width + x) * count + cell] =
                in_range ? sum / (rows * (last - first + 1) * channels) : INF;
        }
    }
}
