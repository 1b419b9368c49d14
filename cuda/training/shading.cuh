// The light that a ray sees: from the sky, or from a surface under ambient light, one lamp and
// perhaps a projector.
#pragma once

#include "training/tracing.cuh"

struct Surface {
    Vector point, normal, bumped;  // Both normals face the ray.
    Vector albedo;                 // Red, green and blue, as all light is.
    float gloss, shininess, mirror, glow;
};

// The colour of a hue, at about the brightness of white.
__device__ inline Vector colour_of(float red, float blue) {
    const float green = -0.3f * red - 0.11f * blue;
    return {__expf(green + red), __expf(green), __expf(green + blue)};
}

// It depends on the direction alone, so it has the disparity of infinity.
__device__ inline Vector sky(const Scene& scene, const float* textures, Vector ray) {
    const float clouds = texel(textures, 0, 150 * ray.x, 400 * ray.y);
    const float brightness = scene.sky * __expf(scene.clouds * clouds + scene.sky_gradient * ray.y);
    return colour_of(scene.sky_hue[0], scene.sky_hue[1]) * brightness;
}

// Three octaves, each fading out before it would alias. `footprint` is a pixel's size in texels.
__device__ inline float pattern(const float* textures, int tile, float s, float t,
                                float footprint) {
    const float fine = __saturatef(2 - footprint / 2);
    const float middle =
        (0.3f + 0.7f * __saturatef(footprint / 2 - 1)) * __saturatef(2 - footprint / 8);
    const float coarse =
        0.7f * __saturatef(footprint / 8 - 1) * __saturatef(2 - footprint * 0.025f);
    return fine * texel(textures, tile, s, t) + middle * texel(textures, tile, t / 4 + 70, s / 4) +
           coarse * texel(textures, tile, s * 0.05f, t * 0.05f + 30);
}

// Between -1 and 1, and fading out as a pattern's octaves do.
__device__ inline float stripes(float period, float s, float footprint) {
    const float wave = sinpif(2 * s / period) * period / (6 * footprint);
    return fminf(fmaxf(wave, -1), 1) * __saturatef(period / (2 * footprint) - 1);
}

__device__ inline Surface surface_at(const Scene& scene, const float* textures, Vector origin,
                                     Vector ray, Hit hit) {
    const Vector point = origin + ray * hit.distance;
    // `local` and `facing` are the point and the normal along the part's own axes.
    Vector facing{float(hit.face == 0), float(hit.face == 1), float(hit.face == 2)};
    Vector local = point, normal = facing;
    float tint = 1, offset = 0, hue[2] = {};
    const Material* material;
    if (hit.group == WALL) {
        material = &scene.walls[hit.part];
    } else {
        const Part& part = scene.groups[hit.group].parts[hit.part];
        material = &scene.groups[hit.group].materials[part.material];
        tint = part.tint, offset = part.offset, hue[0] = part.hue[0], hue[1] = part.hue[1];
        const Vector in_cube = part.axes.to_local(point - part.centre);
        if (hit.face == CURVED) facing = in_cube * Vector{1, float(part.shape != CYLINDER), 1};
        local = in_cube * part.half, normal = unit(part.axes.to_world(facing));
        facing = {facing.x / part.half.x, facing.y / part.half.y, facing.z / part.half.z};
    }
    normal = normal * -copysignf(1, dot(normal, ray));

    // The texture is projected along the axis that the surface faces most.
    const float x = fabsf(facing.x), y = fabsf(facing.y), z = fabsf(facing.z);
    const float s =
        (x > fmaxf(y, z) ? local.z : local.x) * material->scale + material->offset + offset;
    const float t =
        (y > fmaxf(x, z) ? local.z : local.y) * material->scale + 0.7f * material->offset;
    // The footprint is the left view's in both, so that they see the same paint.
    const float distance = length(point),
                slant = fmaxf(fabsf(dot(normal, point)) / distance, 0.02f);
    const float footprint = distance / scene.focal * material->scale * rsqrtf(slant);
    const float paint = material->period > 0 ? stripes(material->period, s, footprint)
                                             : pattern(textures, material->tile, s, t, footprint);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
        hue[i] += material->hue[i];
        if (material->colourfulness > 0)
            hue[i] += material->colourfulness * material->contrast *
                      pattern(textures, material->tile + 1 + i, s, t, footprint);
    }
    Vector bumped = normal;
    if (material->bump > 0) {
        const float a = pattern(textures, material->rough_tile, s, t, footprint);
        const float b = pattern(textures, material->rough_tile, t + 50, s, footprint);
        bumped = unit(normal + Vector{a, b, a - b} * (material->bump / 2));
    }
    const Vector albedo =
        colour_of(hue[0], hue[1]) * (material->albedo * tint * __expf(material->contrast * paint));
    return {point,
            normal,
            bumped,
            albedo,
            material->gloss,
            material->shininess,
            material->mirror,
            material->glow};
}

