// The refiner's layers before and after its U-Net, fused with the stages next to them, for inference.
// A block takes 16 quads of a row, and each of its warps one member of those as a tile (see
// mma.cuh). A lane has every fourth slot, and a slot's features are one piece of the stem's input.
// States and `hidden` are (B, H / 2, W / 2, CHANNELS), and `features` is in the order of the lanes.
// The stem is computed on both sides of the U-Net, which is faster than storing what it gives.
// Size: 32 48 64 96
#include "learned/estimate.cuh"
#include "learned/evidence.cuh"
#include "common/mma.cuh"

constexpr int CHANNELS = SIZE, SQUARE = CHANNELS * CHANNELS;
constexpr int BLOCKS = SIZE <= 64 ? 4 : 3;  // to a multiprocessor
using Layout = Quarter<CHANNELS>;
using Sums = TileSums<CHANNELS>;
static_assert(BLOCK_QUADS == TILE_PIXELS && Layout::PIECES <= QUAD);

// They follow each other in one array. `halve` and `double_up` have a matrix for each member.
struct Layers {
    const half *stem, *stem_bias, *halve, *halve_bias, *recall, *double_up, *head, *head_bias;

    __device__ Layers(const half* layers, int slots)
        : stem(layers),
          stem_bias(stem + slots * FEATURES_PER_SLOT * CHANNELS),
          halve(stem_bias + CHANNELS),
          halve_bias(halve + QUAD * SQUARE),
          recall(halve_bias + CHANNELS),
          double_up(recall + SQUARE),
          head(double_up + QUAD * SQUARE),
          head_bias(head + (slots + 4 * TAIL) * CHANNELS) {}
};

__device__ inline Place own_place(const Block& block, int side) {
    return {block, tile_pixel(side), int(threadIdx.y)};
}

// The coarser level's state has a `shift` of 1.
__device__ inline const half* own_state(const Block& block, const half* state, int shift,
                                        int side) {
    const i64 row = (i64(block.image) * block.rows + block.y) >> shift;
    const int column = own_place(block, side).x / 2 >> shift;
    return state + (row * (block.columns >> shift) + column) * CHANNELS;
}

__device__ inline void prefetch_state(const Block& block, const half* state, int shift) {
    if (state) prefetch(own_state(block, state, shift, lane_index() % 2));
}

// The features of a lane's slots, for either side of its tile.
struct Features {
    half* first[2];
    int stride;

    __device__ static Features in_shared(half* all) {
        return {{all + shared_place(quarter_index(), tile_pixel(0), threadIdx.y),
                 all + shared_place(quarter_index(), tile_pixel(1), threadIdx.y)},
                4 * SLOT_PITCH};
    }
    __device__ static Features in_global(half* all, int slots) {
        constexpr int SIDE = WARP * FEATURES_PER_SLOT;
        all += (i64(blockIdx.x) * QUAD + threadIdx.y) * (slots / 2) * SIDE +
               lane_index() * FEATURES_PER_SLOT;
        return {{all, all + SIDE}, 2 * SIDE};
    }
    __device__ half* at(int own_slot, int side) const { return first[side] + own_slot * stride; }
};

#if FEATURES >= 75
// `keep` is given each piece of the input.
template <class Keep>
__device__ inline Sums run_stem(const Layers& layers, Features features, int slots, Keep keep) {
    Sums full;
    full.add(0, layers.stem_bias), full.add(1, layers.stem_bias);
#pragma unroll 4
    for (int i = 0; i < slots / 4; ++i) {
        const Words<4> pieces[] = {load_words<4>(features.at(i, 0)),
                                   load_words<4>(features.at(i, 1))};
        const Words<4> inputs[] = {settled(pieces[0]), settled(pieces[1])};
        multiply_piece<1>(&full, &inputs, layers.stem, i);
        keep(i, 0, pieces[0]), keep(i, 1, pieces[1]);
    }
    full.relu(0), full.relu(1);
    return full;
}

