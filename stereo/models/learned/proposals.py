"""The maps that the refiner's candidates are read from."""

from typing import NamedTuple

from torch import Tensor

from stereo.ops.learned.cell_means import cell_means

_MEAN_STEPS = (4, 4, 4)


class Proposal(NamedTuple):
    """Both are (B, H, W)."""

    disparity: Tensor
    confidence: Tensor


class Proposals:
    """The current map, SGM's five, and the current map's means over cells of three sizes."""

    def __init__(self, planes: Tensor) -> None:
        """From `sgm_proposals`."""
        self._planes = planes

    def around(self, current: Proposal | None) -> tuple[Tensor, Tensor]:
        """The disparities and confidences, each (9, B, H, W). They hold until the next call.

        Without a current map, it is the one to start from.
        """
        disparities, confidences = self._planes
        if current is not None:
            disparities[0], confidences[0] = current.disparity.detach(), current.confidence.detach()
        means = self._planes[:, -len(_MEAN_STEPS) :]
        cell_means(disparities[0], confidences[0].square(), _MEAN_STEPS, means)
        return disparities, confidences
