// Types and index helpers for every kernel. No NVIDIA header is included, because the pip wheels
// ship none. The compiler defines SCALAR, the element type of this build, SIZE for a file that
// asks for it, and FEATURES, the newest architecture whose instructions may be used (86 is sm_86).
// HAS_WARPGROUPS is 1 if those of sm_90a may be used too.
#pragma once

#include "common/instructions.cuh"

#define KERNEL extern "C" __global__ void

// A loop over a lane's cells. Unrolled, the largest size would take long to compile and still not
// fit into registers.
#if SIZE > 32
#define FOR_CELLS _Pragma("unroll 1") for
#else
#define FOR_CELLS _Pragma("unroll") for
#endif

using Scalar = SCALAR;

// The type in which sums of Scalar are formed.
template <class T> struct Widened {
    using type = float;
};
template <> struct Widened<double> {
    using type = double;
};
using Sum = Widened<Scalar>::type;

FROM_PYTHON(stereo.result, Status);

#define INF __int_as_float(0x7f800000)
#define UNKNOWN __int_as_float(0x7fc00000)

__device__ inline bool inside(int coordinate, int size) { return u32(coordinate) < u32(size); }
__device__ inline int clamp(int value, int low, int high) { return min(max(value, low), high); }
__device__ inline int ceil_div(int count, int size) { return (count + size - 1) / size; }

__device__ inline i64 thread_index() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }

// Tells the compiler that all lanes have this value, which spares it checking before each shuffle
// whether they have parted.
__device__ inline int uniform(int value) { return __shfl_sync(ALL_LANES, value, 0); }

__device__ inline i64 warp_index() {
    return i64(blockIdx.x) * (blockDim.x / WARP) + uniform(threadIdx.x / WARP);
}
__device__ inline int lane_index() { return threadIdx.x % WARP; }

// N words that move with the widest accesses that their number allows.
template <int N> struct alignas(N % 4 == 0 ? 16 : N % 2 == 0 ? 8 : 4) Words {
    u32 words[N];

    __device__ u32& operator[](int i) { return words[i]; }
    __device__ u32 operator[](int i) const { return words[i]; }
};

template <int N> __device__ inline Words<N> load_words(const void* first) {
    return *static_cast<const Words<N>*>(first);
}

template <int N> __device__ inline void store_words(void* first, const Words<N>& words) {
    *static_cast<Words<N>*>(first) = words;
}

// For what will not be read again soon.
template <int N> __device__ inline void stream_words(void* first, const Words<N>& words) {
    if constexpr (N == 1) __stcs(static_cast<u32*>(first), words[0]);
    if constexpr (N == 2) __stcs(static_cast<uint2*>(first), uint2{words[0], words[1]});
#pragma unroll
    for (int i = 0; i + 3 < N; i += 4)
        __stcs(static_cast<uint4*>(first) + i / 4,
               uint4{words[i], words[i + 1], words[i + 2], words[i + 3]});
}

// A position in a batch of maps (B, H, W).
struct Pixel {
    i64 index;
    int image, y, x;

    __device__ Pixel(i64 flat, int height, int width) : index(flat) {
        const i64 row = flat / width;
        x = flat - row * width;
        image = row / height;
        y = row - i64(image) * height;
    }
};

// SGM's paths come in opposite pairs: along rows, along columns, and the two diagonals.
__device__ inline int2 heading_of(int path) {
    const int pair = path / 2, sense = path % 2 ? -1 : 1;
    return {sense * (pair == 1 ? 0 : pair == 3 ? -1 : 1), pair == 0 ? 0 : sense};
}

// The column in the other image that column x matches at a disparity. `view` is +1 if x lies in the
// left image and -1 if it lies in the right one.
__device__ inline int partner_of(int x, int disparity, int view) { return x - view * disparity; }
