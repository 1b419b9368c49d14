// The records of stereo/training/scenes/layout.py, which says what the fields mean.
#pragma once

#include "training/vectors.cuh"

FROM_PYTHON(stereo.training.scenes.layout, GROUPS, PARTS, MATERIALS, WALLS, FLOOR, ROUNDED_RADIUS,
            SCENE_BYTES, Shape);

struct alignas(16) Material {
    int tile, rough_tile;
    float scale, contrast, period, colourfulness, hue[2], albedo, variety, gloss, shininess, mirror,
        bump, glow;
    float hole_scale, hole_level, offset;
};

struct alignas(16) Sphere {
    Vector centre;
    float radius;
};

struct Part : Sphere {
    Axes axes;
    Vector half;
    int shape, material;
    float tint, offset, hue[2];
};

struct Group : Sphere {
    Part parts[PARTS];
    Material materials[MATERIALS];
    int count, is_hollow;
};

struct Scene {
    Group groups[GROUPS];
    Material walls[WALLS];
    int count, is_outdoor;
    Vector low, high;
    Axes camera;
    float focal, principal_x, principal_y, shift;
    Vector lamps[2];
    float lamp_gains[2], lamp_reach, softness, ambient, ambient_reach;
    float ambient_hue[2], sky, sky_hue[2], sky_gradient, clouds;
    Vector projector;
    Axes projector_axes;
    float dot_gain, dot_reach, dot_radius, dot_share, dot_jitter;
    int dot_seed;
};
static_assert(sizeof(Scene) == SCENE_BYTES);
