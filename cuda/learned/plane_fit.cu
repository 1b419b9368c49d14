// The three stages of plane_fit.py. All is float32: a plane's slope is a small difference of large
// moments, and so are the logits' squared distances.
#include "learned/bilinear.cuh"
#include "common/mma.cuh"

FROM_PYTHON(stereo.models.learned.plane_fit, CELL, CONTENT, AXES, HEAD, WIDTH, MOMENTS, PLACE_UNIT,
            DISPARITY_UNIT, LEAST_WEIGHT, PADDING_WEIGHT, LEAST_RIDGE, MOST_EXPONENT, NEARNESS_BIAS,
            RIDGE_BIAS);
FROM_PYTHON(stereo.models.learned.accelerated.plane_fit, WARPS, LANE_QUERIES);
constexpr int NEARNESS = 2 * CONTENT, SIDE = NEARNESS + AXES, WORTH = SIDE + AXES,
              RIDGE = WORTH + 1;
constexpr int VALUES = (MOMENTS + 3) / 4 * 4;  // those that are read, in whole pieces of 16 bytes

template <int N> struct alignas(16) Floats {
    float values[N];

    __device__ float& operator[](int i) { return values[i]; }
    __device__ float operator[](int i) const { return values[i]; }
    __device__ static Floats load(const float* first) {
        return *reinterpret_cast<const Floats*>(first);
    }
    __device__ void store(float* first) const { *reinterpret_cast<Floats*>(first) = *this; }
};

__device__ inline float place_of(int coordinate, int size) {
    return (coordinate - 0.5f * size) / PLACE_UNIT;
}

// A thread for each cell. Four neighbouring lanes have the 2 x 2 cells of one key.
KERNEL attention_inputs(const half* __restrict__ head, const float* __restrict__ current,
                        float* __restrict__ queries, float* __restrict__ keys,
                        float* __restrict__ values, float* __restrict__ ridges, int batch,
                        int height, int width) {
    const int rows = ceil_div(height, CELL), columns = ceil_div(width, CELL);
    const Pixel key(thread_index() / 4, ceil_div(rows, 2), ceil_div(columns, 2));
    const int row = 2 * key.y + threadIdx.x / 2 % 2, column = 2 * key.x + threadIdx.x % 2;
    const bool exists = key.image < batch && row < rows && column < columns;
    const i64 cell = (i64(key.image) * rows + row) * columns + column;

    Floats<WIDTH> moments{};
#pragma unroll
    for (int i = 0; i < CELL * CELL; ++i) {
        const int pixel_y = CELL * row + i / CELL, pixel_x = CELL * column + i % CELL;
        const bool is_inside = exists && pixel_y < height && pixel_x < width;
        const i64 pixel = is_inside ? (i64(key.image) * height + pixel_y) * width + pixel_x : 0;
        const float confidence = current[i64(batch) * height * width + pixel];
        const float weight = is_inside ? confidence * confidence + LEAST_WEIGHT : PADDING_WEIGHT;
        const float d = is_inside * current[pixel] / DISPARITY_UNIT;
        const float x = place_of(pixel_x, width), y = place_of(pixel_y, height);
        const float terms[MOMENTS] = {x, y, d, x * x, y * y, d * d, x * y, x * d, y * d, 1};
#pragma unroll
        for (int j = 0; j < MOMENTS; ++j) moments[j] += weight * terms[j];
    }
#pragma unroll
    for (int j = 0; j < MOMENTS - 1; ++j) moments[j] /= moments[MOMENTS - 1];
    moments[MOMENTS - 1] /= CELL * CELL;

    const auto words = exists ? load_words<HEAD / 2>(head + cell * HEAD) : Words<HEAD / 2>{};
    const auto said = [&](int i) {
        const float2 pair = unpack_halves(words[i / 2]);
        return i % 2 ? pair.y : pair.x;
    };
    const auto positive = [](float exponent) { return __expf(fminf(exponent, MOST_EXPONENT)); };
    Floats<WIDTH> token{};
#pragma unroll
    for (int j = 0; j < CONTENT; ++j) token[j] = said(j);
#pragma unroll
    for (int j = 0; j < AXES; ++j) {
        const float nearness = positive(said(NEARNESS + j) + NEARNESS_BIAS);
        token[CONTENT + j] = said(SIDE + j) + 2 * nearness * moments[j];
        token[CONTENT + AXES + j] = -nearness;
    }
    token[CONTENT + 2 * AXES] = 1;
    if (exists) {
        token.store(queries + cell * WIDTH);
        ridges[cell] = LEAST_RIDGE + positive(said(RIDGE) + RIDGE_BIAS);
    }

    const float logit = said(WORTH) + __logf(moments[MOMENTS - 1]);
    const float highest = max_of_quarters(logit), own = __expf(logit - highest);
    const float total = sum_of_quarters(own), share = own / total;
#pragma unroll
    for (int j = 0; j < MOMENTS; ++j) moments[j] = sum_of_quarters(share * moments[j]);
#pragma unroll
    for (int j = 0; j < CONTENT; ++j) token[j] = sum_of_quarters(share * said(CONTENT + j));
#pragma unroll
    for (int j = 0; j < 2 * AXES; ++j) token[CONTENT + j] = moments[j];
    token[CONTENT + 2 * AXES] = highest + __logf(total);
    if (key.image < batch && threadIdx.x % 4 == 0) {
        token.store(keys + key.index * WIDTH);
        moments.store(values + key.index * WIDTH);
    }
}