// hidden = relu(halve(full) + recall(state)). Each warp multiplies its own member and one piece of
// the state, and the four parts meet in shared memory.
__device__ inline void halve(const Layers& layers, const Block& block, Sums& full,
                             const half* state, int shift, half* hidden) {
    __shared__ Layout::Piece parts[QUAD][2][Layout::PIECES][WARP];
    const int member = threadIdx.y;
    Sums part;
    if (state && member < Layout::PIECES) {
        const auto recalled = [&](int side) {
            return Layout::load(own_state(block, state, shift, side), member);
        };
        const Layout::Piece inputs[] = {settled(recalled(0)), settled(recalled(1))};
        multiply_piece<1>(&part, &inputs, layers.recall, member);
    }
    if (member == QUAD - 1) part.add(0, layers.halve_bias), part.add(1, layers.halve_bias);
    multiply_layer(part, full, layers.halve + member * SQUARE);
#pragma unroll
    for (int i = 0; i < 2 * Layout::PIECES; ++i)
        parts[member][i % 2][i / 2][lane_index()] = part.pack(i % 2, i / 2);
    __syncthreads();

    const int side = member % 2;
    const Place place = own_place(block, side);
    for (int piece = member / 2; piece < Layout::PIECES && place.exists; piece += 2) {
        Layout::Piece words;
#pragma unroll
        for (int i = 0; i < Layout::WIDTH; ++i) {
            float2 sum{0, 0};
#pragma unroll
            for (const auto& other : parts) {
                const float2 pair = unpack_halves(other[side][piece][lane_index()][i]);
                sum.x += pair.x, sum.y += pair.y;
            }
            words[i] = pack_halves(fmaxf(sum.x, 0), fmaxf(sum.y, 0));
        }
        store_words(hidden + place.quad * CHANNELS + Layout::start(piece), words);
    }
}

// What select_candidates and to_estimate take besides the head.
struct Choice {
    const int* candidates;
    const float* proposals;
    i64 pixels;
    float *estimate, radius, low, high;
};

// The layer back to full size, the head, select_candidates and to_estimate.
template <int SLOTS>
__device__ inline void choose(const Layers& layers, const Block& block, Features features,
                              Sums& merged, const half* hidden, const Choice& choice) {
    constexpr int OWN_SLOTS = SLOTS / 4;
    const Place places[] = {own_place(block, 0), own_place(block, 1)};
#pragma unroll
    for (int piece = 0; piece < Layout::PIECES; ++piece) {
        const Layout::Piece inputs[] = {
            settled(Layout::load(hidden + places[0].quad * CHANNELS, piece)),
            settled(Layout::load(hidden + places[1].quad * CHANNELS, piece))};
        multiply_piece<1>(&merged, &inputs, layers.double_up + threadIdx.y * SQUARE, piece);
    }
    merged.relu(0), merged.relu(1);

    // The head as a lane needs it: its own slots' logits, and a copy of the tail.
    TileSums<4 * (OWN_SLOTS + TAIL)> heads;
    heads.add(0, layers.head_bias), heads.add(1, layers.head_bias);
    multiply_layer(heads, merged, layers.head);

#pragma unroll
    for (int side = 0; side < 2; ++side) {
        const Place& place = places[side];
        const auto tail = [&](int index) { return heads.at(side, OWN_SLOTS + index); };
        float by_magnitude[CELLS], by_sign[CELLS], logits[OWN_SLOTS], highest = -INF;
#pragma unroll
        for (int j = 0; j < CELLS; ++j)
            by_magnitude[j] = tail(MAGNITUDE_QUERY + j), by_sign[j] = tail(SIGNED_QUERY + j);
#pragma unroll
        for (int i = 0; i < OWN_SLOTS; ++i) {
            float values[FEATURES_PER_SLOT];
            load_cells(features.at(i, side)).unpack(values);
            const float logit = heads.at(side, i) + queried(values, by_magnitude, by_sign);
            logits[i] = 4 * i + quarter_index() < SLOTS - 1 ? logit : -INF;
            highest = fmaxf(highest, logits[i]);
        }
        highest = max_of_quarters(highest);

        const float current = choice.proposals[place.pixel];
        float moves[OWN_SLOTS], mode = -INF, total = 0, move = 0;
#pragma unroll
        for (int i = 0; i < OWN_SLOTS; ++i) {
            const Candidate candidate =
                Candidate::of(choice.candidates, 4 * i + quarter_index(), SLOTS);
            moves[i] = candidate.disparity(choice.proposals, choice.pixels, place.pixel, place.y,
                                           place.x, 2 * block.rows, 2 * block.columns) -
                       current;
            if (logits[i] == highest) mode = moves[i];
        }
        mode = max_of_quarters(mode);
#pragma unroll
        for (int i = 0; i < OWN_SLOTS; ++i) {
            const bool is_far = fabsf(moves[i] - mode) > choice.radius;
            const float weight = is_far ? 0 : exp_to_normal(logits[i] - highest);
            total += weight, move += weight * moves[i];
        }
        move = __fdividef(sum_of_quarters(move), sum_of_quarters(total)) +
               RESIDUAL_SCALE * tail(RESIDUAL);
        if (place.exists && quarter_index() == 0)
            store_estimate(choice.estimate, choice.pixels, place.pixel, current + move,
                           tail(CONFIDENCE), tail(UNCERTAINTY), choice.low, choice.high);
    }
}

struct Discard {
    __device__ void operator()(int, int, const Words<4>&) const {}
};

