"""A calibration from a pair's own matches: for two photographs, or for a rig that was knocked."""

import logging
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stereo._utils.spelling import how_to_exchange, option
from stereo.errors import InputError
from stereo.geometry.calibration import Calibration, RawCalibration, camera_of, check_size
from stereo.geometry.cameras import Lens, Size, camera_matrix
from stereo.geometry.epipolar import POSE, SIGMAS_PER_RESOLUTION, EpipolarFit, Unknowns, in_use
from stereo.geometry.keypoints import Matches, TooFewMatchesError, match_keypoints, track_corners
from stereo.geometry.rectification import (
    NEARLY_PARALLEL,
    RectifiedCamera,
    Warp,
    centred_matrix,
    converging_views,
    lost_overlap,
    undistort,
)
from stereo.io.images import check_same_size, size_of

_log = logging.getLogger(__name__)

# In pixels of the size at which images are searched:
_MOST_ROW_ERROR = 0.8  # For the median match.
_MOST_DRIFT = 0.15  # A later pair whose rows are further out of line is rectified anew.
_MOST_DRIFT_FOR_DEPTH = 0.04  # A yaw that moves the rows by 0.1 px can change depths by a tenth.
_LEAST_PARALLAX = 1.0

_MOST_DRIFT_PER_ERROR = 1.5  # With a poorer lens, the rows vary more from scene to scene.
_LEAST_POINTS = 40
_SHARE_BEYOND = 0.05  # Of the matches. Fewer beyond infinity may be wrong ones.
_MOST_ZOOM = 0.05  # The relative difference of the two focal lengths.
_NEAREST_EPIPOLE = 1.5  # In image sides from the middle. That stretches one edge by a half.
_HARDEST_KNOCK = math.radians(5)  # Cameras that turned further are treated as hand-held.
_DOUBTFUL_DEPTH = 0.08  # A relative uncertainty that is worth a warning.

# Priors for telling a swapped pair: people turn towards their subject rather than away from it,
# mostly give the views in the right order, and photograph scenes whose lower parts are nearer.
_USUAL_TURN_INWARDS, _USUAL_TURN_OUTWARDS = math.radians(20), math.radians(2)
_ODDS_OF_RIGHT_ORDER, _ODDS_OF_A_FLOOR = 3, 100


