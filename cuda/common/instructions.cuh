// All inline PTX, and every choice between the instructions of newer and older cards.
#pragma once

using u8 = unsigned char;
using i16 = short;
using u16 = unsigned short;
using u32 = unsigned int;
using i64 = long long;

FROM_PYTHON(stereo.runtime.cuda.kernel, WARP);
constexpr u32 ALL_LANES = 0xffffffff;

struct half {
    u16 bits;

    half() = default;
    __device__ half(float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
    __device__ operator float() const {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
        return value;
    }
};

struct bfloat16 {
    u16 bits;

    bfloat16() = default;
    __device__ bfloat16(float value) {
#if FEATURES >= 80
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
        const u32 word = __float_as_uint(value);
        bits = isnan(value) ? 0x7fff : (word + 0x7fff + (word >> 16 & 1)) >> 16;
#endif
    }
    __device__ operator float() const { return __uint_as_float(u32(bits) << 16); }
};

// A kernel may be launched while the one before it is ending (programmatic dependent launch). This
// waits until all that one wrote can be read. It is always true. The branch on it, which is gone
// from the machine code, keeps loads of what is `const` and `__restrict__` after the wait.
__device__ inline bool await_earlier_kernel() {
    u32 is_done = 1;
#if FEATURES >= 90
    asm volatile("griddepcontrol.wait;" : "+r"(is_done) : : "memory");
#endif
    return is_done;
}

// Two floats as the halves of one register, `low` in its low bits.
__device__ inline u32 pack_halves(float low, float high) {
#if FEATURES >= 80
    u32 pair;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
#else
    return half(low).bits | u32(half(high).bits) << 16;
#endif
}

__device__ inline float2 unpack_halves(u32 pair) {
    float2 values;
    asm("{.reg .f16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high;}"
        : "=f"(values.x), "=f"(values.y)
        : "r"(pair));
    return values;
}

// a b + c for pairs of halves. One that SATURATES is held between 0 and 1, with 0 for NaN.
template <bool SATURATES = false> __device__ inline u32 fma_halves(u32 a, u32 b, u32 c) {
#if FEATURES >= 53
    if constexpr (SATURATES)
        asm("fma.rn.sat.f16x2 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
    else
        asm("fma.rn.f16x2 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
    return c;
#else
    const float2 x = unpack_halves(a), y = unpack_halves(b), z = unpack_halves(c);
    const float low = x.x * y.x + z.x, high = x.y * y.y + z.y;
    return SATURATES ? pack_halves(__saturatef(low), __saturatef(high)) : pack_halves(low, high);
#endif
}

// As __logf, without the steps that it spends on denormal arguments.
__device__ inline float log_of_normal(float value) {
    asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value * 0.69314718f;
}

// As sqrtf, within two units of the last place.
__device__ inline float root_of_normal(float value) {
    asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
}

// As __expf, without the steps that it spends on denormal results.
__device__ inline float exp_to_normal(float value) {
    value *= 1.44269504f;
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
}

// a b + c. Left to itself the compiler would shift and add, on the unit that minima already fill.
__device__ inline u32 multiply_add(u32 a, u32 b, u32 c) {
    asm("mad.lo.u32 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
    return c;
}

// The address `index` times `bytes` further on, in one instruction.
template <class T> __device__ inline T* offset_by(T* base, u32 index, u32 bytes) {
    asm("mad.wide.u32 %0, %1, %2, %0;" : "+l"(base) : "r"(index), "r"(bytes));
    __builtin_assume(__isGlobal(base));
    return base;
}

// With no branch, so that the work before and after it can overlap.
__device__ inline void store_if(bool condition, uint4* address, uint4 words) {
    asm volatile("{.reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.v4.u32 [%1], {%2, %3, %4, %5};}"
                 :
                 : "r"(u32(condition)), "l"(address), "r"(words.x), "r"(words.y), "r"(words.z),
                   "r"(words.w)
                 : "memory");
}

// Has the second cache fetch the line of this address, so that a later load is spared the long wait.
constexpr int LINE_BYTES = 128;
__device__ inline void prefetch(const void* address) {
    asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
}

// Keeps the compiler from working a value out again in every step of a loop to save its register.
__device__ inline u32 opaque(u32 value) { return __shfl_xor_sync(ALL_LANES, value, 0); }

// Copies 16 bytes from global to shared memory, on newer cards with no branch and no wait.
__device__ inline void copy_async_if(bool condition, void* target, const void* source) {
#if FEATURES >= 80
    asm volatile(
        "{.reg .pred p; setp.ne.u32 p, %0, 0; @p cp.async.ca.shared.global [%1], [%2], 16;}"
        :
        : "r"(u32(condition)), "r"(u32(__cvta_generic_to_shared(target))), "l"(source)
        : "memory");
#else
    if (condition) *static_cast<uint4*>(target) = *static_cast<const uint4*>(source);
#endif
}

__device__ inline void end_copy_group() {
#if FEATURES >= 80
    asm volatile("cp.async.commit_group;" : : : "memory");
#endif
}

// Waits until all but the newest groups of this thread's copies have arrived.
template <int NEWEST> __device__ inline void await_copy_groups() {
#if FEATURES >= 80
    asm volatile("cp.async.wait_group %0;" : : "n"(NEWEST) : "memory");
#endif
}

// The minimum of each half, for two 16-bit integers under 31,744 in a register. Before DPX the
// fastest way is to compare them as halves, which order as their bits do.
__device__ inline u32 min_pairs(u32 a, u32 b) {
    u32 result;
#if FEATURES >= 90
    asm("min.u16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));
#elif FEATURES >= 80
    asm("min.f16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));
#elif FEATURES >= 53
    u32 is_less;
    asm("set.lt.u32.f16x2 %0, %1, %2;" : "=r"(is_less) : "r"(a), "r"(b));
    result = (a & is_less) | (b & ~is_less);
#else
    result = __vminu2(a, b);
#endif
    return result;
}

// min(a + b, c) of such pairs.
__device__ inline u32 add_min_pairs(u32 a, u32 b, u32 c) {
#if FEATURES >= 90
    return __viaddmin_u16x2(a, b, c);
#else
    return min_pairs(a + b, c);
#endif
}

__device__ inline int warp_min(int value) {
#if FEATURES >= 80
    return __reduce_min_sync(ALL_LANES, value);
#else
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        value = min(value, __shfl_xor_sync(ALL_LANES, value, distance));
    return value;
#endif
}

__device__ inline u32 warp_or(u32 bits) {
#if FEATURES >= 80
    return __reduce_or_sync(ALL_LANES, bits);
#else
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        bits |= __shfl_xor_sync(ALL_LANES, bits, distance);
    return bits;
#endif
}

// The reduction takes integers only. Floats order as integers once the magnitude of negative ones
// is inverted, and that mapping is its own inverse.
__device__ inline float warp_min(float value) {
    const auto ordered = [](int bits) { return bits ^ (bits >> 31 & 0x7fffffff); };
    return __int_as_float(ordered(warp_min(ordered(__float_as_int(value)))));
}

// Waits for the threads whose threadIdx.y is `row`, which must be this one's, and 0 or 1.
__device__ inline void sync_block_row(int row) {
    if (row == 0)
        asm volatile("bar.sync 1, %0;" : : "r"(blockDim.x) : "memory");
    else
        asm volatile("bar.sync 2, %0;" : : "r"(blockDim.x) : "memory");
}

// sums (16 x 8) += a (16 x 16) b (16 x 8) in halves, on tensor cores. With g = lane / 4 and
// t = lane % 4, a lane gives four entries of rows g (`top`) and g + 8 (`bottom`) of a and the same
// four of column g of b. It gets columns 2t and 2t + 1 of row g, then of row g + 8.
#if FEATURES >= 75
__device__ inline void multiply_tile(float (&sums)[4], uint2 top, uint2 bottom, uint2 column) {
#if FEATURES >= 80
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(top.x), "r"(bottom.x), "r"(top.y), "r"(bottom.y), "r"(column.x), "r"(column.y));
#else
    const auto half_depth = [&](u32 top, u32 bottom, u32 column) {
        asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32"
            " {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
            : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
            : "r"(top), "r"(bottom), "r"(column));
    };
    half_depth(top.x, bottom.x, column.x);
    half_depth(top.y, bottom.y, column.y);
#endif
}
#endif

// Hopper's own tensor cores. A warpgroup of four warps feeds them straight from shared memory.
#if HAS_WARPGROUPS
constexpr int WARPGROUP = 4 * WARP;

// As copy_async_if, past the first cache. Unless the source `exists`, it writes zeros.
__device__ inline void copy_or_clear_async(uint4* target, const void* source, bool exists) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :
                 : "r"(u32(__cvta_generic_to_shared(target))), "l"(source), "r"(exists ? 16 : 0)
                 : "memory");
}

// Waits for this thread's copies, and lets the tensor cores see them after the next barrier.
__device__ inline void await_operands() {
    asm volatile("cp.async.wait_all; fence.proxy.async.shared::cta;" : : : "memory");
}

// For blocks whose threadIdx.y counts the warpgroups.
__device__ inline void sync_warpgroup() {
    asm volatile("bar.sync %0, %1;" : : "r"(threadIdx.y + 1), "n"(WARPGROUP) : "memory");
}

// An operand with 16 halves in each row, as two chunks of 16 bytes. Eight rows follow each other, each
// PITCH chunks long and `swizzled`. The other numbers count chunks too: where it starts, how much
// further on a row's second chunk lies, and how much further the next eight rows.
using Operand = unsigned long long;
template <int PITCH>
__device__ inline Operand operand_at(const uint4* base, int start, int to_second, int to_rows) {
    constexpr u32 MODE = PITCH == 8 ? 1 : PITCH == 4 ? 2 : 0;
    const u32 address = u32(__cvta_generic_to_shared(base)) / sizeof(uint4);
    Operand operand;
    asm("mov.b64 %0, {%1, %2};"
        : "=l"(operand)
        : "r"(address + start + (to_second << 16)), "r"(to_rows | MODE << 30));
    return operand;
}

// Where the tensor cores look for a chunk, counted from a multiple of 1,024 bytes. It spreads the
// same chunk of eight rows over all banks.
template <int PITCH> __device__ inline u32 swizzled(u32 chunk) { return chunk ^ chunk / 8 % PITCH; }

// Begins sums (64 x N) += a (64 x 16) b^T (N x 16). Each warp gets 16 rows, as from multiply_tile.
template <int N>
__device__ inline void start_product(float (&sums)[N / 8][4], Operand a, Operand b) {
#define FOUR(i) "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])
    if constexpr (N == 32)
        asm volatile(
            "wgmma.mma_async.sync.aligned.m64n32k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7, "
            "%8, %9, %10, %11, %12, %13, %14, %15}, %16, %17, 1, 1, 1, 0, 0;"
            : FOUR(0), FOUR(1), FOUR(2), FOUR(3)
            : "l"(a), "l"(b));
    if constexpr (N == 48)
        asm volatile(
            "wgmma.mma_async.sync.aligned.m64n48k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7, "
            "%8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23}, %24, "
            "%25, 1, 1, 1, 0, 0;"
            : FOUR(0), FOUR(1), FOUR(2), FOUR(3), FOUR(4), FOUR(5)
            : "l"(a), "l"(b));
    if constexpr (N == 64)
        asm volatile(
            "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7, "
            "%8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, "
            "%25, %26, %27, %28, %29, %30, %31}, %32, %33, 1, 1, 1, 0, 0;"
            : FOUR(0), FOUR(1), FOUR(2), FOUR(3), FOUR(4), FOUR(5), FOUR(6), FOUR(7)
            : "l"(a), "l"(b));
#undef FOUR
}

// These two enclose a run of products. Between them the sums are the tensor cores'.
__device__ inline void open_products() { asm volatile("wgmma.fence.sync.aligned;" : : : "memory"); }
__device__ inline void await_products() {
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
                 :
                 :
                 : "memory");
}

// Keeps the compiler from moving a use of the sums across those two.
template <int N> __device__ inline void pin(float (&sums)[N][4]) {
#pragma unroll
    for (int i = 0; i < 4 * N; ++i) asm volatile("" : "+f"(sums[i / 4][i % 4]) : : "memory");
}
#endif
