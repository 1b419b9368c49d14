"""From what a file says about two cameras to the `Calibration` of their images."""

import logging
import math
from dataclasses import replace
from numbers import Real

import numpy as np

from stereo._utils.spelling import by_caller, option
from stereo.errors import InputError
from stereo.geometry.calibration import (
    MAX_FOV,
    MAX_WIDTH_PER_FOCAL,
    Calibration,
    RawCalibration,
    camera_of,
)
from stereo.geometry.cameras import Camera, Size, fit_to_size, has_size, position_of, relative_pose
from stereo.geometry.rectification import (
    NEARLY_PARALLEL,
    RectifiedCamera,
    Warp,
    converging_views,
    lost_overlap,
    parallel_views,
    zoomed,
)

_log = logging.getLogger(__name__)

_LEAST_BASELINE = 1e-9
_MAX_ZOOM = 20  # A rectified focal length over the raw lens's.
_MAX_MISALIGNMENT = 0.5  # Pixels, between the views' focal lengths or principal points.


def with_usable_views(pair: list[Camera], size: Size, source: str, rectified: bool) -> list[Camera]:
    """Drop a file's rectified views if they are nonsense and R and T can replace them."""
    fault = next(filter(None, (_fault_of_view(c, size, rectified) for c in pair)), None)
    has_raw_rig = all(camera.lens and camera.pose is not None for camera in pair)
    if has_raw_rig:
        fault = fault or _conflict_with_rig(*pair)
    if not fault:
        return pair
    fields = " and ".join(dict.fromkeys(filter(None, (c.projection_field for c in pair))))
    complaint = f"{source} has useless rectified views in {fields}: {fault}."
    if has_raw_rig and not rectified:
        _log.warning("%s They are left out, and the views are made from R and T.", complaint)
        return [replace(camera, rotation=None, projection=None) for camera in pair]
    if has_raw_rig:
        raise InputError(f"{complaint} Give the raw images, without {option('rectified')}.")
    calibrate = by_caller(command="`stereo calibrate`", python="stereo.calibrate")
    raise InputError(f"{complaint} Calibrate the pair again, as with {calibrate}.")


def _fault_of_view(camera: Camera, size: Size, rectified: bool) -> str | None:
    if camera.projection is None or not camera.projection_field:
        return None
    matrix, size = camera.projection[:, :3], camera.rectified_size or camera.size or size
    if not matrix.any():
        return "they hold no valid matrices"
    focal = matrix[0, 0]
    is_too_long = camera.lens and focal > _MAX_ZOOM * camera.lens.matrix[0, 0]
    if is_too_long or size[0] > MAX_WIDTH_PER_FOCAL * focal:
        return f"their focal length is {focal:g} px"
    if camera.lens and camera.rotation is not None and not rectified:
        *axis, depth = matrix @ camera.rotation[:, 2]
        if (np.abs(axis - depth * np.divide(size, 2)) > depth * np.multiply(size, 1.5)).any():
            return f"their principal point, {matrix[0, 2]:g} {matrix[1, 2]:g}, is far off the image"
    return None


def _conflict_with_rig(left: Camera, right: Camera) -> str | None:
    pose = relative_pose(left, right)
    if pose is None or left.projection is None or right.projection is None:
        return None
    if np.abs(left.projection - right.projection)[:2, :2].max() > _MAX_MISALIGNMENT:
        return "their focal lengths differ"
    offset = position_of(right.projection) - position_of(left.projection)
    raw_offset = position_of(pose)
    if raw_offset.any() and offset @ raw_offset <= 0:
        return f"their baseline {'is opposite to T' if offset.any() else 'is 0'}"
    return None


def _translation_fault(left: Camera, right: Camera, axis: int) -> str | None:
    """For views in one place or in the wrong order: what is wrong with Tx or Ty, if it is that."""
    if left.projection is None or right.projection is None or not right.projection_field:
        return None
    name, value = ("Tx", "Ty")[axis], right.projection[axis, 3]
    # If the left camera has an offset too, or T says the same, then the cameras' order is at fault.
    if left.projection[axis, 3] or right.pose is not None:
        return None
    stated = f"has {name} = {value + 0:g} in {right.projection_field} of {right.name}"
    rule = f"{name}, the last number of row {axis + 1}, is -focal x baseline for the right camera"
    if value == 0:
        return (
            f"{stated}, which puts both cameras in one place. {rule}. Calibrate the cameras "
            f"together, not one by one; or, for rectified images, put that number there: "
            f"{-0.1 * right.projection[axis, axis]:g} for a baseline of 0.1 m."
        )
    return (
        f"{stated}. {rule}: make it {-value:g}. Only if that camera really is "
        f"{('on the left', 'the upper one')[axis]}, exchange the images and the cameras' order."
    )


def baseline_of(left: Camera, right: Camera, source: str) -> float:
    """The baseline in the file's unit. Refuses cameras behind one another, or in reverse order."""
    offset = _offset(left, right, source)
    axis = int(np.abs(offset).argmax())
    if axis < 2 and offset[axis] <= 0 and (fault := _translation_fault(left, right, axis)):
        raise InputError(f"{source} {fault}")
    if np.linalg.norm(offset) < _LEAST_BASELINE:
        raise InputError(
            f"{source} puts both cameras in one place. Give two different cameras, calibrated "
            "together as a stereo pair."
        )
    if axis == 2:
        raise InputError(
            f"{source} puts one camera ahead of the other. Give two cameras that are side by "
            "side, or one above the other."
        )
    if offset[axis] < 0:
        raise InputError(
            f"{source} puts {right.name} {('to the left of', 'above')[axis]} {left.name}. Give the "
            f"image of {right.name} as the left one, and name that camera first: by the order of "
            f"the files if each has its own, else with {option('cameras')}."
        )
    return float(offset[axis] if _has_projections(left, right) else np.linalg.norm(offset))


