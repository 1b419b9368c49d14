// The census method's SGM, first half, in one launch (see census_path.cuh). A warp takes four
// neighbouring paths that run up or down, or one of a row's two paths as far as the middle.
// `volumes` is (paths - 1, B, H, W, pitch), and the rows' paths share the first. What cells past
// `count` hold is not defined.
// With four paths and two `shares`, two warps divide each strip's columns between them.
// Size: 4 8 16 32 128
#include "census/census_strips.cuh"

FROM_PYTHON(stereo.ops.census.census_sgm, WARPS);
constexpr int MIN_BLOCKS = SIZE <= 8 ? 6 : 1;  // to a multiprocessor

using Feed = StripFeed<0, SIZE <= 8 ? 6 * 1024 : 12 * 1024>;

struct Writer {
    u8* volume;  // at the image's first pixel, and this lane's cells
    int width, pitch;

    __device__ void operator()(int y, int x, const Path& path) const {
        u8* cells = offset_by(volume, y * width + x, pitch);
        // Streamed, so that the tables stay in the cache.
        if (lane_index() * SIZE < pitch && inside(x, width)) stream_words(cells, path.bytes());
    }
};

// Diagonals wrap round the sides of the image, so that all lines are equally long.
template <bool SLANTED> struct Cursor {
    int y, last_x;  // of the strip

    __device__ Place place(int height) const {
        const int copy = SLANTED ? STRIP - 1 - u32(last_x) % STRIP : 0;
        return {copy * height + y, int(u32(last_x) / STRIP)};
    }
    __device__ void move(int2 heading, int strips) {
        y += heading.y;
        if (!SLANTED) return;
        last_x += heading.x;
        if (!inside(last_x, STRIP * strips)) last_x -= heading.x * STRIP * strips;
    }
};

// Takes COUNT of the strip's lines, from its pixel FIRST on.
template <bool SLANTED, int FIRST = 0, int COUNT = STRIP>
__device__ void walk_columns(Feed& feed, const Bars& bars, Writer write, int2 heading,
                             int first_strip, int height, int strips, int p1) {
    Cursor<SLANTED> here{heading.y > 0 ? 0 : height - 1, STRIP * first_strip + STRIP - 1},
        ahead = here;
    const auto advance = [&] {
        feed.advance(ahead.place(height), inside(ahead.y, height));
        ahead.move(heading, strips);
    };
#pragma unroll 1
    for (int step = 0; step < Feed::AHEAD; ++step) advance();

    Path paths[COUNT];
#pragma unroll 1
    for (int left = height; left > 0; left -= STEPS_PER_REBASE) {
#pragma unroll 1
        for (int step = min(left, STEPS_PER_REBASE); step > 0; --step) {
            advance();
            const Strip strip = feed.strip(here.place(height), bars);
            const int x = here.last_x - (STRIP - 1) + FIRST;
#pragma unroll
            for (int k = 0; k < COUNT; ++k)
                paths[k].advance(strip.costs[FIRST + k], p1 * BOTH, strip.p2(FIRST + k));
#pragma unroll
            for (int k = 0; k < COUNT; ++k) write(here.y, x + k, paths[k]);
            here.move(heading, strips);
        }
#pragma unroll
        for (Path& path : paths) path.rebase();
    }
}

template <int SENSE>
__device__ void walk_row(Feed& feed, const Bars& bars, Writer write, int y, int first, int count,
                         int p1) {
    Path path;
    for_strips_of_row<SENSE>(feed, bars, y, first, count,
                             [&](Place place, const Strip& strip, int) {
                                 path.rebase();
                                 FOR_STRIP (int step = 0; step < STRIP; ++step) {
                                     const int k = SENSE > 0 ? step : STRIP - 1 - step;
                                     path.advance(strip.costs[k], p1 * BOTH, strip.p2(k));
                                     write(y, STRIP * place.strip + k, path);
                                 }
                             });
}

KERNEL __launch_bounds__(WARPS* WARP, MIN_BLOCKS)
census_paths(const u32* __restrict__ tables, u8* __restrict__ volumes, int batch, int height,
             int width, int copies, int strips, int count, int pitch, int p1, int paths,
             int shares) {
    // Columns go first, since a warp has the most to do for them.
    const i64 column_warps = i64(paths - 2) * batch * strips * shares, warp = warp_index();
    const bool is_row = warp >= column_warps;
    const Pixel job =
        is_row ? Pixel(warp - column_warps, batch, height) : Pixel(warp, batch, strips * shares);
    const int path_index = job.image + (is_row ? 0 : 2), image = job.y;
    if (is_row && path_index >= 2) return;

    __shared__ Feed::Ring rings[WARPS];
    Feed feed(rings[warp % WARPS], {tables, batch, image, copies * height, strips, path_index});
    const Bars bars(count, BARRED);
    const i64 first_pixel = (i64(max(path_index - 1, 0)) * batch + image) * height * width;
    const Writer write{volumes + first_pixel * pitch + lane_index() * SIZE, width, pitch};
    const int middle = meeting_strip(width), end = ceil_div(width, STRIP);
    const int2 heading = heading_of(path_index);
    if (path_index >= 4)
        walk_columns<true>(feed, bars, write, heading, job.x, height, strips, p1);
    else if (!is_row && shares == 1)
        walk_columns<false>(feed, bars, write, heading, job.x, height, strips, p1);
    else if (!is_row && job.x % 2 == 0)
        walk_columns<false, 0, 2>(feed, bars, write, heading, job.x / 2, height, strips, p1);
    else if (!is_row)
        walk_columns<false, 2, 2>(feed, bars, write, heading, job.x / 2, height, strips, p1);
    else if (path_index == 0)
        walk_row<1>(feed, bars, write, job.x, 0, middle, p1);
    else
        walk_row<-1>(feed, bars, write, job.x, end - 1, end - middle, p1);
}