// A softmax that is summed as its logits come, relative to the highest so far.
struct RunningMean {
    float highest = -1e30f, total = 0, sums[MOMENTS] = {};

    __device__ void raise_to(float logit) {
        const float raised = fmaxf(highest, logit), factor = exp_to_normal(highest - raised);
        highest = raised, total *= factor;
#pragma unroll
        for (float& sum : sums) sum *= factor;
    }
    template <class Values> __device__ void add(float logit, const Values& values, float count) {
        const float weight = exp_to_normal(logit - highest);
        total += weight * count;
#pragma unroll
        for (int j = 0; j < MOMENTS; ++j) sums[j] += weight * values[j];
    }
};

// There are too few queries to fill a card, so all warps of a block take the same ones, each with a
// share of the keys. Those come through shared memory, the next round's while this one's are used.
KERNEL __launch_bounds__(WARPS* WARP)
attend(const float* __restrict__ queries, const float* __restrict__ keys,
       const float* __restrict__ values, float* __restrict__ means, int query_count,
       int key_count) {
    constexpr int QUERIES = LANE_QUERIES * WARP, AT_ONCE = 4, ROUND = 4 * AT_ONCE * WARPS;
    constexpr int TOKEN = WIDTH + VALUES;
    __shared__ __align__(16) float staged[2][ROUND][TOKEN];
    static_assert(sizeof(staged) >= WARPS * QUERIES * sizeof(RunningMean));
    const int blocks = ceil_div(query_count, QUERIES), image = blockIdx.x / blocks;
    const int first_query = blockIdx.x % blocks * QUERIES, warp = threadIdx.x / WARP;

    const auto fetch = [&](int first) {
        for (int i = threadIdx.x; i < ROUND * TOKEN / 4; i += WARPS * WARP) {
            const int key = 4 * i / TOKEN, part = 4 * i % TOKEN;
            const i64 token = (i64(image) * key_count + min(first + key, key_count - 1)) * WIDTH;
            const float* source =
                part < WIDTH ? keys + token + part : values + token + part - WIDTH;
            copy_async<16>(&staged[first / ROUND % 2][key][part], source);
        }
        end_copy_group();
    };
    fetch(0);
    Floats<WIDTH> own[LANE_QUERIES];
    RunningMean running[LANE_QUERIES];
#pragma unroll
    for (int q = 0; q < LANE_QUERIES; ++q) {
        const int query = min(first_query + q * WARP + lane_index(), query_count - 1);
        own[q] = Floats<WIDTH>::load(queries + (i64(image) * query_count + query) * WIDTH);
    }

    for (int first = 0; first < key_count; first += ROUND) {
        await_copy_groups<0>();
        __syncthreads();
        if (first + ROUND < key_count) fetch(first + ROUND);
        for (int key = AT_ONCE * warp; key < min(ROUND, key_count - first);
             key += AT_ONCE * WARPS) {
            const auto tokens = staged[first / ROUND % 2] + key;
            float logits[AT_ONCE][LANE_QUERIES];
#pragma unroll
            for (int k = 0; k < AT_ONCE; ++k) {
                const auto other = Floats<WIDTH>::load(tokens[k]);
#pragma unroll
                for (int q = 0; q < LANE_QUERIES; ++q) {
                    logits[k][q] = first + key + k < key_count ? 0 : -INF;
#pragma unroll
                    for (int j = 0; j < WIDTH; ++j) logits[k][q] += own[q][j] * other[j];
                }
            }
#pragma unroll
            for (int q = 0; q < LANE_QUERIES; ++q)
                running[q].raise_to(
                    fmaxf(fmaxf(logits[0][q], logits[1][q]), fmaxf(logits[2][q], logits[3][q])));
#pragma unroll
            for (int k = 0; k < AT_ONCE; ++k) {
                const auto moments = Floats<VALUES>::load(tokens[k] + WIDTH);
#pragma unroll
                for (int q = 0; q < LANE_QUERIES; ++q) running[q].add(logits[k][q], moments, 1);
            }
        }
    }

    __syncthreads();
    const auto parts = reinterpret_cast<RunningMean(*)[QUERIES]>(staged);
#pragma unroll
    for (int q = 0; q < LANE_QUERIES; ++q) parts[warp][q * WARP + lane_index()] = running[q];
    __syncthreads();
    if (threadIdx.x >= min(QUERIES, query_count - first_query)) return;
    RunningMean all;
    for (int other = 0; other < WARPS; ++other) {
        const RunningMean part = parts[other][threadIdx.x];
        all.raise_to(part.highest);
        all.add(part.highest, part.sums, part.total);
    }
    Floats<WIDTH> mean{};
#pragma unroll
    for (int j = 0; j < MOMENTS; ++j) mean[j] = all.sums[j] / all.total;
    mean.store(means + (i64(image) * query_count + first_query + threadIdx.x) * WIDTH);
}

