// Brings a warp the strips of its line (see census_transform.cu for the tables) and counts their costs.
// While volumes are being written a load takes as long as several steps, so strips are copied into
// a ring in shared memory well ahead of their use. Those of a range too long for that are read in
// place.
#pragma once

#include "census/census_path.cuh"

FROM_PYTHON(stereo.ops.census.census_sgm, STRIP);

// A loop over a strip's steps. Long ranges gain nothing from overlapping them.
#if SIZE > 16
#define FOR_STRIP _Pragma("unroll 1") for
#else
#define FOR_STRIP _Pragma("unroll") for
#endif

struct Strip {
    Quad costs[STRIP][QUADS];
    u32 jumps;

    __device__ u32 p2(int pixel) const { return __byte_perm(jumps, 0, 0x4040 + 0x101 * pixel); }
};

// A strip's row of the tables, and its index in that row.
struct Place {
    int row, strip;
};

// One image's tables, as one path reads them. An entry is four words, and a strip's entries have the
// same index in all tables.
struct Tables {
    const Words<4>* partners;
    i64 entries;  // of one table
    int strips, path;

    __device__ Tables(const u32* all, int batch, int image, int rows, int strips, int path)
        : strips(strips), path(path) {
        partners = reinterpret_cast<const Words<4>*>(all) + i64(image) * rows * length();
        entries = i64(batch) * rows * length();
    }

    __device__ int length() const { return strips + SIZE * WARP / 4; }
    __device__ u32 index(Place p) const { return p.row * length() + strips - 1 - p.strip; }
    __device__ const Words<4>* words() const { return partners + entries; }
    __device__ const Words<4>* jumps() const { return partners + (2 + path / 4) * entries; }
};

// A row's volumes: `bytes` apart, with `first` at the first one's first pixel of the row.
struct RowVolumes {
    const u8* first;
    i64 bytes;
    int width, pitch;
};

// What one strip needs, with its cells of so many VOLUMES.
template <int VOLUMES> struct alignas(16) Stage {
    Words<4> partners[QUADS * WARP + 1], words, jumps;
    u8 cells[VOLUMES * STRIP * SIZE * WARP + 16];
};

