// The census method's SGM, first half: every path that runs up or down, and each row's two paths up
// to its middle, in one launch (see census_walk.cuh). `volumes` is (paths - 1, B, H, W, pitch), and
// the rows' paths share the first. What cells past `count` hold is not defined.
// Size: 4 8 16 32 128
#include "census_walk.cuh"

constexpr int WARPS = 4;
constexpr int MIN_BLOCKS = SIZE <= 8 ? 6 : 1;  // to a multiprocessor
constexpr int BUNDLE = 4 * WARPS;              // lines that four blocks share out
constexpr int BATCH = SIZE <= 8 ? 4 : SIZE <= 16 ? 2 : 1;

struct Writer {
    u8* volume;  // at this lane's cells
    int pitch;

    __device__ void visit(int, int, u32 pixel, const Path& path) const {
        // Marked as the first to leave the cache, which keeps the tables in it.
        if (lane_index() * SIZE < pitch && pixel != NO_PIXEL) stream_words(offset_by(volume, pixel, pitch), path.bytes());
    }
    __device__ void announce(u32) const {}
    __device__ void fetch(Words<BATCH>) const {}
    __device__ void absorb() const {}
    __device__ void end_round(int) const {}
};

KERNEL __launch_bounds__(WARPS * WARP, MIN_BLOCKS)
census_paths(const u32* __restrict__ guides, const u32* __restrict__ partners,
             u8* __restrict__ volumes, int batch, int height, int width, int count, int pitch,
             int length, int p1) {
    // Rows go first, since they are usually the longest chains of dependent steps.
    const int row_blocks = 4 * ceil_div(height, BUNDLE), column_blocks = 4 * ceil_div(width, BUNDLE);
    const bool is_row = blockIdx.x < 2 * batch * row_blocks;
    const Pixel job = is_row ? Pixel(blockIdx.x, batch, row_blocks)
                             : Pixel(blockIdx.x - 2 * batch * row_blocks, batch, column_blocks);
    const int path_index = job.image + (is_row ? 0 : 2), image = job.y, warp = uniform(threadIdx.x / WARP);
    // Columns four apart read the same entries of `partners`, so they share a block and its cache.
    const int index = job.x / 4 * BUNDLE + 4 * warp + job.x % 4;
    if (index >= (is_row ? height : width)) return;

    __shared__ Plans plans[WARPS];
    const Line line(guides, partners, image, height, width, length, index, path_index);
    const i64 first_pixel = (i64(max(path_index - 1, 0)) * batch + image) * height * width;
    Writer writer{volumes + first_pixel * pitch + lane_index() * SIZE, pitch};
    Path path(count);
    walk<BATCH>(line, 0, is_row ? line.meeting() : height, path, plans[warp], pitch, p1, writer);
}
