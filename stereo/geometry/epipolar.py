"""The pose of two cameras, from a pair's matches.

The unknowns are the turns that rectify the cameras, as in Fusiello and Irsara's quasi-Euclidean
rectification, and a few of their lenses. That distorts less than a free pair of homographies does.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stereo.geometry.cameras import Lens
from stereo.geometry.keypoints import Matches
from stereo.geometry.rectification import undistort
from stereo.io.opencv import cv2


class Unknowns(NamedTuple):
    """Angles in radians. All 0 stands for a pair that is rectified."""

    heading: float = 0.0
    """How far the step between the cameras points towards the scene."""
    slope: float = 0.0
    """How far it points downwards."""
    pitch: float = 0.0
    """The right camera's turn against the left one, about x; `yaw` is about y, `roll` about z."""
    yaw: float = 0.0
    roll: float = 0.0
    zoom: float = 0.0
    """The logarithm of the right focal length over the left one."""
    drop: float = 0.0
    """How much lower the right principal point lies, in focal lengths."""
    k1: float = 0.0
    """Both lenses' radial distortion."""
    log_focal: float = 0.0
    """The logarithm of the factor by which both focal lengths are longer than assumed."""


POSE = "heading", "slope", "pitch", "yaw", "roll"

# How large each unknown usually is, which is its prior, and how large it may get.
_USUAL = np.array(Unknowns(0.1, 0.3, 0.1, 0.1, 0.1, 0.01, 0.02, 0.02, 0.5))
_LIMITS = np.array(Unknowns(2, 2, 1, 1.6, math.pi, 1, 0.5, 0.4, 1))
_UNSEEN_K1 = 0.007  # A distortion up to this does not show in the matches.
_STEPS = 30
_NUDGE = 1e-6  # The step of the numerical derivatives.
_CLEARLY_BETTER = 0.8  # A ratio of two losses.
_SIGNIFICANT = 4  # Standard deviations.
# Real lenses bend the rows in patterns that no number of matches averages out, and that can look
# like yaw or distortion. This is the most that fitting a false unknown takes off the errors, in
# units of the median error, as measured on the calibrated rigs of KITTI, Middlebury and ETH3D.
_MOST_FALSE, _MOST_FALSE_OTHERWISE = {"yaw": 1.0, "drop": 1.0, "k1": 0.75}, 0.5
SIGMAS_PER_RESOLUTION = 2.5
"""`yaw_resolution` is so many standard deviations of the error on those rigs."""
# In pixels:
_NOISE = 0.5  # Matches that are farther off count less and less.
_PRIOR = 0.03  # An unknown of its usual size costs at least as much as this row error.
_LEAST_EFFECT = 0.04  # Rows that are out of line by less tell nothing: lenses are no better.


class _Linear(NamedTuple):
    """The normal equations of the mean squared error, under Cauchy's weights."""

    normal: np.ndarray
    gradient: np.ndarray
    typical: float
    """The median error."""
    noise: float
    """The part of that which no change of the unknowns would remove."""


