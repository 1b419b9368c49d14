// A lane's SIZE consecutive cells of one pixel, in a volume of halves with `pitch` cells to a pixel.
#pragma once

#include "common/common.cuh"

constexpr u32 HALF_INF = 0x7c00;
constexpr int PAIRS = SIZE / 2;
constexpr int PIECE = SIZE == 4 ? 2 : 4;  // pairs in one access; the pitch is a multiple of eight

// Those past the pitch are infinite.
__device__ inline Words<PAIRS> load_own_cells(const half* pixel, int pitch) {
    Words<PAIRS> pairs;
    FOR_CELLS (int first = 0; first < PAIRS; first += PIECE) {
        const int cell = lane_index() * SIZE + 2 * first;
        Words<PIECE> piece;
#pragma unroll
        for (u32& pair : piece.words) pair = HALF_INF << 16 | HALF_INF;
        if (cell < pitch) piece = load_words<PIECE>(pixel + cell);
#pragma unroll
        for (int i = 0; i < PIECE; ++i) pairs[first + i] = piece[i];
    }
    return pairs;
}

__device__ inline void store_own_cells(half* pixel, int pitch, const Words<PAIRS>& pairs) {
    FOR_CELLS (int first = 0; first < PAIRS; first += PIECE) {
        const int cell = lane_index() * SIZE + 2 * first;
        Words<PIECE> piece;
#pragma unroll
        for (int i = 0; i < PIECE; ++i) piece[i] = pairs[first + i];
        if (cell < pitch) store_words(pixel + cell, piece);
    }
}
