"""The record that describes one surface of a generated scene, as render_scenes.cu reads it.

Lengths are pixels of the left image. (dx, dy) is a point's offset from the layer's centre.
"""

import numpy as np

_FIELDS = (
    # The centre, and a box outside which the layer is not tested. With no reach it is absent.
    "x y reach_x reach_y",
    # The layer's own axes, u = ux dx + uy dy and v alike. Its outline lies within -1 and 1.
    "ux uy vx vy",
    # Disparity: a plane, less a dome and a roof with its ridge at u = crease_at, plus waves.
    "disparity slope_x slope_y dome_u dome_v crease crease_at",
    "wave wave_ax wave_ay wave_bx wave_by",
    # Outline: from box to ellipse, frayed and holed by a noise tile, and cut into slats.
    "roundness noise_tile noise_scale ragged gap_level slats_u slats_v slat_width",
    # Texture: a tile read at (s + sx dx + sy dy, t + tx dx + ty dy), repeating along s.
    "tile sx sy tx ty s t period contrast",
    # Light, in natural logarithms.
    "brightness right_gain shade_u shade_v shade_rim shade_crease",
    # Shadows fall where a tile exceeds a level. The shift moves them in the right view.
    "shadow_tile shadow_x shadow_y shadow_level shadow_edge shadow_depth shadow_shift",
    # A gleam is a tile, cut off below a level, of which each view sees another part.
    "gleam_tile gleam_scale gleam_level gleam_gain",
)
LAYER = np.dtype([(name, np.float32) for line in _FIELDS for name in line.split()])
NEVER = 1e4
"""A level that no tile reaches, and a period or size that no image does."""
