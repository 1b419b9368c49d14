// The learned method's status of each pixel. `visible` is the disparity, with NaN where it is
// occluded. Maps are (B, H, W). A thread for each pixel.
#include "common/common.cuh"

FROM_PYTHON(stereo.models.learned.maps, DOUBTFUL_BELOW);

KERNEL read_status(const float* __restrict__ disparity, const float* __restrict__ confidence,
                   const float* __restrict__ visible, u8* __restrict__ status, i64 pixels,
                   int width) {
    const Pixel p(thread_index(), 1, width);
    if (p.index >= pixels) return;
    const float partner = rintf(p.x - disparity[p.index]);
    if (partner < 0 || partner >= width)
        status[p.index] = OUT_OF_FRAME;
    else if (isnan(visible[p.index]))
        status[p.index] = OCCLUDED;
    else
        status[p.index] = confidence[p.index] < DOUBTFUL_BELOW ? MISMATCHED : OK;
}
