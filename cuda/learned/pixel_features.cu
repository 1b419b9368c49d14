// What the learned networks are told about a pixel of an image (B, H, W): features (B, H, W, 8).
// A block takes a tile of 32 x 16 pixels, a thread for each, and first finds the local contrast in
// shared memory.
// Scalar: half bfloat16 float
#include "common/cells.cuh"
#include "learned/features.cuh"

FROM_PYTHON(stereo.models.learned.features, RADIUS, MIN_VARIANCE);
FROM_PYTHON(stereo.models.learned.accelerated.maps, ROWS);

// A tile with a margin, and 0 outside the image.
template <int MARGIN> struct Framed {
    static constexpr int TALL = ROWS + 2 * MARGIN, WIDE = WARP + 2 * MARGIN;
    float values[TALL][WIDE];

    __device__ float at(int row, int column) const { return values[row + MARGIN][column + MARGIN]; }

    __device__ float box_sum(int row, int column, int radius) const {
        float sum = 0;
#pragma unroll
        for (int i = -radius; i <= radius; ++i)
#pragma unroll
            for (int j = -radius; j <= radius; ++j) sum += at(row + i, column + j);
        return sum;
    }

    template <class Value>
    __device__ void fill(int top, int left, int height, int width, Value value) {
        for (int i = threadIdx.y * WARP + threadIdx.x; i < TALL * WIDE; i += ROWS * WARP) {
            const int row = i / WIDE - MARGIN, column = i % WIDE - MARGIN;
            const bool exists = inside(top + row, height) && inside(left + column, width);
            values[i / WIDE][i % WIDE] = exists ? value(row, column) : 0;
        }
        __syncthreads();
    }
};

// A block's tile of one image, and the thread's pixel in it.
struct Tile {
    int height, width, image, top, left, row, column;

    __device__ Tile(int height, int width)
        : height(height), width(width), row(threadIdx.y), column(threadIdx.x) {
        const Pixel tile(blockIdx.x, ceil_div(height, ROWS), ceil_div(width, WARP));
        image = tile.image, top = tile.y * ROWS, left = tile.x * WARP;
    }

    __device__ bool exists() const { return top + row < height && left + column < width; }
    __device__ i64 pixel() const {
        return (i64(image) * height + top + row) * width + left + column;
    }

    template <int MARGIN> __device__ void load(Framed<MARGIN>& frame, const float* plane) const {
        const float* corner = plane + i64(top) * width + left;
        frame.fill(top, left, height, width, [&](int i, int j) { return corner[i * width + j]; });
    }

    // Over the part of the window that is in the image.
    template <int MARGIN>
    __device__ float box_mean(const Framed<MARGIN>& frame, int i, int j, int radius) const {
        const auto span = [&](int at, int size) {
            return min(at + radius, size - 1) - max(at - radius, 0) + 1;
        };
        return frame.box_sum(i, j, radius) / (span(top + i, height) * span(left + j, width));
    }

    template <int MARGIN>
    __device__ float detail(const Framed<MARGIN>& frame, int i, int j, int radius) const {
        return frame.at(i, j) - box_mean(frame, i, j, radius);
    }
};

struct Surroundings {
    float intensity, fine_detail, detail, contrast;
    float horizontal, vertical;  // central differences

    __device__ Surroundings(const Tile& tile, const float* grey) {
        __shared__ Framed<2 * RADIUS> image;
        __shared__ Framed<RADIUS> squares;
        tile.load(image, grey);
        squares.fill(tile.top, tile.left, tile.height, tile.width, [&](int i, int j) {
            const float detail = tile.detail(image, i, j, RADIUS);
            return detail * detail;
        });

        const int row = tile.row, column = tile.column, y = tile.top + row, x = tile.left + column;
        intensity = image.at(row, column);
        fine_detail = tile.detail(image, row, column, 1);
        detail = tile.detail(image, row, column, RADIUS);
        contrast = sqrtf(tile.box_mean(squares, row, column, RADIUS) + MIN_VARIANCE);
        horizontal = image.at(row, column + (x < tile.width - 1)) - image.at(row, column - (x > 0));
        vertical = image.at(row + (y < tile.height - 1), column) - image.at(row - (y > 0), column);
    }
};

// The `images` are the left views and then the right ones.
KERNEL __launch_bounds__(ROWS* WARP)
descriptor_inputs(const float* __restrict__ views, Scalar* __restrict__ features, int images,
                  int height, int width) {
    const Tile tile(height, width);
    const i64 area = i64(height) * width, plane = images / 2 * area;
    const float* grey =
        views + tile.image * area + (tile.image >= images / 2) * (COLOURS - 1) * plane;
    const Surroundings s(tile, grey);
    float values[CELLS] = {0.3f * s.intensity, s.detail / s.contrast, asinhf(8 * s.fine_detail)};

    __shared__ Framed<RADIUS> colours[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
        tile.load(colours[i], grey + (1 + i) * plane);
        values[3 + i] = colours[i].at(tile.row, tile.column);
        values[5 + i] = asinhf(8 * tile.detail(colours[i], tile.row, tile.column, RADIUS));
    }
    if (tile.exists()) store_cells(features + tile.pixel() * CELLS, values);
}

// The default planes of config.py.
KERNEL __launch_bounds__(ROWS* WARP)
pixel_planes(const float* __restrict__ grey, const float* __restrict__ lowest,
             const float* __restrict__ margin, const float* __restrict__ consistent,
             float* __restrict__ planes, int images, int height, int width) {
    const Tile tile(height, width);
    const Surroundings s(tile, grey + i64(tile.image) * height * width);
    if (!tile.exists()) return;
    const i64 pixel = tile.pixel();
    const float values[CELLS] = {
        s.intensity / 2,
        s.detail / s.contrast,
        asinhf(15 * s.contrast) / 2,
        asinhf(7.5f * s.horizontal) / 2,
        asinhf(7.5f * s.vertical) / 2,
        lowest[pixel],
        asinhf(4 * margin[pixel]) / 2,
        consistent[pixel],
    };
    store_cells(planes + pixel * CELLS, values);
}
