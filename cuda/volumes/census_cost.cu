// Census cost over a 9 x 9 window.
// Images (B, C, H, W) become signatures (B, C, H, W, 4): three words of three window rows each,
// then a word that marks the window columns outside the image. The volume is (B, H, W, D).
// census_signatures: a thread for each pixel. census_cost: a warp for each pixel, lanes over D.
// Scalar: float half
#include "common/common.cuh"

FROM_PYTHON(stereo.ops.window_costs, RADIUS, SIDE);
constexpr u32 IN_THREE_ROWS = 1 | 1 << SIDE | 1 << 2 * SIDE;

// Positions outside the image must always count as differences. Both windows of a match share their
// rows, so it is enough to give rows outside opposite bits in the two images.
KERNEL census_signatures(const float* __restrict__ images, int* __restrict__ signatures, i64 pixels,
                         int height, int width, bool bit_outside) {
    const Pixel p(thread_index(), height, width);
    if (p.index >= pixels) return;

    const float centre = images[p.index];
    u32 words[3] = {}, columns_outside = 0;
#pragma unroll
    for (int column = 0; column < SIDE; ++column) {
        const int dx = column - RADIUS;
        if (!inside(p.x + dx, width)) {
            columns_outside |= IN_THREE_ROWS << column;
            continue;
        }
#pragma unroll
        for (int row = 0; row < SIDE; ++row) {
            const int dy = row - RADIUS;
            const bool bit = inside(p.y + dy, height)
                                 ? images[p.index + i64(dy) * width + dx] < centre
                                 : bit_outside;
            words[row / 3] |= u32(bit) << (row % 3 * SIDE + column);
        }
    }
    reinterpret_cast<uint4*>(signatures)[p.index] = {words[0], words[1], words[2], columns_outside};
}

__device__ inline int differences(uint4 a, uint4 b) {
    const u32 outside = a.w | b.w;
    return __popc(a.x ^ b.x | outside) + __popc(a.y ^ b.y | outside) + __popc(a.z ^ b.z | outside);
}

KERNEL census_cost(const int* __restrict__ own, const int* __restrict__ other,
                   Scalar* __restrict__ volume, i64 pixels, int channels, int height, int width,
                   int disp_min, int count, int view) {
    const Pixel p(warp_index(), height, width);
    if (p.index >= pixels) return;

    const i64 plane = i64(height) * width;
    const i64 row = i64(p.image) * channels * plane + i64(p.y) * width;
    const uint4* own_pixel = reinterpret_cast<const uint4*>(own) + row + p.x;
    const uint4* other_row = reinterpret_cast<const uint4*>(other) + row;
    const uint4 first_channel = *own_pixel;
    Scalar* costs = volume + p.index * count;
    for (int cell = lane_index(); cell < count; cell += WARP) {
        const int partner = partner_of(p.x, disp_min + cell, view);
        float cost = INF;
        if (inside(partner, width)) {
            int total = differences(first_channel, other_row[partner]);
#pragma unroll 1
            for (int channel = 1; channel < channels; ++channel)
                total +=
                    differences(own_pixel[channel * plane], other_row[channel * plane + partner]);
            cost = channels == 1 ? float(total) : float(total) / channels;
        }
        costs[cell] = cost;
    }
}
