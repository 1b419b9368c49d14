"""The disparities that the refiner chooses from at each pixel: their features, and the choice."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stereo.models.learned.config import EVERYWHERE, Candidate, Gains
from stereo.models.learned.evidence import Evidence
from stereo.models.learned.features import either_side, from_quads, squash, to_quads
from stereo.models.learned.stages import Stage

FEATURES, SIGNED_FEATURES = 8, 3  # Of a candidate. The signed ones come first.
MOST_COST = 1.5  # Of 1 - cosine. It is also the cost of a partner outside the image.
_CANDIDATES_AT_ONCE = 4  # Their partners' descriptors take 1 kB for each pixel.

# The refiner's head has a logit for each candidate, a spare one, and then this tail.
MAGNITUDE_QUERY = 0
SIGNED_QUERY = MAGNITUDE_QUERY + FEATURES
RESIDUAL = SIGNED_QUERY + SIGNED_FEATURES
CONFIDENCE, UNCERTAINTY, TAIL = RESIDUAL + 1, RESIDUAL + 2, 16
RESIDUAL_SCALE = 0.5
MOST_LOG_UNCERTAINTY = 8.0


def candidate_table(candidates: Sequence[Candidate], proposals: Sequence[str]) -> Tensor:
    """int32 (N, 4): the proposal's number, dx, dy, and the nudge in half pixels."""
    rows = [(proposals.index(name), dx, dy, int(2 * nudge)) for name, dx, dy, nudge in candidates]
    return torch.tensor(rows, dtype=torch.int32, device="cpu")


