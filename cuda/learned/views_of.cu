// Two images (B, C, H, W), grey or RGB, as views (see features.cuh) of `rows` x `columns`. Past
// their edges the last pixels repeat. A thread for each pixel of each view.
#include "learned/features.cuh"

FROM_PYTHON(stereo.models.learned.features, BLUE_GAIN, RED_GAIN);
FROM_PYTHON(stereo.models.intensity, RED_WEIGHT, GREEN_WEIGHT, BLUE_WEIGHT);

KERNEL views_of(const float* __restrict__ left, const float* __restrict__ right,
                float* __restrict__ views, int batch, int channels, int height, int width, int rows,
                int columns) {
    const Pixel p(thread_index(), rows, columns);
    if (p.image >= 2 * batch) return;
    const bool is_right = p.image >= batch;
    const i64 area = i64(height) * width, plane = i64(batch) * rows * columns;
    const float* image = (is_right ? right : left) + (p.image - is_right * batch) * channels * area;
    const float* pixel = image + i64(min(p.y, height - 1)) * width + min(p.x, width - 1);

    const float red = pixel[0], blue = pixel[(channels - 1) * area];
    const float grey =
        channels == 1 ? red : RED_WEIGHT * red + GREEN_WEIGHT * pixel[area] + BLUE_WEIGHT * blue;
    float* own = views + is_right * (COLOURS - 1) * plane + p.index;
    own[0] = grey, own[plane] = BLUE_GAIN * (blue - grey), own[2 * plane] = RED_GAIN * (red - grey);
}

// Planes of even height and width at half their size. A thread for each of the `count` means.
KERNEL halved(const float* __restrict__ planes, float* __restrict__ means, i64 count, int width) {
    const Pixel p(thread_index(), 1, width);
    if (p.index < count) means[p.index] = quad_mean(planes, p.image, p.x, width);
}
