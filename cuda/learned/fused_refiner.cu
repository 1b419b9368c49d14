// The refiner's input and output layers, each fused with the op next to it, for inference.
// `full` is (B, H / 2, W / 2, QUAD, CHANNELS), and `hidden` is (B, H / 2, W / 2, CHANNELS).
// A block takes 16 quads of a row, and each of its warps one member of those as a tile (see
// mma.cuh). A lane has every fourth slot. A slot's features are one piece of the stem's input, so
// they go from registers into the product. `features` keeps them for the output, lane by lane.
// Size: 32 48 64 96
#include "learned/estimate.cuh"
#include "learned/evidence.cuh"
#include "common/mma.cuh"

constexpr int CHANNELS = SIZE;
constexpr int OWN_SLOTS = SLOTS / 4;
constexpr int INPUT_BLOCKS = SIZE <= 64 ? 4 : 3, OUTPUT_BLOCKS = 3;  // to a multiprocessor

// The head as a lane needs it: its own slots' logits, and a copy of all the rest.
constexpr int OWN_HEAD = OWN_SLOTS + HEAD - SLOTS;

struct Place {
    int image, y, x;
    i64 quad;
    bool exists;  // if not, the row's last quad is done again, since all lanes must multiply

    __device__ Place(int side, int height, int width) {
        const Pixel job(blockIdx.x, height / 2, ceil_div(width / 2, TILE_PIXELS));
        const int wanted = job.x * TILE_PIXELS + tile_pixel(side);
        const int column = min(wanted, width / 2 - 1);
        image = job.image, y = 2 * job.y + threadIdx.y / 2, x = 2 * column + threadIdx.y % 2;
        quad = (i64(image) * (height / 2) + job.y) * (width / 2) + column;
        exists = wanted == column;
    }

    __device__ i64 channels() const { return (quad * QUAD + threadIdx.y) * CHANNELS; }
};

__device__ inline i64 feature_place(int own_slot, int side) {
    const i64 warp = i64(blockIdx.x) * QUAD + threadIdx.y;
    return (((warp * OWN_SLOTS + own_slot) * 2 + side) * WARP + lane_index()) * FEATURES_PER_SLOT;
}

#if FEATURES >= 75
template <bool HAS_VOLUME>
__device__ inline void describe_and_multiply(const Evidence& evidence,
                                             const int* __restrict__ candidates,
                                             const half* __restrict__ stem,
                                             const half* __restrict__ stem_bias,
                                             half* __restrict__ features, half* __restrict__ full) {
    const Place places[] = {{0, evidence.height, evidence.width},
                            {1, evidence.height, evidence.width}};
    const Describer<HAS_VOLUME> describers[] = {
        {evidence, places[0].image, places[0].y, places[0].x},
        {evidence, places[1].image, places[1].y, places[1].x}};
    // A slot's samples are asked for while the one before it is multiplied.
    const auto candidate = [&](int i) {
        return Candidate::of(candidates, 4 * i + quarter_index());
    };
    Samples samples[] = {describers[0].sample(quarter_index(), describers[0].locate(candidate(0))),
                         describers[1].sample(quarter_index(), describers[1].locate(candidate(0)))};
    TileSums<CHANNELS> tile;
#pragma unroll 1
    for (int i = 0; i < OWN_SLOTS; ++i) {
        const Origin next[] = {describers[0].locate(candidate(i + 1)),
                               describers[1].locate(candidate(i + 1))};
        Words<4> pieces[2];
#pragma unroll
        for (int side = 0; side < 2; ++side) {
            float values[FEATURES_PER_SLOT];
            describers[side].describe(4 * i + quarter_index(), samples[side], values);
            samples[side] = describers[side].sample(4 * (i + 1) + quarter_index(), next[side]);
#pragma unroll
            for (int j = 0; j < 4; ++j)
                pieces[side][j] = pack_halves(values[2 * j], values[2 * j + 1]);
        }
        multiply_piece<1>(&tile, &pieces, stem, i);
#pragma unroll
        for (int side = 0; side < 2; ++side)
            stream_words(features + feature_place(i, side), pieces[side]);
    }
#pragma unroll
    for (int side = 0; side < 2; ++side) {
        tile.add(side, stem_bias);
        tile.relu(side);
        if (places[side].exists) tile.store(side, full + places[side].channels());
    }
}

