// The census method's view of an image pair (B, H, W): a 32-bit word for each pixel, and the tables
// from which census_strips.cuh reads them with few, aligned loads.
// census_transform: a block for a tile of 32 x 32 pixels, and a thread for four of a column.
// census_tables: a thread for each entry.
#include "common/common.cuh"

FROM_PYTHON(stereo.ops.census.census_transform, RADIUS, SIDE, ROWS, WARPS);

// Bits 0 to 23 compare opposite pixels of the 7 x 7 window, and bits 24 to 31 the eight neighbours
// with the centre. `words` is (2, B, H, W). A thread's pixels share most of their windows.
KERNEL __launch_bounds__(WARPS* WARP)
census_transform(const float* __restrict__ left, const float* __restrict__ right,
                 u32* __restrict__ words, int batch, int height, int width) {
    constexpr int TALL = WARPS * ROWS + 2 * RADIUS, WIDE = WARP + 2 * RADIUS;
    __shared__ float framed[TALL][WIDE];
    const Pixel tile(blockIdx.x, ceil_div(height, WARPS * ROWS), ceil_div(width, WARP));
    const float* image =
        (tile.image < batch ? left : right) + i64(tile.image % batch) * height * width;
#pragma unroll
    for (int first = 0; first < TALL * WIDE; first += WARPS * WARP) {
        const u32 i = first + threadIdx.y * WARP + threadIdx.x;
        const int y = clamp(tile.y * WARPS * ROWS + i / WIDE - RADIUS, 0, height - 1);
        const int x = clamp(tile.x * WARP + i % WIDE - RADIUS, 0, width - 1);
        // Adding 0 turns -0 into 0, so that the sign of a difference is that of a comparison.
        if (i < TALL * WIDE) framed[i / WIDE][i % WIDE] = image[i64(y) * width + x] + 0.f;
    }
    __syncthreads();

    const int top = (tile.y * WARPS + threadIdx.y) * ROWS, x = tile.x * WARP + threadIdx.x;
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
        const auto at = [&](int dx, int dy) {
            return framed[threadIdx.y * ROWS + i + RADIUS + dy][threadIdx.x + RADIUS + dx];
        };
        u32 word = 0;
        const auto shift_in = [&](float brighter, float other) {
            word = __funnelshift_l(__float_as_uint(other - brighter), word, 1);
        };
#pragma unroll
        for (int bit = 7; bit >= 0; --bit) {
            const int place = bit + (bit >= 4);
            shift_in(at(place % 3 - 1, place / 3 - 1), at(0, 0));
        }
#pragma unroll
        for (int bit = 23; bit >= 0; --bit) {
            const int dx = bit % SIDE - RADIUS, dy = bit / SIDE - RADIUS;
            shift_in(at(dx, dy), at(-dx, -dy));
        }
        if (top + i < height && x < width)
            words[(i64(tile.image) * height + top + i) * width + x] = word;
    }
}

// Strip s of a row is its pixels 4 s to 4 s + 3. Diagonals cross strips at every offset, so for
// them the tables have three more copies of the image, each with its strips one pixel further left.
// `tables` is (2 + paths / 4, B, copies H, length, 4), with strip s at entry strips - 1 - s of a row.
//   The first has the right words. Pixel k of strip s meets its cell c at 3 - k + c words from there.
//   The second has the left words.
//   The others have a word for each path, with a byte for each pixel: P2 for the path's step onto it.
//      A step from outside the image is free, which makes the path start afresh.
KERNEL census_tables(const float* __restrict__ left, const u32* __restrict__ words,
                     u32* __restrict__ tables, int batch, int height, int width, int copies,
                     int strips, int length, int paths, int disp_min, int p1, float p2,
                     float edge) {
    const Pixel entry(thread_index(), copies * height, length);
    if (entry.image >= batch) return;
    const int copy = entry.y / height, y = entry.y % height;
    const i64 row = (i64(entry.image) * height + y) * width;
    const auto column = [&](int x) { return clamp(x, 0, width - 1); };

    const u32* right_row = words + i64(batch) * height * width + row;
    const i64 table = 4 * i64(batch) * copies * height * length;
    tables += 4 * entry.index;
    Words<4> four;
#pragma unroll
    for (int i = 0; i < 4; ++i)
        four[i] = right_row[column(4 * (strips - entry.x) - 1 - i - copy - disp_min)];
    store_words(tables, four);
    if (entry.x >= strips) return;

    const int first_x = 4 * (strips - 1 - entry.x) - copy;
#pragma unroll
    for (int k = 0; k < 4; ++k) four[k] = words[row + column(first_x + k)];
    store_words(tables += table, four);

    for (int first_path = 0; first_path < paths; first_path += 4) {
        float steps[16];  // Loaded first, since each division has a branch that no load would pass.
#pragma unroll
        for (int i = 0; i < 16; ++i) {
            const auto [dx, dy] = heading_of(first_path + i / 4);
            const int x = first_x + i % 4;
            const bool follows =
                inside(x, width) && inside(x - dx, width) && inside(y - dy, height);
            steps[i] = follows ? fabsf(left[row + x] - left[row + x - dy * width - dx]) : -1;
        }
        four = {};
#pragma unroll
        for (int i = 0; i < 16; ++i)
            if (steps[i] >= 0)
                four[i / 4] |= max(p1, int(p2 * (edge / (edge + steps[i])))) << i % 4 * 8;
        store_words(tables += table, four);
    }
}
