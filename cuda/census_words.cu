// The census method's view of an image pair (B, H, W): a 32-bit word for each pixel, laid out so that
// a step of census_paths needs one load for its pixel and one for every four partners.
#include "common.cuh"

constexpr int RADIUS = 3, SIDE = 2 * RADIUS + 1;
constexpr int ROWS = 4;

// Bits 0 to 23 compare opposite pixels of the 7 x 7 window, and bits 24 to 31 the eight neighbours
// with the centre. `words` is (2, B, H, W). A thread takes four pixels of a column, which share
// most of their windows.
KERNEL census_words(const float* __restrict__ left, const float* __restrict__ right,
                    u32* __restrict__ words, int batch, int height, int width) {
    const Pixel strip(thread_index(), ceil_div(height, ROWS), width);
    if (strip.image >= 2 * batch) return;
    const float* image = (strip.image < batch ? left : right) + i64(strip.image % batch) * height * width;
    const int top = strip.y * ROWS;

    float window[ROWS + SIDE - 1][SIDE];
#pragma unroll
    for (int i = 0; i < ROWS + SIDE - 1; ++i) {
        const float* row = image + i64(clamp(top + i - RADIUS, 0, height - 1)) * width;
#pragma unroll
        for (int j = 0; j < SIDE; ++j) window[i][j] = row[clamp(strip.x + j - RADIUS, 0, width - 1)];
    }

#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
        const auto at = [&](int dx, int dy) { return window[i + RADIUS + dy][RADIUS + dx]; };
        u32 word = 0;
#pragma unroll
        for (int bit = 0; bit < 24; ++bit) {
            const int dx = bit % SIDE - RADIUS, dy = bit / SIDE - RADIUS;
            word |= u32(at(dx, dy) > at(-dx, -dy)) << bit;
        }
#pragma unroll
        for (int bit = 0; bit < 8; ++bit) {
            const int place = bit + (bit >= 4);
            word |= u32(at(place % 3 - 1, place / 3 - 1) > at(0, 0)) << (24 + bit);
        }
        if (top + i < height) words[(i64(strip.image) * height + top + i) * width + strip.x] = word;
    }
}

// Two tables, with a thread for each entry of the longer one.
//
// `guides` (B, H, W, 2) holds the left word, and a byte for each direction: P2 for the step onto the
// pixel. A step from outside the image is free, which makes a path start afresh.
//
// `partners` (B, H, 2 size - 4, length, 4): column x meets its cell c at place W - 1 - x + c of the
// mirrored right row. Entry (i, j) holds the four words from place j size + i on. So with `size`
// cells to a lane, a warp reads consecutive, aligned entries wherever it stands.
KERNEL census_tables(const float* __restrict__ left, const u32* __restrict__ words,
                     u32* __restrict__ guides, u32* __restrict__ partners, int batch, int height,
                     int width, int disp_min, int size, int length, int p1, float p2, float edge) {
    const Pixel entry(thread_index(), height, (2 * size - 4) * length);
    if (entry.image >= batch) return;
    const i64 row = (i64(entry.image) * height + entry.y) * width;

    const u32* right_row = words + i64(batch) * height * width + row;
    const int place = entry.x % length * size + entry.x / length;
    Words<4> four;
#pragma unroll
    for (int i = 0; i < 4; ++i) four[i] = right_row[clamp(width - 1 - place - i - disp_min, 0, width - 1)];
    store_words(partners + 4 * entry.index, four);
    if (entry.x >= width) return;

    const float* here = left + row + entry.x;
    const auto jump = [&](int dx, int dy) -> u32 {
        if (!inside(entry.x - dx, width) || entry.y < dy) return 0;
        const float step = fabsf(*here - here[-dy * width - dx]);
        return max(p1, int(p2 * (edge / (edge + step))));
    };
    const u32 jumps = jump(1, 0) | jump(0, 1) << 8 | jump(1, 1) << 16 | jump(-1, 1) << 24;
    store_words<2>(guides + 2 * (row + entry.x), {words[row + entry.x], jumps});
}
