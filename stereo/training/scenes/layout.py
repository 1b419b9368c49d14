"""The records that describe a ray-traced scene, as cuda/training/scene.cuh reads them.

Lengths are baselines and y points down. The left camera is at the origin, so a point at depth z has
the disparity focal / z + shift.
"""

from enum import IntEnum

import numpy as np

GROUPS, PARTS, MATERIALS = 64, 20, 3  # The most in a scene, and in one of its groups.
WALLS, FLOOR, BACK_WALL = 6, 3, 5  # Two for each axis, the one at the lower coordinate first.
ROUNDED_RADIUS = 1.3


class Shape(IntEnum):
    """What is left of the cube from -1 to 1."""

    BOX = 0
    ELLIPSOID = 1
    CYLINDER = 2  # Along y.
    ROUNDED = 3  # What lies within ROUNDED_RADIUS of the centre.


def _record(**fields: object) -> np.dtype:
    """Padded to 16 bytes, which the GPU loads at once."""
    packed = np.dtype(list(fields.items()))
    size = packed.itemsize + -packed.itemsize % 16
    return np.dtype({"names": list(fields), "formats": list(fields.values()), "itemsize": size})


_INT, _FLOAT, _VECTOR, _AXES = "i4", "f4", ("f4", 3), ("f4", (3, 3))
_HUE = "f4", 2  # The logarithms of red over green, and of blue over green.

MATERIAL = _record(
    tile=_INT,
    rough_tile=_INT,  # For bumps and holes.
    scale=_FLOAT,  # Texels to a baseline.
    contrast=_FLOAT,
    period=_FLOAT,  # In texels, of the stripes that it has in place of a tile; or 0.
    colourfulness=_FLOAT,  # The factor on the tile's hues.
    hue=_HUE,
    albedo=_FLOAT,
    variety=_FLOAT,  # How much the albedo and the hue differ between parts.
    gloss=_FLOAT,
    shininess=_FLOAT,  # The exponent of the highlight.
    mirror=_FLOAT,
    bump=_FLOAT,
    glow=_FLOAT,  # If not 0 it shines by itself, and neither lamp nor shadow shows on it.
    hole_scale=_FLOAT,  # Times `scale`, and 0 for no holes.
    hole_level=_FLOAT,  # There is a hole where the rough tile exceeds it.
    offset=_FLOAT,  # Into the tiles.
)
PART = _record(
    centre=_VECTOR,
    radius=_FLOAT,  # Of a bounding sphere.
    axes=_AXES,  # Each over its half length, so that they map the part into the cube of Shape.
    half=_VECTOR,
    shape=_INT,
    material=_INT,
    tint=_FLOAT,  # Times the material's albedo.
    offset=_FLOAT,  # Added to the material's, as the hue is.
    hue=_HUE,
)
GROUP = _record(
    centre=_VECTOR,
    radius=_FLOAT,
    parts=(PART, PARTS),
    materials=(MATERIAL, MATERIALS),
    count=_INT,
    is_hollow=_INT,  # Shows only its far side, from within, and casts no shadow.
)
SCENE = _record(
    groups=(GROUP, GROUPS),
    walls=(MATERIAL, WALLS),
    count=_INT,
    is_outdoor=_INT,  # Then all walls but the floor are sky.
    low=_VECTOR,  # The corners of the room.
    high=_VECTOR,
    camera=_AXES,
    focal=_FLOAT,
    principal_x=_FLOAT,
    principal_y=_FLOAT,
    shift=_FLOAT,  # The disparity of infinity.
    lamps=("f4", (2, 3)),  # One for each view, mostly the same.
    lamp_gains=("f4", 2),
    lamp_reach=_FLOAT,  # Where its light has fallen to half.
    softness=_FLOAT,  # Of shadows, in radians.
    ambient=_FLOAT,
    ambient_reach=_FLOAT,  # What is nearer to a surface takes ambient light from it.
    ambient_hue=_HUE,
    sky=_FLOAT,
    sky_hue=_HUE,
    sky_gradient=_FLOAT,
    clouds=_FLOAT,
    projector=_VECTOR,
    projector_axes=_AXES,  # Scaled so that x / z and y / z count cells, of one dot at most.
    dot_gain=_FLOAT,  # 0 for no projector.
    dot_reach=_FLOAT,
    dot_radius=_FLOAT,  # In cells, and at most a half.
    dot_share=_FLOAT,  # Of the cells.
    dot_jitter=_FLOAT,
    dot_seed=_INT,
)
SCENE_BYTES = SCENE.itemsize
