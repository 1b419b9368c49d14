"""MC-CNN's data.kitti and data.kitti2015: all pairs in one array, cropped and padded alike."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stereo.datasets.layouts import mc_cnn
from stereo.datasets.layouts.mc_cnn import map_array, misfit
from stereo.datasets.model import Dataset, Pair, Truth

DISP_MAX = 228


@dataclass(frozen=True)
class CroppedPair(mc_cnn.NumberedPair):
    original_shape: tuple[int, int]

    def read_views(self) -> tuple[np.ndarray, np.ndarray]:
        left, right = (mc_cnn.as_view(self._own(path)) for path in (self.left, self.right))
        return left, right

    def read_truth(self) -> Truth:
        return self._truth_of(self._own(self.truth)[0])

    def default_disp_max(self) -> int:
        return DISP_MAX

    def at_original_size(self, estimate: np.ndarray) -> np.ndarray:
        cropped_rows = self.original_shape[0] - len(estimate)
        return np.pad(estimate, ((cropped_rows, 0), (0, 0)), constant_values=np.nan)

    def _own(self, path: Path) -> np.ndarray:
        """(C, H, W), without the padding."""
        images, (height, width) = map_array(path, None, None, None, None), self.original_shape
        if (
            len(images) < self.number
            or images.shape[2] > height
            or not 0 < width <= images.shape[3]
        ):
            raise misfit(path, "it does not fit metadata.bin")
        return images[self.number - 1, :, :, :width]


def recognize(folder: Path, root: Path) -> Dataset | None:
    if not any((folder / name).is_file() for name in ("x0.bin.dim", "dispnoc.bin.dim")):
        return None
    left, right, truth = (folder / f"{name}.bin" for name in ("x0", "x1", "dispnoc"))
    metadata = map_array(folder / "metadata.bin", None, 3)
    with_truth = min(len(map_array(truth, None, None, None, None)), len(metadata))

    def pair(number: int, pixels: str = mc_cnn.TRAINING_PIXELS) -> Pair:
        height, width, file_number = map(int, metadata[number - 1])
        name, shape = f"{file_number:06d}_10", (height, width)
        return CroppedPair(name, left, right, truth, number, folder / pixels, shape)

    training, held_out = (mc_cnn.read_numbers(folder / n, with_truth) for n in ("tr.bin", "te.bin"))
    return Dataset(
        mc_cnn.KIND,
        folder,
        pairs=tuple(map(pair, training)),
        validation_pairs=tuple(pair(number, mc_cnn.VALIDATION_PIXELS) for number in held_out),
        test_pairs=tuple(map(pair, range(with_truth + 1, len(metadata) + 1))),
    )
