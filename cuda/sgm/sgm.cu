// Semi-global matching with MC-CNN's penalties, which fall where either image has an edge.
// Volumes are (B, H, W, D). One launch takes all rows and one all columns, a block for each line
// (see sgm_path.cuh). Before that, sgm_edges sums up each image in a table (B, H + 1, W + 2 MARGIN)
// so that a thread learns about the partners of its eight cells from one load.
// Scalar: float half
#include "sgm/sgm_path.cuh"

constexpr int MARGIN = CELLS;
FROM_PYTHON(stereo.ops.sgm, STEP_OUTSIDE);

// Bit i of an entry says that the intensity step onto the pixel i disparities further on is under
// the threshold, and bit 8 + i that it is over it. Steps come from the left, or from above if
// `vertical`. A thread for each entry.
KERNEL sgm_edges(const float* __restrict__ image, i16* __restrict__ table, int batch, int height,
                 int width, int view, bool vertical, float threshold) {
    const Pixel entry(thread_index(), height + 1, width + 2 * MARGIN);
    if (entry.image >= batch) return;

    const int dx = !vertical, dy = vertical;
    const float* row = image + (i64(entry.image) * height + entry.y) * width;
    int bits = 0;
#pragma unroll
    for (int i = 0; i < CELLS; ++i) {
        const int x = partner_of(entry.x - MARGIN, i, view);
        const bool known = x >= dx && x < width && entry.y >= dy && entry.y < height;
        const float step = known ? fabsf(row[x] - row[x - dx - dy * width]) : STEP_OUTSIDE;
        bits |= (step < threshold) << i | (step > threshold) << (CELLS + i);
    }
    table[entry.index] = bits;
}

struct Line {
    struct Guide {
        int own, other;
    };

    const i16 *own_table, *other_table;  // at the line's first row and column 0
    i64 first_pixel;
    int length, width, column, partner_shift;
    bool vertical;
    Penalties flat, one_edge, two_edges;

    __device__ u32 pixel(int position) const { return position * (vertical ? width : 1); }

    __device__ Guide guide(int position) const {
        // Going backwards, the step onto a pixel is the one recorded at its successor.
        const int at = position + threadIdx.y;
        const int row = vertical ? at * (width + 2 * MARGIN) : 0;
        const int x = vertical ? column : at;
        return {own_table[row + x],
                other_table[row + clamp(x + partner_shift, -MARGIN, width + MARGIN - 1)]};
    }

    __device__ auto penalties(Guide guide) const {
        // Given this pixel's step, a partner either agrees with it or makes it the mixed case.
        const bool is_flat = guide.own & 1, is_edge = guide.own >> CELLS & 1;
        const int agrees = is_flat ? guide.other : is_edge ? guide.other >> CELLS : 0;
        const auto pick = [](bool first, Penalties a, Penalties b) {
            return Penalties{first ? a.from_below : b.from_below,
                             first ? a.from_above : b.from_above, first ? a.jump : b.jump};
        };
        const Penalties agreed = pick(is_flat, flat, two_edges), mixed = one_edge;
        return [=](int cell) { return pick(agrees >> cell & 1, agreed, mixed); };
    }
};

template <bool WIDE>
__device__ void sgm_line(const Scalar* volume, const i16* own_table, const i16* other_table,
                         Scalar* total, int height, int width, int disp_min, int count, int view,
                         bool vertical, float p1, float p2, float q1, float q2, float alpha) {
    const int lines = vertical ? width : height;
    const int image = blockIdx.x / lines, index = blockIdx.x % lines;
    const int y = vertical ? 0 : index, x = vertical ? index : 0;
    const i64 table_row = (i64(image) * (height + 1) + y) * (width + 2 * MARGIN) + MARGIN;

    // Only a disparity that grows down the image, as on a floor, is discounted.
    const float from_below = vertical && threadIdx.y == 0 ? p1 / alpha : p1;
    const float from_above = vertical && threadIdx.y == 1 ? p1 / alpha : p1;
    const auto divided = [&](float q) { return Penalties{from_below / q, from_above / q, p2 / q}; };

    const Line line{own_table + table_row,
                    other_table + table_row,
                    (i64(image) * height + y) * width + x,
                    vertical ? height : width,
                    width,
                    x,
                    partner_of(0, disp_min + threadIdx.x * CELLS, view),
                    vertical,
                    divided(1),
                    divided(q1),
                    divided(q1 * q2)};
    walk_line<WIDE>(line, volume, total, count, vertical);
}

// Up to 256 disparities. The launch for rows writes `total`, and the one for columns adds to it.
KERNEL __launch_bounds__(2 * WARP, MIN_NARROW_BLOCKS<Scalar>)
sgm(const Scalar* volume, const i16* own_table, const i16* other_table, Scalar* total, int height,
    int width, int disp_min, int count, int view, bool vertical, float p1, float p2, float q1,
    float q2, float alpha) {
    sgm_line<false>(volume, own_table, other_table, total, height, width, disp_min, count, view,
                    vertical, p1, p2, q1, q2, alpha);
}

KERNEL __launch_bounds__(2 * MAX_WARPS * WARP)
sgm_wide(const Scalar* volume, const i16* own_table, const i16* other_table, Scalar* total,
         int height, int width, int disp_min, int count, int view, bool vertical, float p1,
         float p2, float q1, float q2, float alpha) {
    sgm_line<true>(volume, own_table, other_table, total, height, width, disp_min, count, view,
                   vertical, p1, p2, q1, q2, alpha);
}
