// Weighted means of maps (B, H, W) over cells, in two steps. `sums` is (2, B, rows, columns): each
// cell's mean of value times weight, and its mean weight.
// And the proposals that are made of such means, as proposals_around in evidence.py gives them.
#include "learned/bilinear.cuh"

FROM_PYTHON(stereo.models.learned.evidence, MIN_WEIGHT, MEAN_STEP, BACKGROUND_STEP,
            BACKGROUND_REACH);
FROM_PYTHON(stereo.models.learned.accelerated.maps, LANES_PER_CELL, BACKGROUND_THREADS);

// Four lanes for each cell. The maps are stretched until cells of `step` pixels tile them. They hold
// values, and weights still to be raised to this `power`; or with 0 the sums of smaller cells.
// Without `weights`, those follow the values.
KERNEL shrink_to_cells(const float* __restrict__ values, const float* __restrict__ weights,
                       float* __restrict__ sums, int batch, int height, int width, int step,
                       int power) {
    weights = weights ? weights : values + i64(batch) * height * width;
    const int rows = ceil_div(height, step), columns = ceil_div(width, step);
    const i64 cells = i64(batch) * rows * columns;
    const Pixel cell(thread_index() / LANES_PER_CELL, rows, columns);
    const auto read = [&](i64 i) {
        if (power == 0) return float2{values[i], weights[i]};
        const float weight = weights[i] * (power == 2 ? weights[i] : 1) + MIN_WEIGHT;
        return float2{values[i] * weight, weight};
    };

    float2 sum{0, 0};
    for (int j = threadIdx.x % LANES_PER_CELL; j < step && cell.index < cells;
         j += LANES_PER_CELL) {
        const Resampled x(cell.x * step + j, width, columns * step);
#pragma unroll 4
        for (int i = 0; i < step; ++i) {
            const Resampled y(cell.y * step + i, height, rows * step);
            const float2 sample = bilinear(y, x, i64(cell.image) * height * width, width, read);
            sum.x += sample.x, sum.y += sample.y;
        }
    }
    for (int distance = 1; distance < LANES_PER_CELL; distance *= 2) {
        sum.x += __shfl_xor_sync(ALL_LANES, sum.x, distance);
        sum.y += __shfl_xor_sync(ALL_LANES, sum.y, distance);
    }
    if (cell.index < cells && threadIdx.x % LANES_PER_CELL == 0)
        sums[cell.index] = sum.x / (step * step), sums[cells + cell.index] = sum.y / (step * step);
}

// The mean and the mean weight at a pixel, from sums (2, B, rows, columns) of cells of `size` pixels.
__device__ inline float2 mean_at(const float* sums, int size, Pixel p, int batch, int height,
                                 int width) {
    const int rows = ceil_div(height, size), columns = ceil_div(width, size);
    const float* weights = sums + i64(batch) * rows * columns;
    const float2 sum =
        bilinear({p.y, rows, height}, {p.x, columns, width}, i64(p.image) * rows * columns, columns,
                 [&](i64 i) { return float2{sums[i], weights[i]}; });
    return {sum.x / sum.y, sum.y};
}

// A thread for each pixel.
KERNEL enlarge_cells(const float* __restrict__ sums, float* __restrict__ means, int batch,
                     int height, int width, int size) {
    const Pixel p(thread_index(), height, width);
    if (p.image < batch) means[p.index] = mean_at(sums, size, p, batch, height, width).x;
}

__device__ inline float block_min(float value) {
    __shared__ float of_warps[BACKGROUND_THREADS / WARP];
    static_assert(BACKGROUND_THREADS == WARP * WARP);
    value = warp_min(value);
    __syncthreads();
    if (lane_index() == 0) of_warps[threadIdx.x / WARP] = value;
    __syncthreads();
    return warp_min(of_warps[lane_index()]);
}

