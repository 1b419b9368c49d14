// The census method's SGM, first half, in one launch (see census_walk.cuh). A warp takes four
// neighbouring paths that run up or down, or one of a row's two paths as far as the middle.
// `volumes` is (paths - 1, B, H, W, pitch), and the rows' paths share the first. What cells past
// `count` hold is not defined.
// Size: 4 8 16 32 128
#include "census_walk.cuh"

constexpr int WARPS = 4;
constexpr int MIN_BLOCKS = SIZE <= 8 ? 6 : 1;  // to a multiprocessor

struct Writer {
    u8* volume;  // at the image's first pixel, and this lane's cells
    int width, pitch;

    __device__ void operator()(int y, int x, const Path& path) const {
        // Streamed, so that the tables stay in the cache.
        if (lane_index() * SIZE < pitch && inside(x, width))
            stream_words(offset_by(volume, y * width + x, pitch), path.bytes());
    }
};

// Diagonals wrap round the sides of the image, so that all lines are equally long. `place` is the
// strip's last column.
__device__ inline void walk_columns(StripReader& reader, const Bars& bars, Writer write, int2 heading,
                                    int place, int height, int strips, int p1) {
    int y = heading.y > 0 ? 0 : height - 1;
    const auto fetch = [&] { reader.fetch((STRIP - 1 - place % STRIP) * height + y, place / STRIP); };
    Path paths[STRIP];
    fetch();
#pragma unroll 1
    for (int step = 0; step < height; ++step) {
        const int row = y, first_x = place - (STRIP - 1);
        const Strip strip = reader.take(bars);
        y += heading.y, place += heading.x;
        if (!inside(place, STRIP * strips)) place -= heading.x * STRIP * strips;
        if (step + 1 < height) fetch();
        if (step % (STRIP * STRIPS_PER_ROUND) == 0) {
#pragma unroll
            for (Path& path : paths) path.rebase();
        }
#pragma unroll
        for (int k = 0; k < STRIP; ++k) paths[k].advance(strip.costs[k], p1 * BOTH, strip.p2(k));
#pragma unroll
        for (int k = 0; k < STRIP; ++k) write(row, first_x + k, paths[k]);
    }
}

KERNEL __launch_bounds__(WARPS * WARP, MIN_BLOCKS)
census_paths(const u32* __restrict__ words, const u32* __restrict__ jumps,
             const u32* __restrict__ partners, u8* __restrict__ volumes, int batch, int height,
             int width, int copies, int strips, int count, int pitch, int p1, int paths) {
    // Columns go first, since a warp has the most to do for them.
    const i64 column_warps = i64(paths - 2) * batch * strips, warp = warp_index();
    const bool is_row = warp >= column_warps;
    const Pixel job = is_row ? Pixel(warp - column_warps, batch, height) : Pixel(warp, batch, strips);
    const int path_index = job.image + (is_row ? 0 : 2), image = job.y;
    if (is_row && path_index >= 2) return;

    StripReader reader(words, jumps, partners, batch, image, copies * height, strips, pitch, path_index);
    const Bars bars(count);
    const i64 first_pixel = (i64(max(path_index - 1, 0)) * batch + image) * height * width;
    const Writer write{volumes + first_pixel * pitch + lane_index() * SIZE, width, pitch};
    if (!is_row)
        return walk_columns(reader, bars, write, heading_of(path_index), STRIP * job.x + STRIP - 1, height, strips, p1);

    Path path;
    const int y = job.x, middle = meeting_strip(width), end = ceil_div(width, STRIP);
    const auto visit = [&](int strip, int k, int, bool) { write(y, STRIP * strip + k, path); };
    if (path_index == 0) walk_row<1>(reader, bars, path, y, 0, middle, p1, visit, [](int) {});
    else walk_row<-1>(reader, bars, path, y, end - 1, end - middle, p1, visit, [](int) {});
}
