"""MC-CNN's data.mb.RECT_COLOR: for scene N, x_N_1.bin to evaluate and one more a lighting."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count, takewhile
from pathlib import Path, PurePosixPath

import numpy as np

from stereo.datasets.layouts import mc_cnn
from stereo.datasets.layouts.mc_cnn import is_absent, map_array, misfit
from stereo.datasets.model import Dataset, Pair, Truth
from stereo.io.files import read_text

_SCENE_SCORED_THRICE = 5
_OTHER_RIGHT_VIEWS = {2: "E", 3: "L"}  # Another exposure, and another lighting.

_Views = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class LitScenePair(mc_cnn.NumberedPair):
    shape: tuple[int, int]
    disp_max: int | None
    submitted_in: str = ""
    right_index: int = 1

    @property
    def collection(self) -> str:
        return self.submitted_in

    def read_views(self) -> _Views:
        if is_absent(self.left):  # The scenes before 2014 are stored for training only.
            exposures = self._lighting(self._lighting_file(0))
            left, right = exposures[len(exposures) // 2]
        else:
            left, right = self._evaluated()[[0, self.right_index]]
        return mc_cnn.as_view(left), mc_cnn.as_view(right)

    def read_lightings(self) -> list[list[_Views]]:
        files = takewhile(Path.exists, map(self._lighting_file, count()))
        return [
            [(mc_cnn.as_view(left), mc_cnn.as_view(right)) for left, right in self._lighting(path)]
            for path in files
        ] or [[self.read_views()]]

    def read_truth(self) -> Truth:
        return self._truth_of(map_array(self.truth, *self.shape))

    def default_disp_max(self) -> int | None:
        return self.disp_max

    def at_original_size(self, estimate: np.ndarray) -> np.ndarray:
        return estimate

    def with_other_right_views(self) -> list[Pair]:
        stored = 0 if is_absent(self.left) else len(self._evaluated())
        return [
            replace(self, name=self.name + letter, right_index=index)
            for index, letter in _OTHER_RIGHT_VIEWS.items()
            if index < stored
        ]

    def _evaluated(self) -> np.ndarray:
        if len(views := map_array(self.left, None, None, *self.shape)) < 2:
            raise misfit(self.left, "it lacks the right view")
        return views

    def _lighting(self, path: Path) -> np.ndarray:
        # With `perfect` these are rectified apart from the truth, so their size is their own.
        if not len(exposures := map_array(path, None, 2, None, None, None)):
            raise misfit(path, "it holds no exposure")
        return exposures

    def _lighting_file(self, index: int) -> Path:
        return self.left.with_name(f"x_{self.number}_{index + 2}.bin")


def extra_validation_pairs(held_out: Sequence[Pair]) -> list[Pair]:
    """Those that MC-CNN scores after the held-out ones. They must not be trained on again."""
    return [
        extra
        for pair in held_out
        if isinstance(pair, LitScenePair) and pair.number == _SCENE_SCORED_THRICE
        for extra in pair.with_other_right_views()
    ]


def recognize(folder: Path, root: Path) -> Dataset | None:
    if not (folder / "x_1_1.bin.dim").is_file():
        return None
    meta, submitted = map_array(folder / "meta.bin", None, 3), _read_submitted(folder)
    if (with_truth := len(meta) - len(submitted)) < 0:
        raise misfit(folder / "meta.bin", "it has fewer scenes than fname_submit.txt")

    def pair(number: int, pixels: str = mc_cnn.TRAINING_PIXELS) -> LitScenePair:
        height, width, disp_max = map(int, meta[number - 1])
        views, truth = folder / f"x_{number}_1.bin", folder / f"dispnoc{number}.bin"
        sizes = (height, width), disp_max if disp_max > 0 else None
        return LitScenePair(f"scene{number}", views, views, truth, number, folder / pixels, *sizes)

    held_out = mc_cnn.read_numbers(folder / "te.bin", with_truth)
    return Dataset(
        mc_cnn.KIND,
        folder,
        pairs=tuple(pair(n) for n in range(1, with_truth + 1) if n not in held_out),
        validation_pairs=tuple(pair(number, mc_cnn.VALIDATION_PIXELS) for number in held_out),
        test_pairs=tuple(
            replace(pair(number), name=scene.name, submitted_in=scene.parent.name)
            for number, scene in enumerate(submitted, with_truth + 1)
        ),
    )


def _read_submitted(folder: Path) -> list[PurePosixPath]:
    """Names such as trainingH/Adirondack, of the last scenes."""
    path = folder / "fname_submit.txt"
    if path.is_file() and not path.stat().st_size:
        return []
    return [PurePosixPath(line) for line in read_text(path).splitlines() if line]
