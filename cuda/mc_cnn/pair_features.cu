// The first layer of a decision head, which is the sum of one term from each view, after a ReLU.
// The terms are halves (rows, W, C). The output (rows, columns, count, C) covers a block of columns
// and disparities. A thread keeps eight channels of one left pixel for CELLS partners.
// A partner outside the image is replaced by the nearest one: its cell is masked later.
#include "common/common.cuh"

FROM_PYTHON(stereo.models.mc_cnn.decision_head, CELLS, PIECE);

KERNEL pair_features(const half* __restrict__ left, const half* __restrict__ right,
                     half* __restrict__ output, int rows, int width, int channels, int first_x,
                     int columns, int disp_min, int count) {
    const int pieces = channels / PIECE, groups = ceil_div(count, CELLS);
    const int thread = thread_index();
    const int channel = thread % pieces * PIECE, first_cell = thread / pieces % groups * CELLS;
    const int pixel = thread / pieces / groups;
    if (pixel >= rows * columns) return;

    const int x = first_x + pixel % columns;
    const i64 row = i64(pixel / columns) * width;
    const auto own = load_words<PIECE / 2>(left + (row + x) * channels + channel);
    Words<PIECE / 2> others[CELLS];
#pragma unroll
    for (int i = 0; i < CELLS; ++i) {
        const int partner = clamp(x - disp_min - first_cell - i, 0, width - 1);
        others[i] = load_words<PIECE / 2>(right + (row + partner) * channels + channel);
    }
#pragma unroll
    for (int i = 0; i < CELLS; ++i) {
        Words<PIECE / 2> sums;
#pragma unroll
        for (int word = 0; word < PIECE / 2; ++word) {
            const float2 a = unpack_halves(own[word]), b = unpack_halves(others[i][word]);
            sums[word] = pack_halves(fmaxf(a.x + b.x, 0), fmaxf(a.y + b.y, 0));
        }
        if (const int cell = first_cell + i; cell < count)
            store_words(output + (i64(pixel) * count + cell) * channels + channel, sums);
    }
}