// The ring of one warp has as many stages as fit into BUDGET bytes.
template <int VOLUMES, int BUDGET> class StripFeed {
    static constexpr int DEPTH = BUDGET / sizeof(Stage<VOLUMES>);
    static constexpr bool STAGED = DEPTH >= 2;

public:
    static constexpr int AHEAD = STAGED ? DEPTH - 1 : 0;
    struct alignas(16) Ring {
        u8 bytes[STAGED ? DEPTH * sizeof(Stage<VOLUMES>) : 16];
    };

    __device__ StripFeed(Ring& ring, const Tables& tables, RowVolumes volumes = {})
        : stages(reinterpret_cast<Stage<VOLUMES>*>(ring.bytes)),
          tables(tables),
          volumes(volumes),
          first_cell(min(lane_index() * SIZE, volumes.pitch - SIZE)),
          own_partners(tables.partners + lane_index()),
          own_rest(lane_index() == 0   ? tables.partners + QUADS * WARP
                   : lane_index() == 1 ? tables.words()
                                       : tables.jumps()) {}

    // Moves on to the strip that was requested AHEAD calls ago, and requests another into the stage
    // that it leaves. Call it past the end of the line too.
    __device__ void advance(Place ahead, bool exists) {
        if constexpr (STAGED) {
            Stage<VOLUMES>& freed = stages[current];
            current = current + 1 < DEPTH ? current + 1 : 0;
            await_copy_groups<AHEAD - 1>();
            __syncwarp();
            request(freed, ahead, exists);
            end_copy_group();
        }
    }

    __device__ Strip strip(Place place, const Bars& bars) const {
        const auto& stage = stages[current];
        const u32 index = tables.index(place);
        const Words<4>* partners =
            (STAGED ? stage.partners : tables.partners + index) + lane_index() * QUADS;
        const Words<4> own = STAGED ? stage.words : tables.words()[index];
        Strip strip;
        strip.jumps = (STAGED ? stage.jumps : tables.jumps()[index])[tables.path % 4];
        Words<4> others[2] = {{}, partners[0]};
        FOR_CELLS (int i = 0; i < QUADS; ++i) {
            others[0] = others[1], others[1] = partners[i + 1];
#pragma unroll
            for (int k = 0; k < STRIP; ++k) {
                const auto cost = [&](int cell) {
                    const int index = STRIP - 1 - k + cell;
                    return __popc(own[k] ^ others[index / 4][index % 4]);
                };
                strip.costs[k][i] = {multiply_add(cost(2), 0x10000, cost(0)) + bars.cells[i].even,
                                     multiply_add(cost(3), 0x10000, cost(1)) + bars.cells[i].odd};
            }
        }
        return strip;
    }

    // This lane's cells of pixel k of the strip. Past the end of the row they may be anything.
    __device__ Words<QUADS> cells(Place place, int volume, int k) const {
        if constexpr (!STAGED)
            return stored(volume, min(STRIP * place.strip + k, volumes.width - 1));
        return load_words<QUADS>(stages[current].cells + volume * STRIP_BYTES + k * volumes.pitch +
                                 first_cell);
    }

    __device__ Words<QUADS> stored(int volume, int x) const {
        return load_words<QUADS>(in_place(volume, x) + first_cell);
    }

private:
    static constexpr int STRIP_BYTES = STRIP * SIZE * WARP;

    Stage<VOLUMES>* const stages;
    const Tables tables;
    const RowVolumes volumes;
    const int first_cell;  // lanes past the pitch repeat the last cells
    // The lanes take the partners in turns, and the first three the rest of the tables' entries.
    const Words<4>*const own_partners, *const own_rest;
    int current = 0;

    __device__ const u8* in_place(int volume, int x) const {
        return offset_by(volumes.first + volume * volumes.bytes, x, volumes.pitch);
    }

    __device__ void request(Stage<VOLUMES>& stage, Place place, bool exists) const {
        Words<4>* const target = stage.partners + lane_index();
        const u32 index = tables.index(place);
#pragma unroll
        for (int i = 0; i < QUADS; ++i)
            copy_async_if(exists, target + i * WARP, own_partners + index + i * WARP);
        copy_async_if(exists && lane_index() < 3, target + QUADS * WARP, own_rest + index);

        const int x = STRIP * place.strip, bytes = min(STRIP, volumes.width - x) * volumes.pitch;
#pragma unroll
        for (int volume = 0; volume < VOLUMES; ++volume)
#pragma unroll
            for (int i = 0; i < QUADS; ++i) {
                const int at = 16 * (i * WARP + lane_index());
                copy_async_if(exists && at < bytes, stage.cells + volume * STRIP_BYTES + at,
                              in_place(volume, x) + at);
            }
    }
};

// A row's two paths each cover one side of this strip's left edge first.
__device__ inline int meeting_strip(int width) { return ceil_div(width, STRIP) / 2; }

// Calls visit(place, strip, how many came before it) for `count` strips of row y from `first` on,
// rightwards if SENSE is 1 and leftwards if it is -1.
template <int SENSE, class Feed, class Visit>
__device__ void for_strips_of_row(Feed& feed, const Bars& bars, int y, int first, int count,
                                  Visit visit) {
    const auto place = [&](int index) { return Place{y, first + SENSE * index}; };
#pragma unroll 1
    for (int index = 0; index < Feed::AHEAD; ++index) feed.advance(place(index), index < count);
#pragma unroll 1
    for (int index = 0; index < count; ++index) {
        feed.advance(place(index + Feed::AHEAD), index + Feed::AHEAD < count);
        visit(place(index), feed.strip(place(index), bars), index);
    }
}
