// One path of the census method's SGM (see integer_path.cuh). C is a Hamming distance, counted again
// for each path and never stored. L is at most 32 + 127, so it is stored in bytes.
#pragma once

#include "sgm/integer_path.cuh"

constexpr int STEPS_PER_REBASE = 32;  // few enough for the registers to stay under BARRED
constexpr u32 BARRED = 0x2000;

struct Path : IntegerPath {
    // L. Barred cells spill upwards only, into other barred ones.
    __device__ Words<QUADS> bytes() const {
        Words<QUADS> words;
        FOR_CELLS (int i = 0; i < QUADS; ++i)
            words[i] = multiply_add(cells[i].odd, 256, multiply_add(floor, -257, cells[i].even));
        return words;
    }

    __device__ void resume(const Words<QUADS>& words, const Bars& bars) {
        FOR_CELLS (int i = 0; i < QUADS; ++i)
            cells[i] = {(words[i] & 255 * BOTH) | bars.cells[i].even,
                        (words[i] >> 8 & 255 * BOTH) | bars.cells[i].odd};
        find_lowest();
    }
};
