// What the learned networks are told about a pixel of an image (B, H, W): features (B, H, W, 8).
// A warp takes a strip of columns, a lane for each. It holds them in registers, and sums
// along a row with shuffles. The outer lanes serve only as context.
// Scalar: half bfloat16 float
#include "common/cells.cuh"
#include "learned/features.cuh"

FROM_PYTHON(stereo.models.learned.features, RADIUS, MIN_VARIANCE);
FROM_PYTHON(stereo.models.learned.accelerated.maps, STRIP_WIDTH, STRIP_HEIGHT);
constexpr int MARGIN =
    2 * RADIUS;  // The contrast is a window's mean of differences from such means.
static_assert(STRIP_WIDTH + 2 * MARGIN == WARP);

__device__ inline float fast_asinh(float value) {
    return copysignf(log_of_normal(fabsf(value) + root_of_normal(value * value + 1)), value);
}

__device__ inline float beside(float value, int distance) {
    return __shfl_sync(ALL_LANES, value, (lane_index() + distance) % WARP);
}

struct Strip {
    int height, width, image, top, x;

    __device__ Strip(int height, int width) : height(height), width(width) {
        const Pixel job(warp_index(), ceil_div(height, STRIP_HEIGHT), ceil_div(width, STRIP_WIDTH));
        image = job.image, top = job.y * STRIP_HEIGHT,
        x = job.x * STRIP_WIDTH + lane_index() - MARGIN;
    }

    __device__ bool is_inside(int row) const {
        return inside(top + row, height) && inside(x, width);
    }
    __device__ bool is_own(int row) const {
        return is_inside(row) && inside(lane_index() - MARGIN, STRIP_WIDTH);
    }
    __device__ i64 pixel(int row) const { return (i64(image) * height + top + row) * width + x; }

    // One over the number of a window's pixels that are in the image.
    __device__ float share(int row, int radius) const {
        const auto span = [&](int at, int size) {
            return max(min(at + radius, size - 1) - max(at - radius, 0) + 1, 1);
        };
        return __fdividef(1, span(top + row, height) * span(x, width));
    }
};

// A lane's values in the strip's rows and EXTRA more at each end. They are 0 outside the image.
template <int EXTRA> struct Column {
    float values[STRIP_HEIGHT + 2 * EXTRA];

    __device__ float operator[](int row) const { return values[row + EXTRA]; }

    template <class Value> __device__ static Column of(const Strip& strip, Value value) {
        Column column;
#pragma unroll
        for (int row = -EXTRA; row < STRIP_HEIGHT + EXTRA; ++row)
            column.values[row + EXTRA] = strip.is_inside(row) ? value(row) : 0;
        return column;
    }

    __device__ static Column load(const Strip& strip, const float* plane) {
        const float* first = plane + i64(strip.top) * strip.width + strip.x;
        return of(strip, [&](int row) { return first[row * strip.width]; });
    }

    // Over the part of each window that is in the image.
    template <int REACH> __device__ Column<EXTRA - REACH> box_means(const Strip& strip) const {
        Column<EXTRA - REACH> means;
#pragma unroll
        for (int i = 0; i < STRIP_HEIGHT + 2 * (EXTRA - REACH); ++i) {
            float down = 0;
#pragma unroll
            for (int j = 0; j <= 2 * REACH; ++j) down += values[i + j];
            float sum = down;
#pragma unroll
            for (int j = 1; j <= REACH; ++j) sum += beside(down, j) + beside(down, WARP - j);
            means.values[i] = sum * strip.share(i + REACH - EXTRA, REACH);
        }
        return means;
    }
};

struct Surroundings {
    Column<MARGIN> intensity;
    Column<RADIUS> means;
    Column<0> variances;

    __device__ Surroundings(const Strip& strip, const float* grey)
        : intensity(Column<MARGIN>::load(strip, grey)), means(intensity.box_means<RADIUS>(strip)) {
        const auto squares =
            Column<RADIUS>::of(strip, [&](int row) { return detail(row) * detail(row); });
        variances = squares.box_means<RADIUS>(strip);
    }

    __device__ float detail(int row) const { return intensity[row] - means[row]; }
    __device__ float contrast(int row) const {
        return root_of_normal(variances[row] + MIN_VARIANCE);
    }
    __device__ float relative_detail(int row) const {
        return __fdividef(detail(row), contrast(row));
    }
};

// The `images` are the left views and then the right ones.
KERNEL descriptor_inputs(const float* __restrict__ views, Scalar* __restrict__ features, int images,
                         int height, int width) {
    const Strip strip(height, width);
    if (strip.image >= images) return;
    const i64 area = i64(height) * width, plane = images / 2 * area;
    const float* grey =
        views + strip.image * area + (strip.image >= images / 2) * (COLOURS - 1) * plane;
    const auto blue = Column<RADIUS>::load(strip, grey + plane),
               red = Column<RADIUS>::load(strip, grey + 2 * plane);
    const Surroundings s(strip, grey);
    const auto fine_means = s.intensity.box_means<1>(strip);
    const auto blue_means = blue.box_means<RADIUS>(strip), red_means = red.box_means<RADIUS>(strip);
#pragma unroll
    for (int row = 0; row < STRIP_HEIGHT; ++row) {
        const float values[CELLS] = {
            0.3f * s.intensity[row],
            s.relative_detail(row),
            fast_asinh(8 * (s.intensity[row] - fine_means[row])),
            blue[row],
            red[row],
            fast_asinh(8 * (blue[row] - blue_means[row])),
            fast_asinh(8 * (red[row] - red_means[row])),
        };
        if (strip.is_own(row)) store_cells(features + strip.pixel(row) * CELLS, values);
    }
}

// The default planes of config.py.
KERNEL pixel_planes(const float* __restrict__ grey, const float* __restrict__ lowest,
                    const float* __restrict__ margin, const float* __restrict__ consistent,
                    float* __restrict__ planes, int images, int height, int width) {
    const Strip strip(height, width);
    if (strip.image >= images) return;
    const i64 corner = i64(strip.image) * height * width;
    const auto totals = Column<0>::load(strip, lowest + corner),
               leads = Column<0>::load(strip, margin + corner),
               checks = Column<0>::load(strip, consistent + corner);
    const Surroundings s(strip, grey + corner);
#pragma unroll
    for (int row = 0; row < STRIP_HEIGHT; ++row) {
        const float own = s.intensity[row];
        const float left = beside(own, WARP - (strip.x > 0)),
                    right = beside(own, strip.x < width - 1);
        const float above = strip.top + row > 0 ? s.intensity[row - 1] : own;
        const float below = strip.top + row < height - 1 ? s.intensity[row + 1] : own;
        const float values[CELLS] = {
            own / 2,
            s.relative_detail(row),
            fast_asinh(15 * s.contrast(row)) / 2,
            fast_asinh(7.5f * (right - left)) / 2,
            fast_asinh(7.5f * (below - above)) / 2,
            totals[row],
            fast_asinh(4 * leads[row]) / 2,
            checks[row],
        };
        if (strip.is_own(row)) store_cells(planes + strip.pixel(row) * CELLS, values);
    }
}