class SelfRectifier:
    """Gives each raw pair a calibration that lines up its rows.

    After the first pair, threads may share it.

    Args:
        calibration: what is known of the cameras. Their pose is found; the rest is kept.
        vertical: the left image is from the upper camera.
        hand_held: the calibration says nothing of the pose. Otherwise it is a rig's, and only
            those angles change that the matches can tell.
        focal_uncertainty: one standard deviation, as a share of the focal length.
        needs_depth: refuse pairs that give none, such as swapped ones, rather than warn of them.
        follows: compare each pair with the last that was rectified anew. Otherwise compare it with
            the first, so that the order of the others changes no result.
    """

    def __init__(
        self,
        calibration: Calibration | None,
        vertical: bool = False,
        *,
        hand_held: bool = False,
        focal_uncertainty: float = 0.0,
        needs_depth: bool = False,
        follows: bool = True,
    ) -> None:
        self._given, self._hand_held = calibration, hand_held or not calibration
        self._vertical = vertical or bool(calibration and calibration.vertical)
        self._needs_depth, self._follows = needs_depth, follows
        self._focal_uncertainty = focal_uncertainty
        self._reference: _Solution | None = None

    def calibration_for(self, left: np.ndarray, right: np.ndarray) -> Calibration:
        """The same object as for earlier pairs, as long as that lines up the rows."""
        check_same_size({"the left image": left, "the right image": right})
        rig = _Rig(self._given or _guess(size_of(left)), self._vertical, self._focal_uncertainty)
        check_size("The left image", size_of(left), rig.raw_size)
        reference = self._reference
        if not reference or reference.rig.raw_size != rig.raw_size:
            self._reference = self._solve(rig, match_keypoints(left, right))
            return self._reference.calibration

        if reference.lines_up(track_corners(left, right, reference.matches)):
            return reference.calibration
        try:
            matches = match_keypoints(left, right)
            is_same_pair = np.array_equal(matches[:2], reference.matches[:2])
            if is_same_pair or reference.lines_up(matches):
                return reference.calibration
            solution = self._solve(rig, matches)
        except InputError as error:
            # A rig's last pose is likely to hold, and a blank frame must not end a stream.
            is_blank = isinstance(error, TooFewMatchesError)
            if not reference.is_knock and (self._needs_depth or not is_blank):
                raise
            _log.warning("%s An earlier pair's rectification is used.", error)
            return reference.calibration
        if self._follows:
            self._reference = solution
        return solution.calibration

    def _solve(self, rig: "_Rig", matches: Matches) -> "_Solution":
        fit, is_knock = rig.fit(matches), False
        if rig.camera.unit is None:  # Only the rows matter, so every unknown may help.
            found = fit.solve(Unknowns._fields)
        else:
            found = fit.solve(POSE)
            is_rig = not self._hand_held and _is_small(found.pitch, found.yaw, found.roll)
            # A knock does not distort a lens, and a false k1 would bring a false yaw.
            of_lenses = ("zoom", "drop") if is_rig else ("zoom", "drop", "k1")
            found = fit.add_needed(found, () if rig.camera.warps else of_lenses)
            if is_rig:
                simpler = fit.drop_needless(found)
                # Matches beyond infinity tell of a yaw that the rows are too noisy to show.
                if simpler.yaw or not _Solution(rig, matches, simpler, True).passes_infinity():
                    found = simpler
                is_knock = _is_small(found.heading, found.slope)
        _check_step(found, fit.cameras(found)[0][0], rig)
        solution = _Solution(rig, matches, found, is_knock)
        solution.check_rows()
        if fault := solution.fault(focal_is_given=self._given is not None):
            if self._needs_depth:
                raise InputError(fault)
            _log.warning("%s", fault)
        solution.report(is_sound=not fault)
        return solution


def _is_small(*angles: float) -> bool:
    return max(map(abs, angles)) < _HARDEST_KNOCK


def _guess(size: Size) -> Calibration:
    """A normal lens, from which the search for the focal length starts."""
    camera = Calibration(size=size, focal=max(size), baseline=1)
    camera.unit = None
    return camera


@dataclass(frozen=True)
class _Rig:
    """The cameras as they are known beforehand. The fit starts from their rectified views.

    It knows only steps to the side, so for a vertical rig it sees x and y exchanged.
    """

    camera: Calibration
    vertical: bool
    focal_uncertainty: float = 0.0

    @property
    def raw_size(self) -> Size:
        return self.camera.warps[0].raw_size if self.camera.warps else self.camera.size

    @property
    def matrices(self) -> tuple[np.ndarray, np.ndarray]:
        left = camera_matrix(self.camera.focal, self.camera.focal_y, *self.camera.principal_point)
        return left, self.shifted(left, self.camera.doffs)

    def shifted(self, matrix: np.ndarray, doffs: float) -> np.ndarray:
        return camera_matrix(1, 1, *((0, doffs) if self.vertical else (doffs, 0))) @ matrix

    def exchanged(self, matrix: np.ndarray) -> np.ndarray:
        """A camera matrix or rotation, to the fit's axes or back."""
        return matrix[np.ix_([1, 0, 2], [1, 0, 2])] if self.vertical else matrix

    def fit(self, matches: Matches) -> EpipolarFit:
        points = list(matches[:2])
        for side, warp in enumerate(self.camera.warps):
            points[side] = undistort(warp.lens, points[side], warp.view)
        # The rim of a wide lens is calibrated least well, and stretched most.
        if self.camera.warps:
            size = np.array(self.camera.size)
            is_shown = (np.abs(np.array(points) - size / 2) < size / 2).all(axis=(0, 2))
            if is_shown.sum() >= _LEAST_POINTS:
                points = [side[is_shown] for side in points]
        left, right = (side[:, ::-1].copy() if self.vertical else side for side in points)
        matrices = self.exchanged(self.matrices[0]), self.exchanged(self.matrices[1])
        return EpipolarFit(Matches(left, right, matches.pixel), matrices)


