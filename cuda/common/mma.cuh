// Layers of a network on tensor cores, for 16 pixels at a time, with no staging of the pixels.
//
// With g = lane / 4 and t = lane % 4, a lane holds a quarter of the channels of pixels g and g + 8.
// A sum over channels does not care in which order it meets them. So a lane takes the channels that
// it can load in the widest pieces, and the weights are stored in the order that goes with it (see
// mma.py). Outputs are dealt out in the same way, so one layer feeds the next from registers.
#pragma once

#include "common/common.cuh"

FROM_PYTHON(stereo.ops.common.mma, TILE_PIXELS);
FROM_PYTHON(stereo.ops.normalize, EPSILON);

__device__ inline int tile_pixel(int side) { return lane_index() / 4 + 8 * side; }
__device__ inline int quarter_index() { return lane_index() % 4; }

__device__ inline float sum_of_quarters(float value) {
    value += __shfl_xor_sync(ALL_LANES, value, 1);
    return value + __shfl_xor_sync(ALL_LANES, value, 2);
}

__device__ inline float max_of_quarters(float value) {
    value = fmaxf(value, __shfl_xor_sync(ALL_LANES, value, 1));
    return fmaxf(value, __shfl_xor_sync(ALL_LANES, value, 2));
}

// A load leaves words in other registers than a product wants them in, and the compiler would move
// them again for every product. Multiplying by a 1 that it cannot foresee moves them just once.
template <int N> __device__ inline Words<N> settled(Words<N> words) {
#pragma unroll
    for (u32& word : words.words) word *= gridDim.z;
    return words;
}

// A lane's quarter of one pixel's channels, in pieces of WIDTH pairs of halves.
template <int CHANNELS> struct Quarter {
    static constexpr int WIDTH = CHANNELS % 32 == 0 ? 4 : CHANNELS % 16 == 0 ? 2 : 1;
    static constexpr int PIECES = CHANNELS / (8 * WIDTH);
    using Piece = Words<WIDTH>;

    __device__ static int start(int piece) { return (4 * piece + quarter_index()) * 2 * WIDTH; }
    __device__ static Piece load(const half* pixel, int piece) {
        return load_words<WIDTH>(pixel + start(piece));
    }
};

// The outputs of a layer for a tile. `side` is 0 for pixel g and 1 for pixel g + 8.
template <int CHANNELS> struct TileSums {
    using Layout = Quarter<CHANNELS>;
    static constexpr int COUNT = CHANNELS / 4;

    float sums[CHANNELS / 8][4] = {};

    __device__ float& at(int side, int i) { return sums[i / 2][2 * side + i % 2]; }

    __device__ void add(int side, const half* pixel) {
#pragma unroll
        for (int piece = 0; piece < Layout::PIECES; ++piece) {
            const auto words = Layout::load(pixel, piece);
#pragma unroll
            for (int i = 0; i < Layout::WIDTH; ++i) {
                const float2 pair = unpack_halves(words[i]);
                const int first = 2 * (piece * Layout::WIDTH + i);
                at(side, first) += pair.x, at(side, first + 1) += pair.y;
            }
        }
    }

    __device__ void relu(int side) {
#pragma unroll
        for (int i = 0; i < COUNT; ++i) at(side, i) = fmaxf(at(side, i), 0);
    }

    __device__ void normalize(int side) {
        float squares = 0;
#pragma unroll
        for (int i = 0; i < COUNT; ++i) squares += at(side, i) * at(side, i);
        const float scale = rsqrtf(sum_of_quarters(squares) + EPSILON);
#pragma unroll
        for (int i = 0; i < COUNT; ++i) at(side, i) *= scale;
    }

    __device__ typename Layout::Piece pack(int side, int piece) {
        typename Layout::Piece words;
#pragma unroll
        for (int i = 0; i < Layout::WIDTH; ++i) {
            const int first = 2 * (piece * Layout::WIDTH + i);
            words[i] = pack_halves(at(side, first), at(side, first + 1));
        }
        return words;
    }

    __device__ void store(int side, half* pixel) {
#pragma unroll
        for (int piece = 0; piece < Layout::PIECES; ++piece)
            store_words(pixel + Layout::start(piece), pack(side, piece));
    }
};

// Adds what one piece of the input gives to each of TILES tiles, which share the loads of
// `weights`. Those are the layer's, and `piece` picks the part that is needed.
#if FEATURES >= 75
template <int TILES, int CHANNELS, int WIDTH>
__device__ inline void multiply_piece(TileSums<CHANNELS>* tiles, const Words<WIDTH> (*inputs)[2],
                                      const half* weights, int piece) {
    const auto four = [](const Words<WIDTH>& words, int i) {
        return uint2{words[i], WIDTH > 1 ? words[(i + 1) % WIDTH] : 0};
    };
#pragma unroll
    for (int eighth = 0; eighth < CHANNELS / 8; ++eighth) {
        const int place = (piece * (CHANNELS / 8) + eighth) * WARP + lane_index();
        const auto column = load_words<WIDTH>(weights + place * 2 * WIDTH);
#pragma unroll
        for (int i = 0; i < WIDTH; i += 2)
#pragma unroll
            for (int tile = 0; tile < TILES; ++tile)
                multiply_tile(tiles[tile].sums[eighth], four(inputs[tile][0], i),
                              four(inputs[tile][1], i), four(column, i));
    }
}

// Adds what a whole layer gives, whose input is another's output.
template <int CHANNELS, int INPUTS>
__device__ inline void multiply_layer(TileSums<CHANNELS>& tile, TileSums<INPUTS>& inputs,
                                      const half* weights) {
#pragma unroll
    for (int piece = 0; piece < Quarter<INPUTS>::PIECES; ++piece) {
        const typename Quarter<INPUTS>::Piece words[] = {inputs.pack(0, piece),
                                                         inputs.pack(1, piece)};
        multiply_piece<1>(&tile, &words, weights, piece);
    }
}
#endif
