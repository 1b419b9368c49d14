"""From views to a rig: drop those that disagree with the rest, choose the lens model, and fit."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from stereo._utils.spelling import option
from stereo.errors import InputError
from stereo.geometry.boards.lenses import (
    MODELS,
    Lenses,
    Rig,
    errors_of,
    folds,
    guess_lens,
    is_ahead,
    locate,
)
from stereo.geometry.boards.views import BoardView, Collection
from stereo.geometry.cameras import Lens, Size
from stereo.io.opencv import cv2

_FOLDS = 4  # Of the cross-validation.
_LEAST_TILT = 6  # Degrees between the views that differ most.
_WORTHWHILE = 1.02  # By this factor a model must beat those before it.
_FOLDING_PENALTY = 1.25  # And by this one, if its distortion turns back within the image.
# Limits for outliers: a multiple of the median error, but at least so many pixels.
_BAD_VIEW, _BAD_PAIR, _BAD_CORNER = (3, 0.5), (6, 3.0), (4, 0.5)
_MOST_ERROR = 0.01  # Of the image's width. With more, there is no calibration to speak of.
ASK_FOR_TILT = "Photograph it tilted by about 30 degrees"
_DIVERGED = cv2.error, np.linalg.LinAlgError
_MOVED = "its two images disagree, as if the board moved between them"


class Fit(NamedTuple):
    model: str
    rig: Rig
    held_out: dict[str, float]
    """By model, the RMS error on views that were left out. Those that diverged are absent."""
    dropped_corners: int
    rms: float
    """The corners' reprojection error in pixels."""


def fit_rig(collection: Collection, names: Sequence[str]) -> Fit:
    """Drops views and corners from the collection. `names` are the models to choose from."""
    collection.check_enough()
    size = collection.size
    starts = _first_lenses(collection)
    # Before fitting too, since parallel boards let the focal length run away, and tilts with it.
    _check_tilted([locate(starts[0], view.points, view.pixels[0]) for view in collection.views])
    fitted, best = _fit_lenses(collection, starts)
    _drop_moved(collection, best)

    held_out = {}
    for name in (name for name in names if name in fitted):
        with suppress(*_DIVERGED):
            held_out[name] = _held_out_error(name, collection.views, size, fitted[name])

    def cost(name: str) -> float:
        penalty = _FOLDING_PENALTY if any(folds(lens, size) for lens in fitted[name]) else 1
        return held_out[name] * penalty * _WORTHWHILE ** names.index(name)

    name = min(held_out, key=cost, default="")
    if name and held_out[name] <= _MOST_ERROR * size[0]:
        with suppress(*_DIVERGED):
            rig, dropped_corners = _refine(name, collection, fitted[name])
            return Fit(name, rig, held_out, dropped_corners, _rms(rig.errors(collection.views)))
    raise _diverged(names)


def _rms(errors: Iterable[np.ndarray]) -> float:
    value = np.sqrt(np.mean(np.concatenate([np.ravel(part) for part in errors]) ** 2))
    return float(np.nan_to_num(value, nan=np.inf))


def tilts(boards: list[np.ndarray]) -> list[float]:
    """The span in degrees of the board's normal, sideways and upwards."""
    normals = np.array([board[:3, 2] * np.sign(board[:3, 2] @ board[:3, 3]) for board in boards])
    return np.degrees(np.ptp(np.arcsin(normals[:, :2].clip(-1, 1)), axis=0)).tolist()


def _check_tilted(boards: list[np.ndarray]) -> None:
    """Parallel boards fit any focal length."""
    if max(tilts(boards)) < _LEAST_TILT:
        raise InputError(
            "The views are too alike: the board faces the same way in all, which leaves the focal "
            f"length open. {ASK_FOR_TILT}: to the left, to the right, up and down."
        )


def _first_lenses(collection: Collection) -> Lenses:
    """A start for every model. Drops the corners that it puts too far from the axis."""
    lenses = _first_lens(collection, 0), _first_lens(collection, 1)
    collection.views = [
        view.keeping(is_ahead(lenses[0], view.pixels[0]) & is_ahead(lenses[1], view.pixels[1]))
        for view in collection.views
    ]
    collection.drop("too far to the side", [not view.fixes_a_pose for view in collection.views])
    collection.check_enough()
    return lenses