// describe_candidates, then the stem.
KERNEL __launch_bounds__(QUAD* WARP, INPUT_BLOCKS)
refiner_input(const int* __restrict__ candidates, const float* __restrict__ proposals,
              const float* __restrict__ confidences, const float* __restrict__ views,
              const float* __restrict__ maps, const float* __restrict__ planes,
              const half* __restrict__ costs, const half* __restrict__ totals,
              const half* __restrict__ coarse_totals, const half* __restrict__ stem,
              const half* __restrict__ stem_bias, half* __restrict__ features,
              half* __restrict__ full, i64 pixels, int height, int width, int disp_min, int count,
              int coarse_min, int coarse_count, int coarse_shift) {
    const Evidence evidence{proposals, confidences,   views,        maps,        planes, costs,
                            totals,    coarse_totals, u32(pixels),  height,      width,  disp_min,
                            count,     coarse_min,    coarse_count, coarse_shift};
    if (totals)
        describe_and_multiply<true>(evidence, candidates, stem, stem_bias, features, full);
    else
        describe_and_multiply<false>(evidence, candidates, stem, stem_bias, features, full);
}

// The layer back to full size, the head, select_candidates and to_estimate.
KERNEL __launch_bounds__(QUAD* WARP, OUTPUT_BLOCKS)
refiner_output(const int* __restrict__ candidates, const float* __restrict__ proposals,
               const half* __restrict__ features, const half* __restrict__ full,
               const half* __restrict__ hidden, const half* __restrict__ double_up,
               const half* __restrict__ head, const half* __restrict__ head_bias,
               float* __restrict__ estimate, i64 pixels, int height, int width, float radius,
               float low, float high) {
    using Layout = Quarter<CHANNELS>;
    const Place places[] = {{0, height, width}, {1, height, width}};

    TileSums<CHANNELS> merged;
#pragma unroll
    for (int side = 0; side < 2; ++side) merged.add(side, full + places[side].channels());
#pragma unroll
    for (int piece = 0; piece < Layout::PIECES; ++piece) {
        const Layout::Piece inputs[] = {Layout::load(hidden + places[0].quad * CHANNELS, piece),
                                        Layout::load(hidden + places[1].quad * CHANNELS, piece)};
        multiply_piece<1>(&merged, &inputs, double_up + threadIdx.y * CHANNELS * CHANNELS, piece);
    }
    merged.relu(0), merged.relu(1);

    TileSums<4 * OWN_HEAD> heads;
    heads.add(0, head_bias), heads.add(1, head_bias);
#pragma unroll
    for (int piece = 0; piece < Layout::PIECES; ++piece) {
        const Layout::Piece inputs[] = {merged.pack(0, piece), merged.pack(1, piece)};
        multiply_piece<1>(&heads, &inputs, head, piece);
    }

#pragma unroll
    for (int side = 0; side < 2; ++side) {
        const Place& place = places[side];
        const i64 pixel = (i64(place.image) * height + place.y) * width + place.x;
        const auto tail = [&](int index) { return heads.at(side, OWN_SLOTS + index); };
        float by_magnitude[CELLS], by_sign[CELLS], logits[OWN_SLOTS], highest = -INF;
#pragma unroll
        for (int j = 0; j < CELLS; ++j)
            by_magnitude[j] = tail(MAGNITUDE_QUERY + j), by_sign[j] = tail(SIGNED_QUERY + j);
#pragma unroll
        for (int i = 0; i < OWN_SLOTS; ++i) {
            float values[FEATURES_PER_SLOT];
            load_cells(features + feature_place(i, side)).unpack(values);
            const float logit = heads.at(side, i) + queried(values, by_magnitude, by_sign);
            logits[i] = 4 * i + quarter_index() < CANDIDATES ? logit : -INF;
            highest = fmaxf(highest, logits[i]);
        }
        highest = max_of_quarters(highest);

        const float current = proposals[pixel];
        float moves[OWN_SLOTS], mode = -INF, total = 0, move = 0;
#pragma unroll
        for (int i = 0; i < OWN_SLOTS; ++i) {
            const Candidate candidate = Candidate::of(candidates, 4 * i + quarter_index());
            const i64 origin =
                candidate.plane * pixels + pixel + candidate.away(place.y, place.x, height, width);
            moves[i] = proposals[origin] + 0.5f * candidate.halves - current;
            if (logits[i] == highest) mode = moves[i];
        }
        mode = max_of_quarters(mode);
#pragma unroll
        for (int i = 0; i < OWN_SLOTS; ++i) {
            const float weight = fabsf(moves[i] - mode) > radius ? 0 : __expf(logits[i] - highest);
            total += weight, move += weight * moves[i];
        }
        move = sum_of_quarters(move) / sum_of_quarters(total) + RESIDUAL_SCALE * tail(RESIDUAL);
        if (place.exists && quarter_index() == 0)
            store_estimate(estimate, pixels, pixel, current + move, tail(CONFIDENCE),
                           tail(UNCERTAINTY), low, high);
    }
}
#endif