@dataclass(frozen=True)
class EpipolarFit:
    """Fits `Unknowns` to the matches. Arguments named `free` list those that may change."""

    matches: Matches
    matrices: tuple[np.ndarray, np.ndarray]
    """Of the two cameras, as far as they are known."""

    def cameras(self, u: Unknowns) -> tuple[list[Lens], list[np.ndarray]]:
        """Each one's lens, and its rotation into the rectified frame."""
        left, right = (matrix.copy() for matrix in self.matrices)
        left[:2, :2] *= math.exp(u.log_focal)
        right[:2, :2] *= math.exp(u.log_focal + u.zoom)
        right[1, 2] += u.drop * left[1, 1]
        lenses = [Lens(matrix, np.array([u.k1, 0, 0, 0]), "pinhole") for matrix in (left, right)]
        to_step = _rotation(0, u.heading, 0) @ _rotation(0, 0, -u.slope)
        return lenses, [to_step, to_step @ _rotation(u.pitch, u.yaw, u.roll)]

    def solve(self, free: Collection[str]) -> Unknowns:
        """Fit from several starts. That of a sideways step wins, unless another is far better."""
        starts = [Unknowns(), self._towards_epipole()]
        if "zoom" in free:
            spreads = [points.std(axis=0).prod() for points in self.matches[:2]]
            starts.append(Unknowns(zoom=math.log(spreads[1] / spreads[0]) / 2))
        sideways, *others = (self._refine(start, free) for start in starts)
        other = min(others, key=self._loss)
        return other if self._loss(other) < _CLEARLY_BETTER * self._loss(sideways) else sideways

    def add_needed(self, found: Unknowns, optional: Collection[str]) -> Unknowns:
        """Fit the pose, and with it only those of `optional` that clearly line the rows up better.

        Several unknowns bend the rows alike, above all in a flat scene. One that is not needed
        would drift together with the pose, and spoil every depth.
        """
        found = self._polish(found, POSE)
        while rest := [name for name in optional if not getattr(found, name)]:
            trials = {name: self._polish(found, {*POSE, *in_use(found), name}) for name in rest}
            merits = {name: self._merit(name, trial, found) for name, trial in trials.items()}
            if merits[best := max(rest, key=merits.__getitem__)] < 1:
                break
            found = trials[best]
        return found

    def drop_needless(self, found: Unknowns) -> Unknowns:
        """Set those angles to 0 that the matches cannot tell."""
        for name in ("heading", "slope", "yaw", "roll", "pitch"):  # The hardest to tell first.
            without = found._replace(**{name: 0.0})
            without = self._polish(without, in_use(without))
            if self._merit(name, found, without) < 1:
                found = without
        return found

    def yaw_resolution(self, found: Unknowns, free: Collection[str]) -> float:
        """The least change of the yaw that the matches would show, while `free` may change too."""
        linear = self._linearise(np.array(found), {*free, "yaw"})
        # A distortion that was too weak to be fitted is known to be small.
        plausible = Unknowns(*3 * _USUAL)
        if not found.k1:
            plausible = plausible._replace(k1=_UNSEEN_K1)
        prior = (_PRIOR * self.matches.pixel / np.array(plausible)) ** 2
        variances = Unknowns(*np.linalg.inv(linear.normal + np.diag(prior)).diagonal())
        return math.sqrt(variances.yaw) * self._least_effect("yaw", linear.noise)

    def misalignment(self, found: Unknowns) -> float:
        """By how many pixels a better pose would move the rows, beyond what noise suggests."""
        linear = self._linearise(np.array(found), POSE)
        step = np.linalg.lstsq(linear.normal, linear.gradient, rcond=None)[0]
        gain = math.sqrt(max(step @ linear.gradient, 0))
        is_noise = gain < self._by_chance(linear.noise)
        return max(0 if is_noise else gain, linear.typical - _NOISE * self.matches.pixel)

    def errors(self, found: Unknowns) -> np.ndarray:
        """Sampson's distances in pixels. Unlike rows, they exist for a step forward too."""
        lenses, rotations = self.cameras(found)
        left, right = (
            np.column_stack([_normalised(lens, points), np.ones(len(points))])
            for lens, points in zip(lenses, self.matches[:2], strict=True)
        )
        essential = rotations[1].T @ [[0, 0, 0], [0, 0, -1], [0, 1, 0]] @ rotations[0]
        in_right, in_left = left @ essential.T, right @ essential
        lengths = np.sqrt((in_right[:, :2] ** 2 + in_left[:, :2] ** 2).sum(axis=1) / 2)
        return (right * in_right).sum(axis=1) / lengths.clip(min=1e-9) * lenses[0].matrix[0, 0]

    def _merit(self, name: str, fitted: Unknowns, without: Unknowns) -> float:
        """How much an unknown takes off the errors, over what chance or a lens's flaws would."""
        after, before = np.abs(self.errors(fitted)), np.abs(self.errors(without))
        noise = float(np.median(after))
        cap = max(4 * noise, _NOISE * self.matches.pixel)  # Wrong matches have no say.
        gain = np.mean(before.clip(max=cap) ** 2 - after.clip(max=cap) ** 2)
        return math.sqrt(max(gain, 0)) / self._least_effect(name, noise)

    def _least_effect(self, name: str, noise: float) -> float:
        """By so many pixels an unknown must move the rows to be believed."""
        of_flaws = _MOST_FALSE.get(name, _MOST_FALSE_OTHERWISE) * noise
        return max(self._by_chance(noise), of_flaws, _LEAST_EFFECT * self.matches.pixel)

    def _by_chance(self, noise: float) -> float:
        """The most that fitting an unknown to noise takes off the errors."""
        deviation = 1.5 * noise  # A normal distribution's, from its median size.
        return _SIGNIFICANT * deviation / math.sqrt(len(self.matches.left))

    def _towards_epipole(self) -> Unknowns:
        fundamental = cv2.findFundamentalMat(*self.matches[:2], cv2.FM_LMEDS)[0]
        if fundamental is None:
            return Unknowns()
        step = np.linalg.solve(self.matrices[0], np.linalg.svd(fundamental)[2][2])
        x, y, z = step * math.copysign(1, step[0])
        return Unknowns(math.atan2(z, math.hypot(x, y)), math.atan2(y, x))

    def _polish(self, start: Unknowns, free: Collection[str]) -> Unknowns:
        return self._refine(start, free, keeps_near_start=False)

    def _refine(
        self, start: Unknowns, free: Collection[str], keeps_near_start: bool = True
    ) -> Unknowns:
        """Levenberg's method on Cauchy's loss. What the matches leave open stays as it starts."""
        values = np.array(start)
        for _ in range(_STEPS):
            linear = self._linearise(values, free)
            # The noisier the matches, the less they may move the unknowns.
            prior = (max(linear.noise / 3, _PRIOR * self.matches.pixel) / _USUAL) ** 2
            damping = prior + (linear.typical / 6 / _USUAL) ** 2
            pull = prior * (values - start) * keeps_near_start
            step = np.linalg.solve(linear.normal + np.diag(damping), linear.gradient + pull)
            values = (values - step).clip(-_LIMITS, _LIMITS)
            if np.abs(step / _USUAL).max() < (2e-3 if keeps_near_start else 1e-4):
                break
        return Unknowns(*values)

    def _linearise(self, values: np.ndarray, free: Collection[str]) -> _Linear:
        errors = self.errors(Unknowns(*values))
        jacobian = np.zeros((len(values), len(errors)))
        for index in map(Unknowns._fields.index, free):
            nudged = Unknowns(*values + _NUDGE * np.eye(len(values))[index])
            jacobian[index] = (self.errors(nudged) - errors) / _NUDGE
        typical = float(np.median(np.abs(errors)))
        width = max(2 * typical, _NOISE * self.matches.pixel)
        weighted = jacobian / (1 + (errors / width) ** 2) / len(errors)
        normal, gradient = weighted @ jacobian.T, weighted @ errors
        rest = errors - np.linalg.lstsq(normal, gradient, rcond=None)[0] @ jacobian
        return _Linear(normal, gradient, typical, float(np.median(np.abs(rest))))

    def _loss(self, found: Unknowns) -> float:
        """Blind to a few wrong matches, which an epipole can be placed to suit."""
        errors = np.abs(self.errors(found)) / self.matches.pixel
        return math.hypot(np.percentile(errors, 75), 2 * _PRIOR)


def in_use(found: Unknowns) -> list[str]:
    """The names of the unknowns that were fitted."""
    return [name for name, value in found._asdict().items() if value]


def _normalised(lens: Lens, pixels: np.ndarray) -> np.ndarray:
    if lens.distortion.any():
        return undistort(lens, pixels)
    return (pixels - lens.matrix[:2, 2]) / lens.matrix.diagonal()[:2]


def _rotation(x: float, y: float, z: float) -> np.ndarray:
    return cv2.Rodrigues(np.array([x, y, z], np.float64))[0]