// A thread for each pixel, which solves the planes of the four cells around it.
KERNEL planes_of(const float* __restrict__ means, const float* __restrict__ ridges,
                 float* __restrict__ fitted, int batch, int height, int width) {
    const Pixel p(thread_index(), height, width);
    if (p.image >= batch) return;
    const int rows = ceil_div(height, CELL), columns = ceil_div(width, CELL);
    const auto at_pixel = [&](i64 cell) {
        const auto m = Floats<VALUES>::load(means + cell * WIDTH);
        const float mx = m[0], my = m[1], md = m[2], ridge = ridges[cell];
        const float xx = fmaxf(m[3] - mx * mx, 0) + ridge, yy = fmaxf(m[4] - my * my, 0) + ridge;
        const float xy = m[6] - mx * my, xd = m[7] - mx * md, yd = m[8] - my * md;
        const float inverse = 1 / fmaxf(xx * yy - xy * xy, LEAST_RIDGE * LEAST_RIDGE);
        const float across = (yy * xd - xy * yd) * inverse, down = (xx * yd - xy * xd) * inverse;
        const float scatter = sqrtf(fmaxf(m[5] - md * md - across * xd - down * yd, 0));
        const float d =
            md + across * (place_of(p.x, width) - mx) + down * (place_of(p.y, height) - my);
        return float2{DISPARITY_UNIT * d, m[MOMENTS - 1] * __expf(-DISPARITY_UNIT * scatter)};
    };
    const float2 blend = bilinear({p.y, rows, CELL * rows}, {p.x, columns, CELL * columns},
                                  i64(p.image) * rows * columns, columns, at_pixel);
    fitted[p.index] = blend.x, fitted[i64(batch) * height * width + p.index] = blend.y;
}
