"""What every layout is read into, and how a pair that cannot be used is named."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from stereo._utils.progress import listing
from stereo.errors import FileError, InputError
from stereo.io.disparity import scale_of
from stereo.io.files import AS_TAGGED, ReadOptions
from stereo.io.images import check_same_size, read_image

Views = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Truth:
    """The true disparity of a left view."""

    disparity: np.ndarray
    """(H, W) float32 pixels, NaN where unknown; occluded pixels too, where the set has them."""
    visible: np.ndarray
    """(H, W) bool: known and not occluded. In a set that tells no occlusions, all known pixels."""
    regions: Mapping[str, np.ndarray]
    """The truth within each mask that the benchmark scores, NaN outside; the ranked one first."""
    ndisp: int | None = None
    """Middlebury's bound on the disparity, to which its kit clips estimates."""
    is_integer: bool = False
    """Whether Middlebury's kit rounds estimates, because the truth is whole numbers."""

    @classmethod
    def masked(
        cls, disparity: np.ndarray, mask: np.ndarray | None, name: str = "nonocc"
    ) -> "Truth":
        """The truth with the usual regions: the mask's, if there is one, and 'all'."""
        known = np.isfinite(disparity)
        if mask is None:
            return cls(disparity, known, {"all": disparity})
        return cls(disparity, known & mask, {name: keep_only(disparity, mask), "all": disparity})


@dataclass(frozen=True)
class Pair(ABC):
    """The files of one stereo pair. Nothing is read until it is asked for."""

    name: str
    left: Path
    right: Path
    truth: Path
    options: ReadOptions = field(default=AS_TAGGED, kw_only=True)
    disp_max: int | None = field(default=None, kw_only=True)

    @property
    def truth_scale(self) -> float:
        """What the truth's file is taken to hold for one pixel, or for one metre of depth."""
        return scale_of(self.truth, self.options)

    @property
    def view_files(self) -> tuple[Path, ...]:
        return self.left, self.right

    @property
    def truth_files(self) -> tuple[Path, ...]:
        """The files that `read_truth` cannot do without."""
        return (self.truth,)

    @property
    def collection(self) -> str:
        """The folder that holds a scene's folder, such as trainingQ."""
        return self.left.parent.parent.name

    @abstractmethod
    def read_truth(self) -> Truth: ...

    def default_disp_max(self) -> int | None:
        """The end of the range that suits the pair, from 0; None if the set gives no hint."""
        return self.disp_max

    def read_views(self) -> Views:
        """The left and right image, (H, W) or (H, W, C)."""
        return read_views(self.left, self.right, self.options)

    def read_all(self, has_truth: bool = True) -> tuple[np.ndarray, np.ndarray, Truth]:
        """The views and the truth, checked to be of one size. A test pair's is all unknown."""
        left, right = self.read_views()
        if not has_truth:
            return left, right, Truth.masked(np.full(left.shape[:2], np.nan, np.float32), None)
        truth = self.read_truth()
        check_same_size({self.left: left, self.truth: truth.disparity})
        return left, right, truth

    def at_original_size(self, estimate: np.ndarray) -> np.ndarray:
        """An estimate as a server takes it: unknown where preprocessing cropped the views."""
        check_same_size({"the estimate": estimate, self.left: read_image(self.left, self.options)})
        return estimate

    def in_colour(self) -> "Pair":
        """The same pair with colour views, where the set keeps those apart from grey ones."""
        return self

    def lightings(self) -> list[list[tuple[Path, Path]]]:
        """For each lighting that the scene was taken in, its views at each exposure."""
        return [[(self.left, self.right)]]

    def read_lightings(self) -> list[list[Views]]:
        """The images of `lightings`."""

        def read(paths: tuple[Path, Path]) -> Views:
            is_own = paths == (self.left, self.right)
            return self.read_views() if is_own else read_views(*paths, self.options)

        return [list(map(read, lighting)) for lighting in self.lightings()]


@dataclass(frozen=True)
class Dataset:
    """The pairs found in one folder."""

    kind: str
    """A benchmark (kitti2012, kitti2015, middeval3, middlebury, eth3d or sceneflow), plain, or
    what preprocessing wrote: preprocessed or mc-cnn."""
    root: Path
    pairs: tuple[Pair, ...] = ()
    """Those that should have truth. One with a missing file is listed, and fails when read."""
    test_pairs: tuple[Pair, ...] = ()
    """Those whose truth is not published."""
    validation_pairs: tuple[Pair, ...] = ()
    """Those that preprocessing held out from `pairs`."""
    resolution: str | None = None
    """Q, H or F, for MiddEval3."""
    notes: tuple[str, ...] = ()
    """What the folder lacks, and which figures go with it."""


Track = Callable[[Sequence[Pair]], Iterable[Pair]]
"""Wraps a loop over pairs, to show progress."""


def read_views(left_path: Path, right_path: Path, options: ReadOptions) -> Views:
    """Two images, checked to be of one size."""
    left, right = read_image(left_path, options), read_image(right_path, options)
    check_same_size({left_path: left, right_path: right})
    return left, right


def keep_only(disparity: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The map with everything outside the mask unknown."""
    return np.where(mask, disparity, np.float32(np.nan))


class BrokenPairError(InputError):
    """One pair's files are missing or wrong; the other pairs may be fine."""


@contextmanager
def naming(pair: Pair, method: str | None = None) -> Iterator[None]:
    """Put the pair's name before any complaint about its files, or about a method's map."""
    try:
        yield
    except (InputError, FileError) as error:
        owner = f"{pair.name} of {method}" if method else pair.name
        raise BrokenPairError(f"Pair {owner}: {error}") from error


def check_present(needs: Iterable[tuple[Pair, Iterable[Path]]]) -> None:
    """Name every missing file at once, before long work begins."""
    missing = [
        f"{pair.name} lacks {path}" for pair, paths in needs for path in paths if not path.is_file()
    ]
    if missing:
        raise BrokenPairError(f"Files are missing. Restore or rename them:{listing(missing)}")
