// The three stages of plane_fit.py. They need the precision of float32: a plane's slope is a small
// difference of large moments, and so are the logits' squared distances.
#include "learned/bilinear.cuh"
#include "common/mma.cuh"

FROM_PYTHON(stereo.models.learned.plane_fit, CELL, CONTENT, AXES, HEAD, WIDTH, MOMENTS, PLACE_UNIT,
            DISPARITY_UNIT, LEAST_WEIGHT, PADDING_WEIGHT, LEAST_RIDGE, MOST_EXPONENT, NEARNESS_BIAS,
            RIDGE_BIAS);
FROM_PYTHON(stereo.models.learned.accelerated.plane_fit, WARPS, TILES);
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

#if FEATURES >= 75
// Four floats for the tensor cores, each as the sum of two halves.
struct Split {
    uint2 high, low;

    Split() = default;
    __device__ Split(float a, float b, float c, float d)
        : high{pack_halves(a, b), pack_halves(c, d)} {
        const float2 first = unpack_halves(high.x), second = unpack_halves(high.y);
        low = {pack_halves(a - first.x, b - first.y), pack_halves(c - second.x, d - second.y)};
    }
    __device__ Split(const float* four, float factor)
        : Split(factor * four[0], factor * four[1], factor * four[2], factor * four[3]) {}
};

__device__ inline void multiply_split(float (&sums)[4], Split top, Split bottom, Split column) {
    multiply_tile(sums, top.low, bottom.low, column.high);
    multiply_tile(sums, top.high, bottom.high, column.low);
    multiply_tile(sums, top.high, bottom.high, column.high);
}

constexpr int KEYS = 16;      // in one step
constexpr float SHRINK = 16;  // Keys and values hold squares, which could exceed the largest half.
constexpr int TOTAL = MOMENTS, HIGHEST = MOMENTS + 1;  // A value of 1 sums the weights.
static_assert(WIDTH == 32 && HIGHEST < VALUES);

// A lane's part of one step's keys and values, as the two products want them.
struct Tokens {
    Floats<8> keys[2];
    float values[2][4];

    __device__ Tokens(const float* all_keys, const float* all_values, int first, int count) {
#pragma unroll
        for (int i = 0; i < 2; ++i) {
            keys[i] = Floats<8>::load(all_keys + min(first + tile_pixel(i), count - 1) * WIDTH +
                                      8 * quarter_index());
#pragma unroll
            for (int j = 0; j < 4; ++j)
                values[i][j] =
                    all_values[min(first + own_key(j), count - 1) * WIDTH + tile_pixel(i)];
        }
    }

    // The four whose logits a lane gets.
    __device__ static int own_key(int j) { return j / 2 * 8 + 2 * quarter_index() + j % 2; }
};

// There are too few queries to fill a card, so all warps of a block take the same tiles of them (see
// mma.cuh), each with a share of the keys. The softmax is summed as its logits come, relative to the
// highest so far.
KERNEL __launch_bounds__(WARPS* WARP)
attend(const float* __restrict__ queries, const float* __restrict__ keys,
       const float* __restrict__ values, float* __restrict__ means, int query_count,
       int key_count) {
    constexpr int QUERIES = TILES * TILE_PIXELS;
    const int blocks = ceil_div(query_count, QUERIES), image = blockIdx.x / blocks;
    const int first_query = blockIdx.x % blocks * QUERIES, warp = threadIdx.x / WARP;
    queries += i64(image) * query_count * WIDTH, means += i64(image) * query_count * WIDTH;
    keys += i64(image) * key_count * WIDTH, values += i64(image) * key_count * WIDTH;

    Split own[TILES][2][2];
    float highest[TILES][2], sums[TILES][2][4] = {};
#pragma unroll
    for (int i = 0; i < 2 * TILES; ++i) {
        const int query =
            min(first_query + i / 2 * TILE_PIXELS + tile_pixel(i % 2), query_count - 1);
        const auto part = Floats<8>::load(queries + query * WIDTH + 8 * quarter_index());
        own[i / 2][i % 2][0] = {part.values, 1}, own[i / 2][i % 2][1] = {part.values + 4, 1};
        highest[i / 2][i % 2] = -1e30f;
    }

    Tokens next(keys, values, KEYS * warp, key_count);
    for (int first = KEYS * warp; first < key_count; first += KEYS * WARPS) {
        Split others[2][2], moments[2];
#pragma unroll
        for (int i = 0; i < 2; ++i) {
            others[i][0] = {next.keys[i].values, 1 / SHRINK},
            others[i][1] = {next.keys[i].values + 4, 1 / SHRINK};
            moments[i] =
                tile_pixel(i) == TOTAL ? Split(1, 1, 1, 1) : Split(next.values[i], 1 / SHRINK);
        }
        next = {keys, values, first + KEYS * WARPS, key_count};
#pragma unroll
        for (int tile = 0; tile < TILES; ++tile) {
            float products[2][4] = {};
#pragma unroll
            for (int i = 0; i < 4; ++i)
                multiply_split(products[i % 2], own[tile][0][i / 2], own[tile][1][i / 2],
                               others[i % 2][i / 2]);
            Split weights[2];
#pragma unroll
            for (int side = 0; side < 2; ++side) {
                float logits[4], raised = highest[tile][side];
#pragma unroll
                for (int j = 0; j < 4; ++j) {
                    const bool exists = first + Tokens::own_key(j) < key_count;
                    logits[j] = exists ? SHRINK * products[j / 2][2 * side + j % 2] : -INF;
                    raised = fmaxf(raised, logits[j]);
                }
                raised = max_of_quarters(raised);
                const float factor = exp_to_normal(highest[tile][side] - raised);
                highest[tile][side] = raised;
#pragma unroll
                for (int j = 0; j < 4; ++j) {
                    logits[j] = exp_to_normal(logits[j] - raised);
                    sums[tile][j / 2][2 * side + j % 2] *= factor;
                }
                weights[side] = {logits, 1};
            }
#pragma unroll
            for (int i = 0; i < 2; ++i)
                multiply_split(sums[tile][i], weights[0], weights[1], moments[i]);
        }
    }

    __shared__ Floats<VALUES> parts[WARPS][QUERIES];
#pragma unroll
    for (int i = 0; i < 2 * TILES; ++i)
#pragma unroll
        for (int j = 0; j < 4; ++j) {
            const int tile = i / 2, side = i % 2, column = Tokens::own_key(j);
            const float sum = sums[tile][j / 2][2 * side + j % 2];
            if (column <= HIGHEST)
                parts[warp][tile * TILE_PIXELS + tile_pixel(side)][column] =
                    column == HIGHEST ? highest[tile][side] : sum;
        }
    __syncthreads();
    if (threadIdx.x >= min(QUERIES, query_count - first_query)) return;

    float top = -INF, total = 0;
    for (const auto& part : parts) top = fmaxf(top, part[threadIdx.x][HIGHEST]);
    Floats<WIDTH> mean{};
    for (const auto& part : parts) {
        const Floats<VALUES> other = part[threadIdx.x];
        const float weight = exp_to_normal(other[HIGHEST] - top);
        total += weight * other[TOTAL];
#pragma unroll
        for (int j = 0; j < MOMENTS; ++j) mean[j] += weight * other[j];
    }
#pragma unroll
    for (int j = 0; j < MOMENTS; ++j) mean[j] *= SHRINK / total;
    mean.store(means + (first_query + threadIdx.x) * WIDTH);
}
#endif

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
