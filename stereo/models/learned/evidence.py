"""What the refiner needs of SGM: the evidence, a map to start from, and proposals."""

from torch import Tensor

from stereo.models.learned.proposals import Proposal, Proposals
from stereo.models.learned.semi_global import SemiGlobalMatch, SemiGlobalTotals
from stereo.ops.learned.cell_means import cell_means
from stereo.ops.learned.describe_candidates import Evidence, Map
from stereo.ops.learned.pixel_features import refiner_context
from stereo.ops.learned.sgm_proposals import sgm_proposals

_LEVELLING_STEPS = (4, 8)


def gather_evidence(
    images: Tensor, match: SemiGlobalMatch, wide: SemiGlobalTotals, start: Proposal | None
) -> tuple[Evidence, Proposals, Tensor]:
    """Also gives by how much the left view is the brighter at each pixel.

    Args:
        images: (2 B, 1, H, W), with H and W even.
        match, wide: at this size and at half of it.
        start: the coarser level's map at this size, if there is one.
    """
    local = match.winners
    planes, maps = sgm_proposals(images, local, wide.winners, [m.detach() for m in start or ()])
    image, passed = images.chunk(2)[0][:, 0], planes[1, 1]
    means = image.new_empty((2, 1, *image.shape))
    cell_means(maps[Map.LEVELLED_LEFT.value], passed, _LEVELLING_STEPS, means)
    brighter_by = means[0, 0]
    maps[Map.LEVELLED_LEFT.value] = image - brighter_by
    context = refiner_context(image, local.lowest, local.margin, passed)
    ranges = [n for m in (match, wide) for n in (m.disparities.start, len(m.disparities))]
    volumes = match.correlations, match.totals, wide.totals
    return Evidence(maps, context, *volumes, ranges), Proposals(planes), brighter_by
