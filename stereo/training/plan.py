"""Everything that decides the outcome of a training run."""

from dataclasses import dataclass

from stereo.errors import InputError
from stereo.ops._checks import MAX_DISPARITIES, check_number, check_whole


@dataclass(frozen=True)
class Plan:
    method: str
    steps: int
    """Of the main phase: the refiner's, or for mc-cnn-fast the tower's."""
    descriptor_steps: int
    """Of the phase before it, which only `learned` has."""
    batch: int
    """Crops for each process."""
    real: int
    """How many of them come from real pairs; the rest are generated."""
    crop_height: int
    crop_width: int
    disparity_count: int
    rate: float = 1.0
    """A factor on all learning rates."""
    seed: int = 0

    def __post_init__(self) -> None:
        check_whole("steps", self.steps, 1, 10**8)
        check_whole("descriptor_steps", self.descriptor_steps, 0, 10**8)
        check_whole("batch", self.batch, 1, 1024)
        check_whole("real", self.real, 0, self.batch)
        check_whole("disparities", self.disparity_count, 8, MAX_DISPARITIES)
        check_number("rate", self.rate, 1e-6, 100)
        check_whole("seed", self.seed, 0, 2**31)
        for size in self.crop:
            check_whole("each side of the crop", size, 16, 4096)
            if size % 2:
                raise InputError(f"Each side of the crop must be even, not {size}.")

    @property
    def crop(self) -> tuple[int, int]:
        return self.crop_height, self.crop_width

    @property
    def disparities(self) -> range:
        """Partly negative, so that matches leave the frame on both sides."""
        start = -(self.disparity_count // 8)
        return range(start, start + self.disparity_count)
