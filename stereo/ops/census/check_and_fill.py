"""Drops the census method's doubtful winners and fills their places. Private."""

import numpy as np
import torch
from torch import Tensor

from stereo.ops._registration import like_first, torch_op
from stereo.result import Status
from stereo.runtime.cpu.kernel import cpu_kernel, parallel_for
from stereo.runtime.cpu.memory import scratch_floats
from stereo.runtime.cuda.kernel import WARP, Kernel, ceil_div, dense

_CHECK = Kernel("census/check_and_fill", "check_winners")
_FILL = Kernel("census/check_and_fill", "fill_rejected")
ROWS = 16  # That one block checks.
VOTERS, REACH, STRIDE = 25, 4, 2  # 5 x 5 pixels, out to `REACH` and `STRIDE` apart.
VOTE_TOLERANCE, VIEW_TOLERANCE = 2.0, 1  # Pixels.
_OK, _OCCLUDED, _MISMATCHED, _OUT_OF_FRAME = map(int, list(Status)[:4])


def _maps(winners: list[Tensor], *_: object) -> tuple[Tensor, Tensor, Tensor]:
    found = winners[0]
    return like_first(found), like_first(found), found.new_empty(found.shape, dtype=torch.uint8)


@torch_op(fake=_maps)
def check_and_fill(
    winners: list[Tensor], words: Tensor, disp_min: int, min_votes: int, even_margin: float
) -> tuple[Tensor, Tensor, Tensor]:
    """The dense disparity, its confidence and its status.

    A winner passes if the right view's is within 1 px of it. It is kept if at least `min_votes` of
    the 5 x 5 pixels around it, two apart, pass and are within 2 px of it. Any other pixel takes the
    smaller of the nearest kept values on its left and on its right.

    Args:
        winners: from `census_sgm`.
        words: the left image's. Where one is 0 the window is blank, and a kept value is only SGM's
            guess, so it counts as mismatched.
        even_margin: the margin at which a kept pixel's confidence is one half.
    """
    found, margin, right_keys = map(dense, winners)
    words = dense(words)
    batch, height, width = found.shape
    maps = _maps(winners)
    if found.is_cuda:
        kept = right_keys.new_empty((batch, height, ceil_div(width, WARP)))
        tiles = batch * ceil_div(height, ROWS) * kept.shape[2]
        settings = height, width, disp_min, min_votes
        _CHECK(found, right_keys, kept, *settings, blocks=tiles, block=(WARP, ROWS))
        tensors, pixels = (found, margin, right_keys, words, kept, *maps), found.numel()
        _FILL.elementwise(pixels, *tensors, pixels, width, disp_min, even_margin)
    else:
        (agreed,) = scratch_floats((height + 2 * REACH, width + 2 * REACH))
        agreed[:REACH] = agreed[-REACH:] = agreed[:, :REACH] = agreed[:, -REACH:] = np.nan
        options = disp_min, min_votes, np.float32(even_margin)
        for planes in zip(found, right_keys, margin, words, *maps, strict=True):
            parallel_for(_check_rows, height, *planes[:2], agreed, disp_min)
            parallel_for(_fill_rows, height, *planes, agreed, *options)
    return maps


@cpu_kernel()
def _check_rows(
    start: int, stop: int, winners: np.ndarray, keys: np.ndarray, agreed: np.ndarray, disp_min: int
) -> None:
    """`agreed` gets the winners that pass and NaN for the others, inside a frame of `REACH`."""
    width = winners.shape[1]
    wholes, seen = np.empty(width, np.int32), np.empty(width, np.int32)
    for y in range(start, stop):
        # Only the middle loop reads out of order, so the other two are vectorised.
        for x in range(width):
            wholes[x] = np.int32(np.rint(winners[y, x]))
        for x in range(width):
            seen[x] = keys[y, min(np.uintp(x - wholes[x]), np.uintp(width - 1))]
        passed = agreed[y + REACH, REACH:]
        for x in range(width):
            is_inside = (x - wholes[x] > 0) & (x - wholes[x] < width - 1)
            is_near = abs((seen[x] & 0xFFFF) + disp_min - wholes[x]) <= VIEW_TOLERANCE
            passed[x] = winners[y, x] if is_inside & is_near else np.float32(np.nan)


@cpu_kernel()
def _fill_rows(
    start: int,
    stop: int,
    winners: np.ndarray,
    keys: np.ndarray,
    margins: np.ndarray,
    words: np.ndarray,
    disparity: np.ndarray,
    confidence: np.ndarray,
    status: np.ndarray,
    agreed: np.ndarray,
    disp_min: int,
    min_votes: int,
    even_margin: float,
) -> None:
    width = winners.shape[1]
    votes = np.empty(width, np.float32)
    for y in range(start, stop):
        own, found = agreed[y + REACH, REACH:], winners[y]
        for x in range(width):
            count = np.float32(0)
            for dy in range(0, 2 * REACH + 1, STRIDE):
                for dx in range(0, 2 * REACH + 1, STRIDE):
                    voter = agreed[np.uintp(y + dy), np.uintp(x + dx)]
                    count += np.float32(abs(voter - own[x]) <= np.float32(VOTE_TOLERANCE))
            votes[x] = count

        values, scores, labels = disparity[y], confidence[y], status[y]
        for x in range(width):
            score = margins[y, x] / (margins[y, x] + even_margin)
            values[x], scores[x] = found[x], score if words[y, x] else np.float32(0)
            labels[x] = _OK if words[y, x] else _MISMATCHED

        x = 0
        while x < width:
            while x < width and votes[np.uintp(x)] >= min_votes:
                x += 1
            first = x
            while x < width and votes[np.uintp(x)] < min_votes:
                x += 1
            filler = min(found[first - 1] if first else np.inf, found[x] if x < width else np.inf)
            for gap in range(first, x):
                values[gap] = filler if filler < np.inf else found[gap]
                whole, scores[gap], labels[gap] = int(np.rint(values[gap])), 0, _OUT_OF_FRAME
                if 0 <= gap - whole < width:
                    seen = (keys[y, gap - whole] & 0xFFFF) + disp_min
                    labels[gap] = _OCCLUDED if seen > whole + VIEW_TOLERANCE else _MISMATCHED