@Stage
def describe_candidates(
    evidence: Evidence, proposals: Tensor, table: Tensor, gains: Gains, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """The refiner's input, and each candidate minus the current disparity. Both are in quads.

    Args:
        proposals: (2, P, B, H, W), from `proposals_around`.
        table: from `candidate_table`.

    Returns:
        (B, H / 2, W / 2, 4, 8 N + planes), with each candidate's features and then the pixel's
        planes; and float32 (B, H / 2, W / 2, 4, N).
    """
    (height, width), (left, right) = proposals.shape[3:], evidence.views[..., None].chunk(2)
    brighter_by, right_winner, lowest, coarse_lowest = evidence.maps[..., None]
    y, x = (
        torch.arange(n, dtype=table.dtype, device=table.device)[:, None] for n in (height, width)
    )
    number, dx, dy, halves = table.unbind(1)
    origins = (y + dy).clamp(0, height - 1)[:, None] * width + (x + dx).clamp(0, width - 1)
    disparity, confidence = _read(proposals.transpose(1, 2), number * height * width + origins)
    disparity = disparity + halves / 2
    offsets, partners = disparity - proposals[0, 0, ..., None], x - disparity
    in_frame = (partners >= 0) & (partners <= width - 1)

    def at_partners(maps: Tensor) -> Tensor:
        return _sample(maps[..., 0], partners.flatten(2)).view_as(partners)

    if evidence.totals is None:
        cost = _costs_of_descriptors(evidence.costs, partners).where(in_frame, MOST_COST)
        colour_error = sum((left[plane] - at_partners(right[plane])).abs() for plane in (1, 2))
        second_opinion = squash(colour_error * in_frame, gains.photometric)
    else:
        cells, count = disparity - evidence.disparities.start, len(evidence.disparities)
        cost = 1 + _sample(evidence.costs[..., :count], cells, MOST_COST - 1)
        second_opinion = squash(_sample(evidence.totals[..., :count], cells) - lowest, gains.total)

    features = [
        squash(offsets, gains.offset),
        squash((at_partners(right_winner) - disparity) * in_frame, gains.right_view),
        squash((left[0] - brighter_by - at_partners(right[0])) * in_frame, gains.photometric),
        squash(cost, gains.cost),
        second_opinion,
        squash(_coarse_totals(evidence, disparity) - coarse_lowest, gains.total),
        squash((_read(left, origins) - left).abs().sum(0), gains.step),
        confidence,
    ]
    of_candidates = torch.stack([to_quads(feature) for feature in features], 5).flatten(4)
    return torch.cat([of_candidates, to_quads(evidence.planes)], 4).to(dtype), to_quads(offsets)


@Stage
def select_candidates(
    head: Tensor, inputs: Tensor, offsets: Tensor, radius: float, targets: Tensor | None
) -> Tensor:
    """A softmax over each candidate's own logit plus the head's queries times its features.

    Args:
        head: (..., N + 17). Only this gets a gradient.
        inputs, offsets: from `describe_candidates`.
        targets: for training, each pixel's true offset.

    Returns:
        float32 (4, ...): the change of disparity, the logit of the confidence, the logarithm of the
        uncertainty, and the softmax's mean of exp(-|offset - target|), or 0 without targets.
    """
    count, tail = offsets.shape[-1], head[..., -TAIL:].float()
    logits = head[..., :count].float()
    for index in range(FEATURES):
        feature = inputs[..., index : count * FEATURES : FEATURES].float()
        logits = logits + tail[..., MAGNITUDE_QUERY + index, None] * feature.abs()
        if index < SIGNED_FEATURES:
            logits = logits + tail[..., SIGNED_QUERY + index, None] * feature
    weights = _softmax_near_mode(logits, offsets, radius)

    move = (weights * offsets).sum(-1) + RESIDUAL_SCALE * tail[..., RESIDUAL]
    support = torch.zeros_like(move)
    if targets is not None:
        support = (weights * (-(offsets - targets[..., None]).abs()).exp()).sum(-1)
    return torch.stack([move, tail[..., CONFIDENCE], tail[..., UNCERTAINTY], support])


def blend_logits(hidden: Tensor, layer: nn.Linear, neighbours: Tensor, radius: float) -> Tensor:
    """The upsampler's disparity, logit of the confidence and log-uncertainty, (3, B, 2 H, 2 W).

    Args:
        layer: takes `hidden` (B, H, W, C) to twelve numbers for each of four fine pixels: a logit
            for each neighbour, a correction, and the other two.
        neighbours: from `upsampler_inputs`.
    """
    head = layer(hidden).unflatten(3, (4, -1))
    values, count = neighbours.movedim(0, 3)[..., None, :], len(neighbours)
    logits, (residual, *others) = head[..., :count].float(), head[..., count:].float().unbind(4)
    blend = (_softmax_near_mode(logits, values.expand_as(logits), radius) * values).sum(4)
    return torch.stack([from_quads(plane) for plane in (blend + residual, *others)])


@Stage
def blend_neighbours(
    hidden: Tensor, layer: nn.Linear, neighbours: Tensor, radius: float, disparities: range
) -> Tensor:
    return to_estimate(blend_logits(hidden, layer, neighbours, radius), disparities)


def to_estimate(raw: Tensor, disparities: range) -> Tensor:
    """A network's three outputs as disparity within the range, confidence and uncertainty."""
    disparity, logit, logarithm = raw
    uncertainty = logarithm.clamp(max=MOST_LOG_UNCERTAINTY).exp()
    disparity = disparity.clamp(disparities[0], disparities[-1])
    return torch.stack([disparity, logit.sigmoid(), uncertainty])


def _softmax_near_mode(logits: Tensor, values: Tensor, radius: float) -> Tensor:
    """At an outline, a blend of both surfaces would be a point in mid-air, wrong for either."""
    if radius < EVERYWHERE:
        mode = values.gather(-1, logits.argmax(-1, keepdim=True))
        logits = logits.masked_fill((values - mode).abs() > radius, -torch.inf)
    # Over so short an axis, torch's own softmax takes five times as long on a CPU.
    weights = (logits - logits.detach().amax(-1, keepdim=True)).exp()
    return weights / weights.sum(-1, keepdim=True)


def _read(maps: Tensor, places: Tensor) -> Tensor:
    """Maps (K, B, ...) at places (H, W, N), which count through all their further axes."""
    by_place = maps.flatten(2).permute(2, 0, 1)
    return by_place.index_select(0, places.flatten()).permute(1, 2, 0).unflatten(2, places.shape)


def _sample(rows: Tensor, positions: Tensor, ceiling: float | None = None) -> Tensor:
    before, after, share = either_side(rows, positions)
    if ceiling is not None:
        before, after = before.clamp(max=ceiling), after.clamp(max=ceiling)
    return before + share * (after - before)


def _coarse_totals(evidence: Evidence, disparity: Tensor) -> Tensor:
    """For candidates (B, H, W, N), the totals of the coarse pixel that holds theirs."""
    (totals, _, disparities), scale = evidence.coarse, evidence.coarse_scale()
    cells = disparity / scale - disparities.start
    blocks = cells.unflatten(2, (-1, scale)).unflatten(1, (-1, scale)).transpose(2, 3)
    sampled = _sample(totals[..., : len(disparities)], blocks.flatten(3))
    return sampled.view(blocks.shape).transpose(2, 3).reshape(disparity.shape)


def _costs_of_descriptors(descriptors: Tensor, partners: Tensor) -> Tensor:
    """1 - cosine at partners (B, H, W, N), interpolated as it would be in a volume."""
    own, other = descriptors.float().chunk(2)
    batch, height, width, _ = own.shape
    row_starts = torch.arange(batch * height, device=own.device).view(batch, height, 1, 1) * width
    columns = partners.nan_to_num().clamp(0, width - 1)
    first = columns.long().clamp(max=width - 2)
    places = (row_starts + first).split(_CANDIDATES_AT_ONCE, 3)
    before, after = (
        torch.cat([_dot(own, F.embedding(part + step, other.flatten(0, 2))) for part in places], 3)
        for step in (0, 1)
    )
    return (1 - before - (columns - first) * (after - before)).clamp(max=MOST_COST)


def _dot(own: Tensor, others: Tensor) -> Tensor:
    return (own[..., None, :] * others).sum(-1)