// A block for each image. `farthest` is (B, 3, rows, columns) for the samples of the means: the
// least sure disparity nearby or else infinity, the least of all, and room for a step between.
KERNEL __launch_bounds__(BACKGROUND_THREADS)
farthest_surfaces(const float* __restrict__ sums, float* farthest, int batch, int height,
                  int width) {
    const int rows = ceil_div(height, BACKGROUND_STEP), columns = ceil_div(width, BACKGROUND_STEP);
    const int count = rows * columns;
    float *nearby = farthest + 3 * count * i64(blockIdx.x), *anywhere = nearby + count;
    float *weights = anywhere, *of_row = anywhere + count;
    const auto least_around = [](const float* middle, int place, int size, int stride) {
        float least = INF;
#pragma unroll
        for (int i = -BACKGROUND_REACH; i <= BACKGROUND_REACH; ++i)
            least = fminf(least, middle[(clamp(place + i, 0, size - 1) - place) * stride]);
        return least;
    };

    float most_weight = 0, least = INF;
    for (int i = threadIdx.x; i < count; i += BACKGROUND_THREADS) {
        const i64 y = i64(blockIdx.x) * height + i / columns * BACKGROUND_STEP;
        const Pixel p(y * width + i % columns * BACKGROUND_STEP, height, width);
        const float2 mean = mean_at(sums, MEAN_STEP * MEAN_STEP, p, batch, height, width);
        nearby[i] = mean.x, weights[i] = mean.y, most_weight = fmaxf(most_weight, mean.y);
    }
    most_weight = -block_min(-most_weight);
    for (int i = threadIdx.x; i < count; i += BACKGROUND_THREADS) {
        if (weights[i] < most_weight / 2) nearby[i] = INF;
        least = fminf(least, nearby[i]);
    }
    least = block_min(least);
    for (int i = threadIdx.x; i < count; i += BACKGROUND_THREADS)
        of_row[i] = least_around(nearby + i, i % columns, columns, 1);
    __syncthreads();
    for (int i = threadIdx.x; i < count; i += BACKGROUND_THREADS)
        nearby[i] = least_around(of_row + i, i / columns, rows, columns), anywhere[i] = least;
}

// A thread for each pixel. `current` and `fitted` are (2, B, H, W), `given` is (2, `count`, B, H, W)
// and `proposals` (2, `total`, B, H, W). `large`, `fitted` and `farthest` may be absent.
KERNEL join_proposals(const float* __restrict__ current, const float* __restrict__ given,
                      const float* __restrict__ small, const float* __restrict__ medium,
                      const float* __restrict__ large, const float* __restrict__ fitted,
                      const float* __restrict__ farthest, float* __restrict__ proposals, int count,
                      int total, int batch, int height, int width) {
    const Pixel p(thread_index(), height, width);
    if (p.image >= batch) return;
    const i64 pixels = i64(batch) * height * width;
    float* next = proposals + p.index;
    const auto append = [&](float2 proposal) {
        next[0] = proposal.x, next[total * pixels] = proposal.y;
        next += pixels;
    };
    append({current[p.index], current[pixels + p.index]});
    for (int i = 1; i < count; ++i)
        append({given[i * pixels + p.index], given[(count + i) * pixels + p.index]});
    append(mean_at(small, MEAN_STEP, p, batch, height, width));
    append(mean_at(medium, MEAN_STEP * MEAN_STEP, p, batch, height, width));
    if (large) append(mean_at(large, MEAN_STEP * MEAN_STEP * MEAN_STEP, p, batch, height, width));
    if (fitted) append({fitted[p.index], fitted[pixels + p.index]});
    if (!farthest) return;

    const int columns = ceil_div(width, BACKGROUND_STEP);
    const i64 samples = ceil_div(height, BACKGROUND_STEP) * columns;
    farthest += 3 * samples * p.image + p.y / BACKGROUND_STEP * columns + p.x / BACKGROUND_STEP;
    const float nearby = farthest[0], anywhere = farthest[samples];
    append({anywhere, 1});
    append(nearby < INF ? float2{nearby, 1} : float2{anywhere, 0});
}
