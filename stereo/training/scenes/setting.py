"""What kind of scene each of a batch is: its depth, camera, room and light."""

import numpy as np

from stereo.training.sampler import Sampler, Values
from stereo.training.scenes.vectors import turned

SETTING = np.dtype(
    [
        *((name, float) for name in ("height", "width")),
        ("zoom", float),  # Sizes in pixels are stated for a crop of _USUAL_AREA, and scale by this.
        ("far", float),  # Disparities, before the shift, run from here over the span.
        ("span", float),
        ("highest", float),  # The end of the range that is searched, before the shift.
        ("crowding", float),
        ("blankness", float),  # The share of materials with next to no texture.
        ("albedo_spread", float),
        ("saturation", float),
        *((name, bool) for name in ("is_outdoor", "has_wires", "has_road")),
        *((name, bool) for name in ("has_blank_walls", "has_curves", "has_dots", "has_panels")),
        *((name, bool) for name in ("has_stripes", "is_tabletop", "faces_wall", "is_cluttered")),
    ]
)
"""What building a scene takes, beyond what rendering it does."""

_USUAL_AREA = 416 * 320
_MAX_OFFSET = 36  # Further, and too much of a crop would be out of frame.
_LOWEST_CAMERA = 0.7  # Baselines above the floor.
_CORNERS = "low", "high"
_HORIZON, _SUN_DISTANCE = 1e6, 1e8


def draw_settings(
    sampler: Sampler, scenes: np.ndarray, size: tuple[int, int], disparities: range
) -> np.ndarray:
    """SETTING records for SCENE records, in which it sets all but the groups and materials."""
    settings = np.zeros(len(scenes), SETTING)
    settings["height"], settings["width"] = size
    settings["zoom"] = np.sqrt(np.prod(size) / _USUAL_AREA)
    _kinds(sampler, settings)
    _depth(sampler, scenes, settings, disparities)
    _camera(sampler, scenes, settings)
    _room(sampler, scenes, settings)
    _light(sampler, scenes, settings)
    _projector(sampler, scenes, settings)
    return settings


def _kinds(sampler: Sampler, settings: np.ndarray) -> None:
    is_outdoor = settings["is_outdoor"] = sampler.chance(0.35)
    settings["has_wires"] = is_outdoor & sampler.chance(0.5)
    settings["has_road"] = is_outdoor & sampler.chance(0.5)
    # If a floor were always in view, any blank band along the bottom would be taken for one.
    faces_wall = settings["faces_wall"] = ~is_outdoor & sampler.chance(0.33)
    is_room = ~is_outdoor & ~faces_wall
    settings["has_curves"] = is_room & sampler.chance(0.2)
    settings["is_cluttered"] = is_room & ~settings["has_curves"] & sampler.chance(0.4)
    settings["has_dots"] = ~is_outdoor & sampler.chance(0.1)
    settings["has_panels"] = ~is_outdoor & sampler.chance(np.where(faces_wall, 0.7, 0.3))
    is_bare = settings["has_dots"] & sampler.chance(0.6)
    settings["has_blank_walls"] = is_bare | ~is_outdoor & sampler.chance(0.25 + 0.3 * faces_wall)
    settings["blankness"] = np.where(is_bare, 0.95, sampler.between(0.05, 0.6))
    is_one_colour = settings["has_blank_walls"] & sampler.chance(0.5)
    settings["albedo_spread"] = np.where(is_one_colour, sampler.log_between(0.02, 0.3), 0.65)
    settings["saturation"] = settings["albedo_spread"] * sampler.log_between(0.4, 2)
    settings["has_stripes"] = sampler.chance(0.1)
    settings["is_tabletop"] = is_room & sampler.chance(0.2)
    # Sky, walls and curves need room to show.
    is_open = settings["has_wires"] | settings["has_blank_walls"] | settings["has_curves"]
    is_open |= settings["has_panels"] | settings["has_road"]
    settings["crowding"] = sampler.between(0.2, 1) * np.where(is_open, 0.5, 1)
    is_empty = is_outdoor & sampler.chance(0.15) | faces_wall & sampler.chance(0.7)
    settings["crowding"] *= np.where(is_empty, 0.2, 1)
    settings["crowding"][settings["is_cluttered"]] = 1