class _Solution:
    """The pose that was found for one pair, and what follows from it.

    `is_knock` says that it only corrects a rig's calibration, whose views then stay.
    """

    def __init__(self, rig: _Rig, matches: Matches, found: Unknowns, is_knock: bool) -> None:
        self.rig, self.matches = rig, matches
        self._fit, self._found, self.is_knock = rig.fit(matches), found, is_knock
        # An uncalibrated lens may distort though the matches do not show it, which shifts the yaw.
        free = in_use(found) if is_knock or rig.camera.warps else [*in_use(found), "k1"]
        self._yaw_resolution = self._fit.yaw_resolution(found, free)
        # The rows tell yaw / focal, and disparities shift by yaw x focal: its error counts twice.
        of_focal = 2 * rig.focal_uncertainty * found.yaw
        self._yaw_uncertainty = math.hypot(self._yaw_resolution / SIGMAS_PER_RESOLUTION, of_focal)

        # The matches in views with the principal point at 0, where infinity has disparity 0.
        lenses, rotations = self._fit.cameras(found)
        self._focal = focal = lenses[0].matrix[0, 0]
        here, there = (
            undistort(lens, points, RectifiedCamera(rotation, camera_matrix(focal, focal, 0, 0)))
            for lens, rotation, points in zip(lenses, rotations, self._fit.matches[:2], strict=True)
        )
        errors = np.abs(here - there)[:, 1]
        self._row_error = float(np.median(errors))
        is_sound = errors < 2 * _MOST_ROW_ERROR * matches.pixel
        self._points, self._parallax = here[is_sound], (here - there)[is_sound, 0]

    def lines_up(self, matches: Matches) -> bool:
        """Whether it serves another pair, which has these matches."""
        if len(matches.left) < _LEAST_POINTS:
            return False
        drift = _MOST_DRIFT_FOR_DEPTH if self.rig.camera.unit else _MOST_DRIFT
        limit = max(drift * matches.pixel, _MOST_DRIFT_PER_ERROR * self._row_error)
        return self.rig.fit(matches).misalignment(self._found) < limit

    @cached_property
    def calibration(self) -> Calibration:
        rig, given = self.rig, self.rig.camera
        if self.is_knock and not any(self._found):
            return given
        lenses, rotations = self._fit.cameras(self._found)
        lenses = [replace(lens, matrix=rig.exchanged(lens.matrix)) for lens in lenses]
        rotations = list(map(rig.exchanged, rotations))
        if self.is_knock:
            views, size = list(map(RectifiedCamera, rotations, rig.matrices)), given.size
        else:
            views, size = self._frame(lenses, rotations)
        for side, warp in enumerate(given.warps):  # One warp from the raw image, not two in turn.
            lenses[side] = warp.lens
            views[side] = views[side]._replace(rotation=rotations[side] @ warp.view.rotation)

        camera = camera_of(views, size, rig.vertical)
        focal = camera["focal"]
        if given.unit is None:  # The matcher searches from -doffs on.
            camera["doffs"] = round(camera["doffs"] - self._farthest * focal / self._focal, 6)
        warps = (Warp(lenses[side], rig.raw_size, views[side], size) for side in (0, 1))
        calibration = RawCalibration(*warps, baseline=given.baseline, **camera)
        calibration.unit = given.unit
        calibration.doffs_uncertainty = focal * self._yaw_uncertainty
        return calibration

    @property
    def _farthest(self) -> float:
        """The parallax a little behind the farthest match."""
        far, near = np.percentile(self._parallax, (1, 99))
        return far - 0.1 * (near - far) - 4

    def _frame(
        self, lenses: list[Lens], rotations: list[np.ndarray]
    ) -> tuple[list[RectifiedCamera], Size]:
        """The left image keeps its size, scale and middle, unless the cameras converge."""
        size, axis = self.rig.camera.size, int(self.rig.vertical)
        focal = self._focal * rotations[0][2, 2] ** 1.5  # A turned view is magnified by as much.
        matrix = centred_matrix(lenses[:1], rotations[:1], np.full(2, focal), size)
        # Without a focal length infinity cannot be placed, and the farthest match stands in.
        doffs = 0 if self.rig.camera.unit else self._farthest * focal / self._focal
        views = list(map(RectifiedCamera, rotations, (matrix, self.rig.shifted(matrix, doffs))))
        # Where no match is cut off, a little more may go to keep the disparities positive.
        in_right = (self._points[:, 0] - self._parallax) * focal / self._focal
        cuts_matches = np.percentile(in_right + views[1].matrix[axis, 2], 1) < 0
        tolerance = NEARLY_PARALLEL if cuts_matches or self.rig.camera.unit else 2 * NEARLY_PARALLEL
        if lost_overlap(lenses, size, views, size, axis) > tolerance:
            return converging_views(lenses, rotations, size, axis)
        return views, size

    def passes_infinity(self) -> bool:
        """Whether this pose puts many matches behind the cameras."""
        tolerance = _LEAST_PARALLAX * self.matches.pixel
        return bool(np.sum(self._parallax < -tolerance) > _SHARE_BEYOND * len(self._parallax))

    def check_rows(self) -> None:
        if self._row_error > _MOST_ROW_ERROR * self.matches.pixel:
            raise InputError(
                f"The pair cannot be rectified: its matches stay {self._row_error:.1f} px out of "
                "line. Either the scene moved, or the lens bends lines and needs a "
                f"{'new ' if self.rig.camera.warps else ''}calibration."
            )

    def fault(self, focal_is_given: bool) -> str | None:
        """Why the pair gives no depth, though its rows line up."""
        least = _LEAST_PARALLAX * self.matches.pixel
        doubt = self._focal * self._yaw_resolution  # The disparity that an unseen yaw could add.
        # With a known focal length a flat scene will do, as long as it is clearly not at infinity.
        is_near = self.rig.camera.unit and np.median(np.abs(self._parallax)) > least + doubt
        if not (is_near or self.is_knock) and self._relief() < least:
            return (
                "The views have no parallax: the scene is flat or far, or the camera only turned. "
                "Take a longer step to the right."
            )
        if self._looks_swapped(focal_is_given):
            return f"The views look swapped, which turns near into far. {how_to_exchange()}."
        return None

    def _relief(self) -> float:
        """How far the matches stand out from a plane, in pixels of disparity."""
        x, y = self._points.T / np.abs(self._points).max()
        terms = np.column_stack([np.ones_like(x), x, y, x * x, x * y])  # A plane, in perspective.
        relief = np.zeros_like(x)
        for _ in range(2):  # The second time without the wrong matches.
            fits = relief <= np.percentile(relief, 90)
            plane = np.linalg.lstsq(terms[fits], self._parallax[fits], rcond=None)[0]
            relief = np.abs(self._parallax - terms @ plane)
        return float(np.percentile(relief, 95))

    def _looks_swapped(self, focal_is_given: bool) -> bool:
        """Whether the matches lie in front of both cameras only if these change places.

        Their parallax is then negative. But it depends on the yaw, which the rows tell only
        roughly, and only in proportion to the focal length. So all likely values of both vote.
        """
        deviations = np.linspace(-4, 4, 81)
        likelihood = np.exp(-(deviations**2) / 2)
        focals = np.full((1, 1), self.rig.camera.focal)
        if not focal_is_given:  # From a wide-angle lens to a telephoto lens.
            focals = focals * np.exp(0.2 + 0.6 * deviations[:, None])
            likelihood = likelihood * likelihood[:, None]
        yaws = (self._found.yaw + 2 * self._yaw_uncertainty * deviations) * focals / self._focal
        added_parallax = self._focal * self._found.yaw - focals * yaws
        lowest, highest = np.percentile(self._parallax, (5, 95))
        relief = highest - lowest + self.matches.pixel

        def evidence(least_parallax: np.ndarray, inward_turn: np.ndarray) -> float:
            usual_turn = np.where(inward_turn > 0, _USUAL_TURN_INWARDS, _USUAL_TURN_OUTWARDS)
            is_in_front = least_parallax > -self.matches.pixel
            # Few scenes are much shallower than they are far away.
            scene = is_in_front / (relief + np.abs(least_parallax)) ** 2
            return float((likelihood * np.exp(-np.abs(inward_turn) / usual_turn) * scene).sum())

        as_given = evidence(lowest + added_parallax, -yaws)
        exchanged = evidence(-highest - added_parallax, yaws)
        # What is lower in a photograph is mostly nearer. That settles what the pose leaves open.
        rows = self._points[:, 0 if self.rig.vertical else 1]
        with np.errstate(invalid="ignore", divide="ignore"):  # A flat wall has no correlation.
            lower_is_nearer = np.nan_to_num(np.corrcoef(rows, self._parallax)[0, 1])
        return exchanged > as_given * _ODDS_OF_RIGHT_ORDER * _ODDS_OF_A_FLOOR**lower_is_nearer

    def report(self, is_sound: bool) -> None:
        camera, found = self.rig.camera, self._found
        _log.info(
            f"Rectified from {len(self.matches.left):,} matches, which end "
            f"{self._row_error:.2f} px out of line."
        )
        if camera.unit is None:
            _log.info(
                "There is no metric scale: larger disparities are nearer, but 0 is not infinity."
            )
            return
        pitch, yaw, roll = np.degrees([found.pitch, found.yaw, found.roll])
        if self.rig.vertical:  # With x and y exchanged, each turn also changes its sense.
            pitch, yaw, roll = -yaw, -pitch, -roll
        angles = f"pitch {pitch + 0:+.2f}, yaw {yaw + 0:+.2f} and roll {roll + 0:+.2f} degrees"
        if self.is_knock:
            _log.info(
                f"Against the calibration, the right camera is turned from the left one by "
                f"{angles}. The baseline of {camera.baseline:g} {camera.unit} is kept."
            )
        else:
            _log.info(f"Between the views, the camera turned by {angles}.")

        # A wrong yaw adds to every disparity: this is the median depth's relative error per radian.
        leverage = self._focal / max(abs(float(np.median(self._parallax))), _LEAST_PARALLAX)
        if self.is_knock and not found.yaw:
            # A knock that shows in the other angles has probably changed this one too.
            is_doubtful = any(found) and self._yaw_uncertainty * leverage > _DOUBTFUL_DEPTH
            _log.log(
                logging.WARNING if is_doubtful else logging.INFO,
                "A turn of the cameras towards each other by under "
                f"{math.degrees(self._yaw_resolution):.2f} degrees would not show in these rows, "
                "so none is corrected. It would change the median depth by up to "
                f"{100 * self._yaw_resolution * leverage:.1f} %.",
            )
        elif is_sound and (doubt := self._yaw_uncertainty * leverage) > _DOUBTFUL_DEPTH:
            remedy = "Calibrate again" if self.is_knock else "Take a longer step, or turn less"
            _log.warning(
                "The matches tell the cameras' turn only roughly, so depths may be off by "
                f"{100 * doubt:.0f} %. {remedy}."
            )


def _check_step(found: Unknowns, lens: Lens, rig: _Rig) -> None:
    """Refuse a camera that moved in any other direction than along the rows."""
    # Seen from midway between the cameras' axes, so that turning to the subject is no step forward.
    heading = min(abs(found.heading), abs(found.heading + found.yaw / 2))
    reach = _NEAREST_EPIPOLE * max(rig.camera.size)
    if abs(math.tan(heading)) * reach > lens.matrix[0, 0] or abs(found.zoom) > _MOST_ZOOM:
        raise InputError(
            "The pair cannot be rectified: the camera stepped forward or back, or zoomed, "
            "rather than sideways. Photograph again with a step straight to the right."
        )
    if abs(math.tan(found.slope)) > 1:
        way, remedy = ("sideways", "Leave out") if rig.vertical else ("up or down", "Add")
        raise InputError(
            f"The camera stepped {way} between the views. {remedy} {option('vertical', True)}."
        )