def _first_lens(collection: Collection, side: int) -> Lens:
    """A fisheye, since that model suits any lens roughly."""
    views, size = collection.views, collection.size
    guess = guess_lens([v.points for v in views], [v.pixels[side] for v in views], size)
    ahead = (view.keeping(is_ahead(guess, view.pixels[side])) for view in views)
    views = [view for view in ahead if view.fixes_a_pose]
    if not views:
        return guess
    with suppress(*_DIVERGED):
        lens = MODELS["fisheye"].fit_lens(views, side, size, guess)
        error = np.median([_rms([errors_of(lens, view, side)]) for view in views])
        # Boards that all face one way also fit lenses that put them at right angles to the axis.
        share_ahead = is_ahead(lens, np.vstack([view.pixels[side] for view in views])).mean()
        if error < _MOST_ERROR * size[0] and share_ahead > 0.5:
            return lens
    return guess


def _fit_lenses(collection: Collection, starts: Lenses) -> tuple[dict[str, Lenses], Lenses]:
    """Each camera alone, with every model that converges; and the best of them."""
    while True:
        views, fitted, errors = collection.views, {}, {}
        for name, model in MODELS.items():
            with suppress(*_DIVERGED):
                left, right = (model.fit_lens(views, i, collection.size, starts[i]) for i in (0, 1))
                errors[name] = np.array(
                    [_rms([errors_of(left, v, 0), errors_of(right, v, 1)]) for v in views]
                )
                fitted[name] = left, right
        if not fitted:
            raise _diverged(list(MODELS))
        best = min(fitted, key=lambda name: errors[name].mean())
        if not _drop_worst(collection, errors[best], "its corners do not fit the lens"):
            return fitted, fitted[best]


def _drop_worst(collection: Collection, errors: np.ndarray, reason: str) -> bool:
    """Drop the worst view if it stands out. One at a time, as it raises the others' errors."""
    if not _exceeds(errors, np.median(errors), _BAD_VIEW).any():
        return False
    collection.drop(reason, np.arange(len(errors)) == errors.argmax())
    collection.check_enough()
    return True


def _exceeds(
    errors: np.ndarray, median: float | np.floating, limit: tuple[float, float]
) -> np.ndarray:
    return errors > max(limit[0] * median, limit[1])


def _drop_moved(collection: Collection, lenses: Lenses) -> None:
    """Pairs so far out of step that the rig's fit would not converge."""
    views = collection.views
    lefts, rights = ([locate(lenses[i], v.points, v.pixels[i]) for v in views] for i in (0, 1))
    _check_tilted(lefts)
    _check_tilted(rights)

    def pair_errors(pose: np.ndarray) -> np.ndarray:
        placed = zip(views, lefts, strict=True)
        return np.array(
            [_rms([errors_of(lenses[1], view, 1, pose @ left)]) for view, left in placed]
        )

    # Each view proposes a pose for the right camera, and the one that suits most others counts.
    proposals = (right @ np.linalg.inv(left) for left, right in zip(lefts, rights, strict=True))
    errors = min(map(pair_errors, proposals), key=np.median)
    if np.median(errors) > _MOST_ERROR * collection.size[0]:
        raise InputError(
            "The views disagree on where the right camera sits. Check that each pair is of one "
            "moment, that the cameras are fixed to each other, and that neither image is mirrored "
            "or upside down."
        )
    collection.drop(_MOVED, _exceeds(errors, np.median(errors), _BAD_PAIR))
    collection.check_enough()


def _held_out_error(name: str, views: list[BoardView], size: Size, lenses: Lenses) -> float:
    errors = []
    for fold in range(_FOLDS):
        others = [view for index, view in enumerate(views) if index % _FOLDS != fold]
        for side in (0, 1):
            lens = MODELS[name].fit_lens(others, side, size, lenses[side])
            errors += [errors_of(lens, view, side) for view in views[fold::_FOLDS]]
    return _rms(errors)


def _refine(name: str, collection: Collection, lenses: Lenses) -> tuple[Rig, int]:
    """Fit both cameras together, and again without the views and corners that stand out."""
    while True:
        rig = MODELS[name].fit_rig(collection.views, collection.size, lenses)
        errors = rig.errors(collection.views)
        if not _drop_worst(collection, np.array([np.median(part) for part in errors]), _MOVED):
            break

    median, dropped = float(np.median(np.hstack(errors))), 0
    for index, part in enumerate(errors):
        is_bad = _exceeds(part.max(axis=0), median, _BAD_CORNER)
        if (view := collection.views[index].keeping(~is_bad)).fixes_a_pose:
            collection.views[index], dropped = view, dropped + int(is_bad.sum())
    if dropped:
        rig = MODELS[name].fit_rig(collection.views, collection.size, rig.lenses)
    return rig, dropped


def _diverged(names: Sequence[str]) -> InputError:
    if len(names) == 1:
        return InputError(
            f"The {names[0]} model does not fit this lens. Leave out {option('lens')}."
        )
    return InputError(
        "No lens model fits these views. Photograph a flat board again, tilted in several "
        "directions, in the middle and in each corner of the image."
    )