def _depth(sampler: Sampler, scenes: np.ndarray, settings: np.ndarray, disparities: range) -> None:
    is_outdoor, is_shallow, count = settings["is_outdoor"], sampler.chance(0.12), len(disparities)
    longest = np.where(is_outdoor, 0.78, 0.9) * count
    shortest = np.minimum(np.where(is_outdoor, 12, 14), longest / 7)
    span = np.where(
        is_shallow,
        shortest * sampler.log_between(0.12, 0.5),
        sampler.log_between(shortest, longest),
    )
    far = ~is_outdoor * span * sampler.log_between(0.15, np.where(is_shallow, 4, 1.2))
    slack = np.minimum(0.95 * (count - 1) - span, _MAX_OFFSET * settings["zoom"])
    offset = count / 64 + sampler.between(-0.25, 1).clip(0) * slack
    settings["far"], settings["span"] = far, span
    scenes["shift"] = disparities.start + offset - far
    settings["highest"] = disparities[-1] - scenes["shift"]


def _camera(sampler: Sampler, scenes: np.ndarray, settings: np.ndarray) -> None:
    """The crop is some part of a larger image, so the principal point may be anywhere."""
    is_outdoor = settings["is_outdoor"]
    horizon = sampler.between(0.1, 0.6) + settings["has_wires"] * sampler.between(0.1, 0.35)
    row = np.where(is_outdoor, horizon, sampler.between(0.1, 0.9))
    scenes["focal"] = settings["zoom"] * sampler.log_between(400, 1100)
    scenes["principal_x"] = settings["width"] * sampler.between(-0.3, 1.3)
    # Just over a table, its disparity rises by up to a pixel or more from row to row.
    is_tabletop, nearest = settings["is_tabletop"], settings["far"] + 0.8 * settings["span"]
    rows_of_table = sampler.log_between(_LOWEST_CAMERA, 3) * nearest
    row = np.where(is_tabletop, 1 - rows_of_table / settings["height"], row)
    scenes["principal_y"] = settings["height"] * row
    yaw = np.where(is_outdoor, sampler.normal(0.25), sampler.between(-0.7, 0.7))
    pitch = np.where(is_outdoor, sampler.normal(0.04), ~is_tabletop * sampler.between(-0.08, 0.55))
    pitch = np.where(settings["faces_wall"], sampler.normal(0.2), pitch)
    roll = sampler.normal(np.where(settings["faces_wall"], 0.08, 0.03))
    scenes["camera"] = list(map(turned, yaw, pitch, roll))


def _room(sampler: Sampler, scenes: np.ndarray, settings: np.ndarray) -> None:
    """The floor enters the view near the largest disparity, and the back wall has the least."""

    def in_middle_column(row: Values, disparity: Values) -> np.ndarray:
        x = settings["width"] / 2 - scenes["principal_x"]
        ray = [x, settings["height"] * row - scenes["principal_y"], scenes["focal"]]
        return np.einsum("sij,is->js", scenes["camera"], ray) / disparity

    far, span, nearest = settings["far"], settings["span"], _nearest(scenes, settings)
    faces_wall = settings["faces_wall"]
    of_back_wall = far + np.where(faces_wall, 0.35, 0.2) * span
    x, y, z = in_middle_column(1 / 3, of_back_wall)
    narrowest = np.where(faces_wall, 0.3, 0.03)
    left = x.clip(max=0) - 2 - nearest * sampler.log_between(narrowest, 1 + 2 * faces_wall)
    right = x.clip(0) + 3 + nearest * sampler.log_between(narrowest, 1 + 2 * faces_wall)
    ceiling = y.clip(max=0) - nearest * sampler.log_between(0.15, 1.5)
    floor = in_middle_column(1, far + span * sampler.between(0.5, 0.95))[1]
    above, below = (in_middle_column(row, 0.7 * of_back_wall)[1] for row in (-0.25, 1.25))
    ceiling = np.where(faces_wall, np.minimum(ceiling, above), ceiling)
    floor = np.where(faces_wall & sampler.chance(0.85), below, floor)
    floor = floor.clip(np.where(settings["is_tabletop"], _LOWEST_CAMERA, 1.6))
    is_outdoor = scenes["is_outdoor"] = settings["is_outdoor"]
    scenes["low"] = np.where(is_outdoor, -_HORIZON, [left, ceiling, -2 * nearest]).T
    scenes["high"] = np.where(is_outdoor, _HORIZON, [right, floor, np.maximum(z, nearest)]).T
    scenes["high"][:, 1] = floor


