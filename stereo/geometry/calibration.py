"""A stereo camera in metres: from raw images to rectified ones, and from disparity to 3D."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from stereo._utils.spelling import by_caller, option
from stereo.errors import InputError, InputTypeError
from stereo.geometry.cameras import Size
from stereo.geometry.rectification import RectifiedCamera, Warp
from stereo.io.images import Image, as_8_bit_rgb, as_image, describe_size, size_of
from stereo.io.opencv import cv2
from stereo.result import Result, Status

MAX_WIDTH_PER_FOCAL = 10  # Beyond this, the focal length was probably given in millimetres.
MAX_FOV = int(2 * math.degrees(math.atan(MAX_WIDTH_PER_FOCAL / 2)))  # 157 degrees.
_NOTABLE_CROP = 5  # Degrees of a lens's field of view.

# What a cloud leaves out as doubtful.
_LEAST_PARALLAX = 1.0  # Pixels of disparity + doffs. With less, a point may be at infinity.
LARGEST_STEP = 2.0  # Pixels across 3 x 3. A road, the steepest common surface, makes under 1.
SMALLEST_PATCH = 50  # Pixels. Smaller islands of depth are specks.
BLANK_SIDE = 15  # Pixels. A square of this side with one value has nothing to match.


class Calibration:
    """The rectified left camera and the baseline. `read_calibration` makes one from files.

    Args:
        size: the width and height of the rectified images.
        focal: the focal length in pixels.
        baseline: the distance between the cameras in metres.
        principal_point: cx and cy in pixels; by default the middle of the image.
        doffs: the right view's cx minus the left one's.
        focal_y: the vertical focal length, if pixels are not square.
        vertical: the left camera is above the right one. Disparity and `doffs` then run along y.
    """

    unit: str | None = "m"
    """The unit of lengths: "steps" without a baseline, and None without a focal length too."""
    warps: tuple[Warp, ...] = ()
    """What rectifies the left and the right image; empty if they are rectified already."""
    doffs_uncertainty = 0.0
    """One standard deviation in pixels, where the cameras' pose was found from a pair."""

    def __init__(
        self,
        *,
        size: Size,
        focal: float,
        baseline: float,
        principal_point: tuple[float, float] | None = None,
        doffs: float = 0.0,
        focal_y: float | None = None,
        vertical: bool = False,
    ) -> None:
        width, height = (int(_number("size", side, above=0)) for side in _pair("size", size))
        if principal_point is None:
            principal_point = (width - 1) / 2, (height - 1) / 2
        cx, cy = (_number("principal_point", c) for c in _pair("principal_point", principal_point))
        self.size, self.principal_point = (width, height), (cx, cy)
        self.focal = _number("focal", focal, above=0)
        self.focal_y = self.focal if focal_y is None else _number("focal_y", focal_y, above=0)
        self.baseline = _number("baseline", baseline, above=0)
        self.doffs = _number("doffs", doffs)
        if not isinstance(vertical, bool):
            raise InputTypeError(f"vertical must be True or False, not {vertical!r}.")
        self.vertical = vertical
        if width > MAX_WIDTH_PER_FOCAL * self.focal:
            raise InputError(
                f"A focal length of {self.focal:g} is too short for images {width} pixels wide. "
                "Give it in pixels: millimetres times the image's width over the sensor's."
            )

    def __repr__(self) -> str:
        shown = (name for name in vars(self) if name[0] != "_" and name != "warps")
        public = (f"{name}={getattr(self, name)}" for name in shown)
        return f"Calibration({', '.join(public)})"

    @property
    def rotation(self) -> np.ndarray:
        """3 x 3, from the raw left camera's frame to the rectified one, in which clouds lie."""
        return np.eye(3)

    def rectify(self, left: Image, right: Image) -> tuple[np.ndarray, np.ndarray]:
        """Undistort two paths or arrays and line up their rows. A rectified pair stays as it is."""
        return _checked_image("left", left, self.size), _checked_image("right", right, self.size)

    def depth(self, disparity: Any, status: Any = None) -> Any:
        """Metres along z, for an array or tensor (..., H, W). NaN if unknown or at infinity.

        With the result's `status`, pixels that are too near for the range are -inf.
        """
        self._check_map("disparity", disparity)
        parallax = disparity + self.doffs
        parallax[(parallax <= 0) | (parallax == math.inf)] = math.nan
        depth = self._depth_times_parallax / parallax
        if status is not None:
            depth[status == Status.TOO_NEAR.value] = -math.inf
        return depth

    def depth_uncertainty(self, depth: Any, uncertainty: Any) -> Any:
        """The disparity's `uncertainty` in metres. NaN where the depth is not finite."""
        self._check_map("depth", depth)
        metres = depth * depth * (uncertainty / self._depth_times_parallax)
        metres[depth == -math.inf] = math.nan
        return metres

    def depth_at(self, disparity: float) -> float:
        """The depth of one disparity; inf unless disparity + doffs is positive."""
        parallax = disparity + self.doffs
        return self._depth_times_parallax / parallax if parallax > 0 else math.inf

    def disparity_at(self, depth: float) -> float:
        return self._depth_times_parallax / depth - self.doffs

    def points(self, depth: Any) -> Any:
        """Each pixel's x, y and z, (..., H, W, 3), for a depth map. NaN where it is not finite."""
        self._check_map("depth", depth)
        if isinstance(depth, np.ndarray):
            points = np.empty((*depth.shape, 3), np.float32)
            columns, rows = (np.arange(side, dtype=np.float32) for side in self.size)
        else:  # A tensor. Its own methods need neither torch's import nor a copy to its device.
            depth = depth.float()
            points = depth.new_empty((*depth.shape, 3))
            columns, rows = (depth.new_ones(side).cumsum(0) - 1 for side in self.size)
        cx, cy = self.principal_point
        across, down = (columns - cx) / self.focal, (rows[:, None] - cy) / self.focal_y
        z = depth * 1  # A copy.
        z[abs(z) == math.inf] = math.nan
        points[..., 0], points[..., 1], points[..., 2] = across * z, down * z, z
        return points

    def cloud(
        self,
        result: Result[Any],
        image: Image,
        *,
        min_confidence: float = 0.0,
        max_depth: float | None = None,
        keep_doubtful: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Points, (N, 3) float32 metres with x right, y down and z ahead, and their uint8 RGB.

        Args:
            result: the `Result` of one pair.
            image: the rectified left image, for the colours.
            min_confidence, max_depth: leave out pixels that are less sure, or farther in metres.
            keep_doubtful: keep filled, blank, flying and very distant pixels too.
        """
        image = as_image(image)
        depth = self.cloud_depth(result, image, min_confidence, max_depth, keep_doubtful)
        kept = np.isfinite(depth)
        return _pixels_where(kept, self.points(depth)), _pixels_where(kept, as_8_bit_rgb(image))

    def cloud_depth(
        self,
        result: Result[Any],
        image: Image,
        min_confidence: float = 0.0,
        max_depth: float | None = None,
        keep_doubtful: bool = False,
    ) -> np.ndarray:
        """The depth of the pixels that `cloud` keeps, -inf where too near, and NaN elsewhere."""
        if not hasattr(result, "status"):
            raise InputTypeError(f"result must be a stereo.Result, not {type(result).__name__}.")
        disparity, confidence, status = map(
            _on_host, (result.disparity, result.confidence, result.status)
        )
        if disparity.ndim != 2:
            raise InputError(f"The disparity must be one map (H, W), not {disparity.shape}.")
        disparity = disparity.astype(np.float32, copy=False)
        depth = self.depth(disparity, status)
        image = _checked_image("rectified left", image, self.size)

        keep = self.within_limits(depth, confidence, min_confidence, max_depth)
        if not keep_doubtful:
            keep &= on_surfaces(disparity, self.is_measured(disparity, status) & ~is_blank(image))
        depth[~keep & (depth != -math.inf)] = math.nan
        return depth

    def within_limits(
        self, depth: Any, confidence: Any, min_confidence: float, max_depth: float | None
    ) -> Any:
        """Where arrays or tensors pass the limits of `cloud`."""
        keep = (depth < math.inf) & (confidence >= _number("min_confidence", min_confidence))
        if max_depth is not None:
            keep &= depth <= _number("max_depth", max_depth, above=0)
        return keep

    def is_measured(self, disparity: Any, status: Any) -> Any:
        """Where arrays or tensors hold a match, with enough parallax to give a depth."""
        return (status == Status.OK.value) & (disparity + self.doffs >= _LEAST_PARALLAX)

    @property
    def _depth_times_parallax(self) -> float:
        if self.unit is None:
            remedy = by_caller(
                command="Give it with --focal, in pixels.",
                python="Give the pipeline a stereo.Calibration with it, and with the step between "
                "the photographs as the baseline.",
            )
            raise InputError(f"Depth and clouds need the focal length. {remedy}")
        return (self.focal_y if self.vertical else self.focal) * self.baseline

    def _check_map(self, name: str, values: Any) -> None:
        if not hasattr(values, "shape"):
            raise InputTypeError(
                f"{name} must be an array or a tensor, not {type(values).__name__}."
            )
        if len(values.shape) < 2:
            raise InputError(f"{name} must have shape (..., H, W), not {values.shape}.")
        check_size(f"The {name}", (values.shape[-1], values.shape[-2]), self.size)


class RawCalibration(Calibration):
    """A calibration of cameras whose images have yet to be rectified."""

    def __init__(self, left: Warp, right: Warp, **camera: Any) -> None:
        super().__init__(**camera)
        self.warps = left, right

    @property
    def rotation(self) -> np.ndarray:
        return self.warps[0].view.rotation.copy()

    def rectify(self, left: Image, right: Image) -> tuple[np.ndarray, np.ndarray]:
        left_warp, right_warp = self.warps
        return (
            left_warp(_checked_image("left", left, left_warp.raw_size)),
            right_warp(_checked_image("right", right, right_warp.raw_size)),
        )

    def describe_view(self, command: str = "") -> str:
        """A sentence on how much of the lens's field of view the rectified images keep.

        `command` goes before the advised option, for a caller that does not take that itself.
        """
        of_view, of_lens = map(round, self.warps[0].fields_of_view())
        text = f"The rectified views are {of_view} degrees wide, and the lens sees {of_lens}."
        if min(of_lens, MAX_FOV) - of_view < _NOTABLE_CROP:
            return text
        wider = option("fov", min(of_lens, MAX_FOV))
        return f"{text} {command}{wider} keeps more, at a lower resolution in the middle."


def camera_of(views: Sequence[RectifiedCamera], size: Size, vertical: bool) -> dict[str, Any]:
    """The keywords of the `Calibration` of two rectified views, but for the baseline."""
    (focal, _, cx), (_, focal_y, cy), _ = views[0].matrix
    doffs = (views[1].matrix - views[0].matrix)[int(vertical), 2]
    camera = {"focal": focal, "focal_y": focal_y, "principal_point": (cx, cy), "doffs": doffs}
    return {"size": size, "vertical": vertical, **camera}


def is_blank(image: np.ndarray) -> np.ndarray:
    """Where a whole window has one value, as in a clipped sky. Any depth there is a guess."""
    window = np.ones((BLANK_SIDE, BLANK_SIDE), np.uint8)
    spread = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, window)
    zeros = np.zeros(np.atleast_3d(image).shape[2])
    return cv2.inRange(spread, zeros, zeros) > 0


def on_surfaces(disparity: np.ndarray, trusted: np.ndarray) -> np.ndarray:
    """The trusted pixels that lie neither on a jump in depth nor in a speck of their own."""
    window = np.ones((3, 3), np.uint8)
    highest = cv2.dilate(np.fmax(disparity, -np.inf), window)  # fmax and fmin replace NaN.
    lowest = cv2.erode(np.fmin(disparity, np.inf), window)
    smooth = trusted & ~np.isnan(disparity) & (highest <= lowest + LARGEST_STEP)
    patches = cv2.connectedComponents(smooth.view(np.uint8), connectivity=4)[1].astype(np.intp)
    return smooth & (np.bincount(patches.ravel()) >= SMALLEST_PATCH).take(patches)


def _pixels_where(mask: np.ndarray, image: np.ndarray) -> np.ndarray:
    """`image[mask]` for (H, W, 3). With a pixel as one item, NumPy copies whole runs of them."""
    pixels = np.ascontiguousarray(image).view(f"V{3 * image.itemsize}")[..., 0]
    return pixels[mask].view(image.dtype).reshape(-1, 3)


def _on_host(values: Any) -> np.ndarray:
    return values.detach().cpu().numpy() if hasattr(values, "detach") else np.asarray(values)


def _checked_image(name: str, image: Image, size: Size) -> np.ndarray:
    image = as_image(image)
    check_size(f"The {name} image", size_of(image), size)
    return image


def _number(name: str, value: Any, above: float = -math.inf) -> float:
    if not isinstance(value, Real):
        raise InputTypeError(f"{name} takes numbers, not {type(value).__name__}.")
    if not above < float(value) < math.inf:
        bound = f" and above {above:g}" if math.isfinite(above) else ""
        raise InputError(f"{name} must be finite{bound}, not {value}.")
    return float(value)


def _pair(name: str, value: Any) -> Any:
    if not isinstance(value, tuple | list | np.ndarray) or len(value) != 2:
        raise InputTypeError(f"{name} must be two numbers, not {value!r}.")
    return value


def check_size(name: str, size: Size, expected: Size) -> None:
    if size != expected:
        raise InputError(
            f"{name} is {describe_size(size)}, but this calibration is for "
            f"{describe_size(expected)}. "
            "Use the calibration that belongs to it."
        )