__device__ inline u32 scramble(u32 word) {
    for (int round = 0; round < 2; ++round) word = (word ^ word >> 16) * 0x45d9f3b;
    return word ^ word >> 16;
}

// The projector's light on a surface. Its image is a grid, and the four bytes of a cell's hash say
// where its dot lies, whether it has one, and how bright. Only the four nearest cells can reach.
__device__ inline float projected(const Scene& scene, const float* textures, const Surface& surface,
                                  Vector lifted) {
    if (scene.dot_gain == 0) return 0;
    const Vector beam = surface.point - scene.projector, cell = scene.projector_axes.to_local(beam);
    if (cell.z <= 0) return 0;
    const float x = cell.x / cell.z, y = cell.y / cell.z;
    float total = 0;
    for (int corner = 0; corner < 4; ++corner) {
        const int column = int(floorf(x - 0.5f)) + corner % 2,
                  row = int(floorf(y - 0.5f)) + corner / 2;
        const u32 bits = scramble(scramble(u32(scene.dot_seed) + row) + column);
        const auto share = [bits](int byte) { return (bits >> 8 * byte & 255) * (1.f / 255); };
        const float dx = x - column - 0.5f - scene.dot_jitter * (share(0) - 0.5f);
        const float dy = y - row - 0.5f - scene.dot_jitter * (share(1) - 0.5f);
        const float profile =
            square(__saturatef(1 - (dx * dx + dy * dy) / square(scene.dot_radius)));
        if (share(2) < scene.dot_share) total += profile * (0.6f + 0.4f * share(3));
    }
    const float distance = length(beam);
    const Vector back = unit(beam) * -1;
    total *= fmaxf(dot(surface.normal, back), 0);
    if (total == 0 || trace(scene, textures, lifted, back, distance, SHADOW).group != NOTHING)
        return 0;
    return total * scene.dot_gain * 2 / (1 + square(distance / scene.dot_reach));
}

// Each of a pixel's samples probes to another side, which softens shadows without any noise that
// would differ between the views. What is seen in a mirror, not directly, gets no probes.
__device__ inline Vector shade(const Scene& scene, const float* textures, const Surface& surface,
                               Vector ray, int view, int sample, bool is_direct) {
    if (surface.glow > 0) return surface.albedo * surface.glow;
    const Vector point = surface.point, normal = surface.normal, bumped = surface.bumped;
    const Vector to_lamp = unit(scene.lamps[view] - point);
    const float distance = length(scene.lamps[view] - point);
    float lamp = (dot(normal, to_lamp) > 0) * scene.lamp_gains[view], openness = 1, dots = 0;
    lamp /= 1 + square(distance / scene.lamp_reach);
    if (is_direct) {
        const Vector lifted = point + normal * (0.2f * length(point) / scene.focal);
        const float angle = sample * 1.5707963f + 0.4f, reach = scene.ambient_reach;
        const Vector aside = axes_around(normal).to_world({__cosf(angle), 0, __sinf(angle)});
        if (lamp > 0) {
            const Vector probe = unit(to_lamp + aside * scene.softness);
            lamp *= trace(scene, textures, lifted, probe, distance, SHADOW).group == NOTHING;
        }
        const Vector probe = unit(normal + aside * 0.9f);
        openness =
            0.45f + 0.55f * trace(scene, textures, lifted, probe, reach, NEAREST).distance / reach;
        dots = projected(scene, textures, surface, lifted);
    }
    const float ambient = scene.ambient * openness * (0.7f + dot(bumped, {0.12f, -0.25f, -0.05f}));
    const float highlight =
        __powf(fmaxf(dot(bumped, unit(to_lamp - ray)), 1e-4f), surface.shininess);
    const Vector white{1, 1, 1}, around = colour_of(scene.ambient_hue[0], scene.ambient_hue[1]);
    const Vector diffuse =
        around * ambient + white * (dots + lamp * fmaxf(dot(bumped, to_lamp), 0));
    return surface.albedo * diffuse + white * (lamp * surface.gloss * highlight);
}
