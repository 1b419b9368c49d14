// Weighted means of maps (B, H, W) over cells, in two steps. `sums` and `weight_sums` are (B, rows,
// columns): each cell's mean of value times weight, and its mean weight.
// shrink_to_cells: four lanes for each cell. enlarge_cells: a thread for each pixel.
#include "common/common.cuh"

FROM_PYTHON(stereo.models.learned.evidence, MIN_WEIGHT);
FROM_PYTHON(stereo.models.learned.accelerated.maps, LANES_PER_CELL);

// Pixel `index` of a side that is resized from `source` to `target` pixels.
struct Resampled {
    int first, second;
    float share;

    __device__ Resampled(int index, int source, int target) {
        const float position = fmaxf((index + 0.5f) * (float(source) / target) - 0.5f, 0);
        first = position, second = min(first + 1, source - 1);
        share = position - first;
    }
};

template <class Read>
__device__ inline float2 bilinear(Resampled y, Resampled x, i64 corner, int width, Read read) {
    const auto mix = [](float2 a, float2 b, float share) {
        return float2{a.x + share * (b.x - a.x), a.y + share * (b.y - a.y)};
    };
    const auto along = [&](i64 row) {
        return mix(read(row + x.first), read(row + x.second), x.share);
    };
    return mix(along(corner + i64(y.first) * width), along(corner + i64(y.second) * width),
               y.share);
}

// The maps are stretched until cells of `step` pixels tile them. If they are `raw` they hold values
// and weights, and otherwise the sums of smaller cells.
KERNEL shrink_to_cells(const float* __restrict__ values, const float* __restrict__ weights,
                       float* __restrict__ sums, float* __restrict__ weight_sums, int batch,
                       int height, int width, int step, bool raw) {
    const int rows = ceil_div(height, step), columns = ceil_div(width, step);
    const i64 cells = i64(batch) * rows * columns;
    const Pixel cell(thread_index() / LANES_PER_CELL, rows, columns);
    const auto read = [&](i64 i) {
        const float weight = weights[i] + (raw ? MIN_WEIGHT : 0);
        return float2{raw ? values[i] * weight : values[i], weight};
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
        sums[cell.index] = sum.x / (step * step), weight_sums[cell.index] = sum.y / (step * step);
}

// Fills one plane of the means and of the mean weights in `output`, which is (2, planes, B, H, W).
KERNEL enlarge_cells(const float* __restrict__ sums, const float* __restrict__ weight_sums,
                     float* __restrict__ output, int plane, int planes, int batch, int height,
                     int width, int rows, int columns) {
    const Pixel p(thread_index(), height, width);
    if (p.image >= batch) return;
    const i64 pixels = i64(batch) * height * width;
    const float2 sum =
        bilinear({p.y, rows, height}, {p.x, columns, width}, i64(p.image) * rows * columns, columns,
                 [&](i64 i) { return float2{sums[i], weight_sums[i]}; });
    output[plane * pixels + p.index] = sum.x / sum.y;
    output[(planes + plane) * pixels + p.index] = sum.y;
}
