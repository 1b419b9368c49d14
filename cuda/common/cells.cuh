// Eight consecutive cells of a volume, moved with 16-byte accesses. Kernels that use them need a
// number of disparities that is a multiple of eight; Python pads other volumes with infinity.
#pragma once

#include "common/common.cuh"

FROM_PYTHON(stereo.ops._volumes, CELLS);

template <class T> struct alignas(16) Cells {
    T values[CELLS];

    __device__ static Cells pack(const float (&v)[CELLS]) {
        return {{v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7]}};
    }
    __device__ void unpack(float (&v)[CELLS]) const {
#pragma unroll
        for (int i = 0; i < CELLS; ++i) v[i] = values[i];
    }
};

// Halves stay packed in four registers, and convert two at a time.
template <> struct Cells<half> {
    uint4 pairs;

    __device__ static Cells pack(const float (&v)[CELLS]) {
        return {{pack_halves(v[0], v[1]), pack_halves(v[2], v[3]), pack_halves(v[4], v[5]),
                 pack_halves(v[6], v[7])}};
    }
    __device__ void unpack(float (&v)[CELLS]) const {
        const float2 a = unpack_halves(pairs.x), b = unpack_halves(pairs.y);
        const float2 c = unpack_halves(pairs.z), d = unpack_halves(pairs.w);
        v[0] = a.x, v[1] = a.y, v[2] = b.x, v[3] = b.y;
        v[4] = c.x, v[5] = c.y, v[6] = d.x, v[7] = d.y;
    }
};

template <class T> __device__ inline Cells<T> load_cells(const T* first) {
    return *reinterpret_cast<const Cells<T>*>(first);
}

template <class T> __device__ inline void store_cells(T* first, const float (&values)[CELLS]) {
    *reinterpret_cast<Cells<T>*>(first) = Cells<T>::pack(values);
}

template <class T>
__device__ inline void store_cells_if(bool condition, T* first, const float (&values)[CELLS]) {
    const Cells<T> cells = Cells<T>::pack(values);
#pragma unroll
    for (int i = 0; i < sizeof(cells) / sizeof(uint4); ++i)
        store_if(condition, reinterpret_cast<uint4*>(first) + i,
                 reinterpret_cast<const uint4*>(&cells)[i]);
}
