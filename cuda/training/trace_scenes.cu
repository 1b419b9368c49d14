// Ray-traces stereo scenes with their truth. Scenes are (B) of Scene, and textures (N, TILE, TILE).
// Light is (B, 2, 3, H, W), and the truth is (B, H, W). A thread for each pixel of each view.
#include "training/shading.cuh"

FROM_PYTHON(stereo.training.scenes.render, BLOCK_WIDTH, BLOCK_HEIGHT);

// A rotated grid, which resolves near-vertical and near-horizontal edges in four steps.
constexpr int SAMPLES = 4;
__constant__ float SAMPLE_X[SAMPLES] = {-0.375f, -0.125f, 0.125f, 0.375f};
__constant__ float SAMPLE_Y[SAMPLES] = {0.125f, -0.375f, 0.375f, -0.125f};

// `view` is 0 left and 1 right. The right view is cropped elsewhere, which shifts all disparities.
__device__ inline Vector camera_ray(const Scene& scene, float x, float y, int view) {
    return unit(scene.camera.to_world(
        {x - scene.principal_x + view * scene.shift, y - scene.principal_y, scene.focal}));
}

// What a sample sees directly, and what it sees mirrored in that.
__device__ inline Vector light_at(const Scene& scene, const float* textures, float x, float y,
                                  int view, int sample) {
    Vector origin = scene.camera.x * view, ray = camera_ray(scene, x, y, view);
    Vector total{};
    float weight = 1;
#pragma unroll 1
    for (int bounce = 0; bounce < 2; ++bounce) {
        const Hit hit = trace(scene, textures, origin, ray, FAR, NEAREST);
        if (hit.group == NOTHING) return total + sky(scene, textures, ray) * weight;
        const Surface surface = surface_at(scene, textures, origin, ray, hit);
        total = total + shade(scene, textures, surface, ray, view, sample, bounce == 0) * weight;
        if (surface.mirror == 0) break;
        const float cosine = -dot(surface.normal, ray);
        weight =
            surface.mirror * (1 + 2 * square(square(1 - cosine)));  // More at a glancing angle.
        origin = origin + ray * (0.9995f * hit.distance);
        ray = unit(ray + surface.normal * (2 * cosine));
    }
    return total;
}

__device__ inline float disparity_at(const Scene& scene, const float* textures, float x, float y,
                                     int view) {
    const Vector ray = camera_ray(scene, x, y, view);
    const Hit hit = trace(scene, textures, scene.camera.x * view, ray, FAR, NEAREST);
    return scene.focal / (hit.distance * dot(ray, scene.camera.z)) + scene.shift;
}

// `tilts` (B, 3) moves the right view's samples down by a + b x + c y, as imperfect rectification
// does.
KERNEL trace_scenes(const u8* __restrict__ scenes, const float* __restrict__ tilts,
                    const float* __restrict__ textures, float* __restrict__ light,
                    float* __restrict__ truth, u8* __restrict__ visible, int height, int width) {
    const Pixel block(blockIdx.x, ceil_div(height, BLOCK_HEIGHT), ceil_div(width, BLOCK_WIDTH));
    const int x = block.x * BLOCK_WIDTH + threadIdx.x, y = block.y * BLOCK_HEIGHT + threadIdx.y;
    if (x >= width || y >= height) return;
    const int pair = block.image / 2, view = block.image % 2;
    const Scene& scene = reinterpret_cast<const Scene*>(scenes)[pair];
    const float* tilt = tilts + 3 * pair;
    const float centre = y + view * (tilt[0] + tilt[1] * x + tilt[2] * y);

    Vector total{};
#pragma unroll 1
    for (int i = 0; i < SAMPLES; ++i)
        total = total + light_at(scene, textures, x + SAMPLE_X[i], centre + SAMPLE_Y[i], view, i);
#pragma unroll
    for (int colour = 0; colour < 3; ++colour)
        light[((3 * i64(block.image) + colour) * height + y) * width + x] = total[colour] / SAMPLES;
    if (view == 1) return;

    const float disparity = disparity_at(scene, textures, x, y, 0), partner = x - disparity;
    const i64 index = (i64(pair) * height + y) * width + x;
    truth[index] = disparity;
    visible[index] = partner >= 0 && partner <= width - 1 &&
                     disparity_at(scene, textures, partner, y, 1) < disparity + 0.5f;
}
