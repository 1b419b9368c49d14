// 1 - cosine for each candidate of a level with no volume, as a volume would give it.
// `descriptors` is (2, B, H, W, DESCRIPTOR_CHANNELS), and `costs` is (B, H, W, SIZE), for so many slots.
//
// The candidates of neighbouring pixels point to the same few columns, so fetching a descriptor for
// each would read the same ones hundreds of times. Instead a warp takes a tile of a row (see
// mma.cuh), and multiplies it on tensor cores with just those groups of eight columns that any
// candidate needs. The products go to shared memory, a window of columns at a time, and each lane
// picks those of its own slots.
// Size: 16 32
#include "learned/candidates.cuh"
#include "common/mma.cuh"

FROM_PYTHON(stereo.models.learned.accelerated.candidates, COST_WARPS, DESCRIPTOR_CHANNELS);
constexpr int SLOTS = SIZE, OWN_SLOTS = SLOTS / 4, GROUP = 8, GROUPS = 16;
constexpr int WINDOW = GROUPS * GROUP, ROW = WINDOW + GROUP;  // padded against bank conflicts
constexpr int DONE = 1 << 30;

template <class Visit> __device__ inline void for_each_slot(Visit visit) {
#pragma unroll
    for (int i = 0; i < 2 * OWN_SLOTS; ++i) visit(i / OWN_SLOTS, i % OWN_SLOTS);
}

#if FEATURES >= 75
KERNEL __launch_bounds__(COST_WARPS* WARP)
candidate_costs(const int* __restrict__ candidates, const float* __restrict__ proposals,
                const half* __restrict__ descriptors, half* __restrict__ costs, int batch,
                int height, int width) {
    using Descriptor = Quarter<DESCRIPTOR_CHANNELS>;
    static_assert(Descriptor::PIECES == 1);
    __shared__ __align__(4) half windows[COST_WARPS][TILE_PIXELS][ROW];
    auto& products = windows[threadIdx.x / WARP];
    const Pixel job(warp_index(), height, ceil_div(width, TILE_PIXELS));
    if (job.image >= batch) return;
    const i64 pixels = i64(batch) * height * width;
    const i64 line = (i64(job.image) * height + job.y) * width;
    const half* left = descriptors + line * DESCRIPTOR_CHANNELS;
    const half* right = left + pixels * DESCRIPTOR_CHANNELS;

    // A slot holds its partner's share of the second column at first, and its cost in the end.
    float values[2][OWN_SLOTS];
    int columns[2][OWN_SLOTS];
    Descriptor::Piece own[2];
#pragma unroll
    for (int side = 0; side < 2; ++side) {
        const int x = min(job.x * TILE_PIXELS + tile_pixel(side), width - 1);
        own[side] = Descriptor::load(left + x * DESCRIPTOR_CHANNELS, 0);
        prefetch(right + x * DESCRIPTOR_CHANNELS);  // For the warps to the right, which run too.
#pragma unroll
        for (int i = 0; i < OWN_SLOTS; ++i) {
            const Candidate candidate =
                Candidate::of(candidates, OWN_SLOTS * quarter_index() + i, SLOTS);
            const float partner =
                x - candidate.disparity(proposals, pixels, line + x, job.y, x, height, width);
            const bool in_frame = partner >= 0 && partner <= width - 1;
            columns[side][i] = in_frame ? min(int(partner), width - 2) : DONE;
            values[side][i] = in_frame ? partner - columns[side][i] : MOST_COST;
        }
    }

    while (true) {
        int first = DONE;
        for_each_slot([&](int side, int i) { first = min(first, columns[side][i]); });
        first = warp_min(first);
        if (first == DONE) break;

        u32 needed = 0;
        for_each_slot([&](int side, int i) {
            const u32 place = columns[side][i] - first;
            if (place < WINDOW - 1) needed |= 1 << place / GROUP | 1 << (place + 1) / GROUP;
        });
        needed = warp_or(needed);
        while (needed) {  // Two groups at a time, so that their loads overlap. One may come twice.
            const int groups[] = {__ffs(needed) - 1, WARP - 1 - __clz(needed)};
            needed &= ~(1 << groups[0] | 1 << groups[1]);
            Descriptor::Piece others[2];
#pragma unroll
            for (int i = 0; i < 2; ++i) {
                const int column = min(first + groups[i] * GROUP + tile_pixel(0), width - 1);
                others[i] = Descriptor::load(right + column * DESCRIPTOR_CHANNELS, 0);
            }
#pragma unroll
            for (int i = 0; i < 2; ++i) {
                float sums[4] = {};
#pragma unroll
                for (int j = 0; j < Descriptor::WIDTH; j += 2)
                    multiply_tile(sums, {own[0][j], own[0][j + 1]}, {own[1][j], own[1][j + 1]},
                                  {others[i][j], others[i][j + 1]});
#pragma unroll
                for (int side = 0; side < 2; ++side)
                    store_words<1>(
                        &products[tile_pixel(side)][groups[i] * GROUP + 2 * quarter_index()],
                        {pack_halves(sums[2 * side], sums[2 * side + 1])});
            }
        }
        __syncwarp();

        for_each_slot([&](int side, int i) {
            const u32 place = columns[side][i] - first;
            if (place >= WINDOW - 1) return;
            const half* pair = products[tile_pixel(side)] + place;
            const float before = pair[0], after = pair[1];
            values[side][i] = fminf(1 - before - values[side][i] * (after - before), MOST_COST);
            columns[side][i] = DONE;
        });
        __syncwarp();
    }

#pragma unroll
    for (int side = 0; side < 2; ++side) {
        Words<OWN_SLOTS / 2> pairs;
#pragma unroll
        for (int i = 0; i < OWN_SLOTS / 2; ++i)
            pairs[i] = pack_halves(values[side][2 * i], values[side][2 * i + 1]);
        if (const int x = job.x * TILE_PIXELS + tile_pixel(side); x < width)
            store_words(costs + (line + x) * SLOTS + OWN_SLOTS * quarter_index(), pairs);
    }
}
#endif