def calibration_of(
    pair: list[Camera],
    baseline: float,
    size: Size,
    source: str,
    rectified: bool,
    resized: bool,
    fov: float | None,
) -> Calibration:
    """For images of `size`; `baseline` is in metres."""
    if rectified or has_size(pair[0].rectified_size, size, resized):
        pair = [_rectified_view(camera, source) for camera in pair]
    left, right = (fit_to_size(camera, size, resized, source) for camera in pair)
    views = _views(left, right, size, source)

    offset = _offset(left, right, source)
    if not _has_projections(left, right):
        offset = views[0].rotation @ offset
    axis = int(np.abs(offset[:2]).argmax())
    difference = views[1].matrix - views[0].matrix
    if np.abs([*difference[:2, :2].flat, difference[1 - axis, 2]]).max() > _MAX_MISALIGNMENT:
        centre, lines = (("cy", "rows"), ("cx", "columns"))[axis]
        raise InputError(
            f"{source} gives the rectified views different focal lengths or {centre}, so their "
            f"{lines} cannot line up. Give two cameras that were calibrated together."
        )

    view_size = left.rectified_size or size
    if left.lens and right.lens:
        lenses = left.lens, right.lens
        if lost_overlap(lenses, size, views, view_size, axis) > NEARLY_PARALLEL:
            views, view_size = converging_views(lenses, [v.rotation for v in views], size, axis)
            unused = ", not as in the file" if _has_projections(left, right) else ""
            _log.info("The cameras converge, so each view is centred on its own image%s.", unused)
    if fov is not None:
        zoom = _focal_for(fov, view_size, has_lens=bool(left.lens)) / views[0].matrix[0, 0]
        views = zoomed(views, zoom, view_size, view_size)

    camera = camera_of(views, view_size, vertical=axis == 1)
    if left.lens and right.lens:
        left_warp = Warp(left.lens, size, views[0], view_size)
        right_warp = Warp(right.lens, size, views[1], view_size)
        if not (left_warp.changes_nothing and right_warp.changes_nothing):
            remedy = f"give the rectified camera with {_by_hand()} instead"
            if _has_projections(left, right):
                remedy = f"add {option('rectified', True)}"
            _log.info("Taking the images as raw. If they are rectified already, %s.", remedy)
            calibration = RawCalibration(left_warp, right_warp, baseline=baseline, **camera)
            _log.info("%s", calibration.describe_view())
            return calibration
    return Calibration(baseline=baseline, **camera)


def _focal_for(fov: float, size: Size, has_lens: bool) -> float:
    if not (isinstance(fov, Real) and 1 <= fov <= MAX_FOV):
        raise InputError(f"{option('fov')} must be from 1 to {MAX_FOV} degrees, not {fov!r}.")
    if not has_lens:
        raise InputError(
            f"{option('fov')} needs raw images and their lenses, but these are rectified already. "
            "Leave it out."
        )
    return size[0] / 2 / math.tan(math.radians(fov) / 2)


def _views(left: Camera, right: Camera, size: Size, source: str) -> list[RectifiedCamera]:
    """The file's own views if it has them, so that maps line up with other tools' images."""
    pair = left, right
    projections = [camera.projection[:, :3] for camera in pair if camera.projection is not None]
    rotations = [camera.rotation for camera in pair if camera.rotation is not None]
    if left.lens and right.lens:
        if len(rotations) == len(projections) == 2:
            return list(map(RectifiedCamera, rotations, projections))
        if (pose := relative_pose(left, right)) is not None:
            return parallel_views(left.lens, right.lens, pose, size)
    elif not (left.lens or right.lens or rotations):
        return [RectifiedCamera(np.eye(3), matrix) for matrix in projections]
    raise InputError(
        f"{source} has too little to rectify with: that takes both cameras' matrices and "
        "distortion, and R and T. Give the file with the rest too, or add "
        f"{option('rectified', True)} if the images are rectified already."
    )


def _has_projections(left: Camera, right: Camera) -> bool:
    return left.projection is not None and right.projection is not None


def _offset(left: Camera, right: Camera, source: str) -> np.ndarray:
    """From the left camera to the right: in the rectified frame if the file has one, else raw."""
    if left.projection is not None and right.projection is not None:
        return position_of(right.projection) - position_of(left.projection)
    if (pose := relative_pose(left, right)) is None:
        raise InputError(f"{source} describes only one rectified view. Give both P1 and P2.")
    if left.frame != right.frame:
        raise InputError(
            f"{source} does not place {right.name} relative to {left.name}. Give two cameras "
            "that were calibrated together."
        )
    if np.trace(pose[:3, :3]) < 1:
        raise InputError(f"{source} turns the cameras over 90 degrees apart. Check the pair.")
    return position_of(pose)


def _by_hand() -> str:
    """How to give a rectified camera without a file."""
    return by_caller(command="--focal and --baseline", python="stereo.Calibration")


def _rectified_view(camera: Camera, source: str) -> Camera:
    if camera.projection is None:
        raise InputError(
            f"{source} describes raw cameras only, not how the images were rectified. Give the "
            f"raw images without {option('rectified')}, or the rectified camera with {_by_hand()}."
        )
    size = camera.rectified_size or camera.size
    return replace(camera, size=size, lens=None, rotation=None, rectified_size=None)