def _light(sampler: Sampler, scenes: np.ndarray, settings: np.ndarray) -> None:
    is_outdoor, nearest = settings["is_outdoor"], _nearest(scenes, settings)
    each = sampler.of_shape(len(scenes), 2, 3)
    sun = each.normal(1)
    sun[..., 1] = -abs(sun[..., 1]) - 0.4
    within = each.between(np.array([0.1, 0.05, 0.2]), np.array([0.9, 0.4, 0.85]))
    lamps = scenes["low"][:, None] + within * (scenes["high"] - scenes["low"])[:, None]
    lamps[is_outdoor] = _SUN_DISTANCE * sun[is_outdoor]
    # A lamp beside the cameras leaves what is far in the dark.
    has_headlamp = (settings["has_curves"] | settings["is_cluttered"]) & sampler.chance(0.35)
    spread = np.where(settings["is_cluttered"], 0.3 * nearest, 1)[:, None, None]
    beside = (spread * each.between(-1, 1)).clip(*(0.9 * scenes[end][:, None] for end in _CORNERS))
    lamps[has_headlamp] = beside[has_headlamp]
    changes = ~is_outdoor & sampler.chance(0.08)
    lamps[~changes, 1] = lamps[~changes, 0]
    scenes["lamps"], scenes["lamp_gains"] = lamps, np.where(is_outdoor, 1.5, 3)[:, None]
    scenes["lamp_gains"][:, 1] *= np.where(changes, sampler.log_between(0.5, 2), 1)
    scenes["lamp_gains"] *= np.where(settings["has_dots"], sampler.log_between(0.1, 1), 1)[:, None]
    scenes["lamp_reach"] = np.where(is_outdoor, np.inf, nearest)
    scenes["softness"] = np.where(is_outdoor, 0.008, sampler.log_between(0.01, 0.08))

    ambient = np.where(is_outdoor, sampler.log_between(0.12, 1.5), sampler.log_between(0.25, 2))
    scenes["ambient"] = ambient * np.where(has_headlamp, 0.1, 1)
    scenes["ambient_reach"] = 0.12 * nearest
    scenes["sky"] = (0.5 + ambient) * sampler.log_between(1, 6)
    blueness, hues = sampler.between(-0.3, 1).clip(0)[:, None], sampler.of_shape(len(scenes), 2)
    scenes["sky_hue"] = blueness * (-0.5, 0.6) + hues.normal(0.05)
    scenes["ambient_hue"] = 0.5 * is_outdoor[:, None] * scenes["sky_hue"] + hues.normal(0.1)
    scenes["sky_gradient"] = sampler.between(-1, 1.5).clip(0)
    scenes["clouds"] = 0.12 * sampler.chance(np.where(settings["has_wires"], 0.25, 0.45))


def _projector(sampler: Sampler, scenes: np.ndarray, settings: np.ndarray) -> None:
    """An active camera's dots, from sparse to dense, cast from between or beside its lenses."""
    spacing, roll = sampler.log_between(3.5, 18), sampler.between(0, np.pi)
    right, down, forward = scenes["camera"].swapaxes(0, 1)
    across, below = sampler.between(-0.4, 1.2)[:, None], sampler.normal(0.15)[:, None]
    cos, sin = (np.stack([np.cos(roll), np.sin(roll)]) * scenes["focal"] / spacing)[..., None]
    scenes["projector"] = across * right + below * down
    scenes["projector_axes"] = np.stack(
        [cos * right + sin * down, cos * down - sin * right, forward], 1
    )
    scenes["dot_gain"] = (
        settings["has_dots"] * (1 + scenes["ambient"]) * sampler.log_between(0.7, 9)
    )
    scenes["dot_reach"] = scenes["focal"] / (settings["far"] + settings["span"] / 3)
    scenes["dot_radius"] = (sampler.log_between(1.3, 3.5) / spacing).clip(max=0.5)
    scenes["dot_share"] = sampler.between(0.4, 1.2)
    scenes["dot_jitter"] = sampler.between(0.3, 1.7).clip(max=1)
    scenes["dot_seed"] = sampler.one_of(range(2**31))


def _nearest(scenes: np.ndarray, settings: np.ndarray) -> np.ndarray:
    return scenes["focal"] / (settings["far"] + settings["span"])