// All before the U-Net.
KERNEL __launch_bounds__(QUAD* WARP, BLOCKS)
refiner_input(const int* __restrict__ candidates, const float* __restrict__ proposals,
              const float* __restrict__ confidences, const float* __restrict__ views,
              const float* __restrict__ maps, const float* __restrict__ planes,
              const half* __restrict__ costs, const half* __restrict__ totals,
              const half* __restrict__ coarse_totals, i64 pixels, int height, int width,
              int disp_min, int count, int coarse_min, int coarse_count, int coarse_shift,
              int slots, const half* __restrict__ layers, const half* __restrict__ state,
              int state_shift, half* __restrict__ hidden, half* __restrict__ features) {
    extern __shared__ __align__(16) half described[];
    const Evidence evidence{candidates, proposals,     confidences,  views,  maps,  planes,   costs,
                            totals,     coarse_totals, u32(pixels),  height, width, disp_min, count,
                            coarse_min, coarse_count,  coarse_shift, slots};
    const Block block(height, width);
    const Layers own(layers, slots);
    prefetch_state(block, state, state_shift);
    describe_block(evidence, block, described);
    const Features kept = Features::in_global(features, slots);
    Sums full = run_stem(
        own, Features::in_shared(described), slots,
        [&](int i, int side, const Words<4>& piece) { stream_words(kept.at(i, side), piece); });
    halve(own, block, full, state, state_shift, hidden);
}

template <int SLOTS>
__device__ inline void after_u_net(const half* layers, const Block& block, half* features,
                                   const half* state, const Choice& choice) {
    const Layers own(layers, SLOTS);
    const Features kept = Features::in_global(features, SLOTS);
    constexpr int OF_BLOCK = QUAD * BLOCK_QUADS * SLOTS * FEATURES_PER_SLOT;
    constexpr int STRIDE = LINE_BYTES / sizeof(half);
    const half* line =
        features + i64(blockIdx.x) * OF_BLOCK + (threadIdx.y * WARP + threadIdx.x) * STRIDE;
#pragma unroll
    for (int first = 0; first < OF_BLOCK; first += QUAD * WARP * STRIDE) prefetch(line + first);
    prefetch_state(block, state, 0);
    Sums full = run_stem(own, kept, SLOTS, Discard{});
    choose<SLOTS>(own, block, kept, full, state, choice);
}

KERNEL __launch_bounds__(QUAD* WARP, BLOCKS)
refiner_output_16(const int* __restrict__ candidates, const float* __restrict__ proposals,
                  i64 pixels, int height, int width, const half* __restrict__ layers,
                  const half* __restrict__ state, half* __restrict__ features,
                  float* __restrict__ estimate, float radius, float low, float high) {
    after_u_net<16>(layers, {height, width}, features, state,
                    {candidates, proposals, pixels, estimate, radius, low, high});
}

KERNEL __launch_bounds__(QUAD* WARP, 3)
refiner_output_32(const int* __restrict__ candidates, const float* __restrict__ proposals,
                  i64 pixels, int height, int width, const half* __restrict__ layers,
                  const half* __restrict__ state, half* __restrict__ features,
                  float* __restrict__ estimate, float radius, float low, float high) {
    after_u_net<32>(layers, {height, width}, features, state,
                    {candidates, proposals, pixels, estimate, radius, low, high});
}

// A whole pass of a refiner with no U-Net, for 16 slots and no volume. Its features never leave the
// chip.
KERNEL __launch_bounds__(QUAD* WARP, BLOCKS)
polisher(const int* __restrict__ candidates, const float* __restrict__ proposals,
         const float* __restrict__ confidences, const float* __restrict__ views,
         const float* __restrict__ maps, const float* __restrict__ planes,
         const half* __restrict__ costs, const half* __restrict__ totals,
         const half* __restrict__ coarse_totals, i64 pixels, int height, int width, int disp_min,
         int count, int coarse_min, int coarse_count, int coarse_shift, int slots,
         const half* __restrict__ layers, const half* __restrict__ state, int state_shift,
         half* hidden, float* __restrict__ estimate, float radius, float low, float high) {
    constexpr int SLOTS = 16;
    extern __shared__ __align__(16) half described[];
    const Evidence evidence{candidates, proposals,     confidences,  views,  maps,  planes,   costs,
                            nullptr,    coarse_totals, u32(pixels),  height, width, disp_min, count,
                            coarse_min, coarse_count,  coarse_shift, SLOTS};
    const Block block(height, width);
    const Layers own(layers, SLOTS);
    prefetch_state(block, state, state_shift);
    describe_block(evidence, block, described);
    const Features features = Features::in_shared(described);
    Sums full = run_stem(own, features, SLOTS, Discard{});
    halve(own, block, full, state, state_shift, hidden);
    __syncthreads();
    choose<SLOTS>(own, block, features, full, hidden,
                  {candidates, proposals, pixels, estimate, radius, low, high});
}
#endif
