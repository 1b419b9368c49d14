// The disparity of lowest cost, and by how much it beats the best one that is not its neighbour.
// The volume is (B, H, W, D) and the results are (B, H, W). A warp for each pixel, lanes over D.
// Scalar: float half
#include "common/cells.cuh"

KERNEL winner(const Scalar* __restrict__ volume, float* __restrict__ disparity,
              float* __restrict__ margin, i64 pixels, int disp_min, int count) {
    const i64 pixel = warp_index();
    if (pixel >= pixels) return;

    const Scalar* costs = volume + pixel * count;
    float best = INF, second = INF;  // of this lane's pieces of eight cells
    int best_piece = 0;
    for (int first = lane_index() * CELLS; first < count; first += WARP * CELLS) {
        float values[CELLS], least = INF;
        load_cells(costs + first).unpack(values);
#pragma unroll
        for (const float value : values) least = fminf(least, value);
        second = fminf(second, fmaxf(least, best));
        if (least < best) best = least, best_piece = first;
    }
    const float lowest = warp_min(best);
    const int piece = warp_min(best == lowest ? best_piece : count);

    // Only the winner's piece and those beside it are searched cell by cell, a lane for each.
    const int cell = piece - CELLS + lane_index();
    const bool exists = lane_index() < 3 * CELLS && inside(cell, count);
    const float cost = exists ? float(costs[cell]) : INF;
    const int found = warp_min(exists && fminf(cost, INF) == lowest ? cell : count);
    const float far = abs(best_piece - piece) > CELLS ? best : second;
    const float rival = warp_min(fminf(far, abs(cell - found) > 1 ? cost : INF));
    if (lane_index() == 0) {
        disparity[pixel] = disp_min + found;
        margin[pixel] = rival < INF ? rival - lowest : 0;
    }
}
