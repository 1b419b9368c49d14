"""Drops the census method's doubtful winners and fills their places. Private."""

import numpy as np
import torch
from torch import Tensor

from stereo.ops._registration import like_first, torch_op
from stereo.result import Status
from stereo.runtime.cpu.kernel import cpu_kernel, parallel_for
from stereo.runtime.cpu.memory import scratch_bytes
from stereo.runtime.cuda.kernel import WARP, Kernel, ceil_div, dense

_CHECK = Kernel("census/check_and_fill", "check_winners")
_FILL = Kernel("census/check_and_fill", "fill_rejected")
ROWS, REACH, STRIDE, VOTE_TOLERANCE, VIEW_TOLERANCE = 16, 4, 2, 2.0, 1
VOTERS = 25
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
        (framed,) = scratch_bytes((batch, height + 2 * REACH, 4 * (width + 2 * REACH)))
        agreed = framed.view(np.float32)
        agreed.fill(np.nan)
        inputs, rows = (found, right_keys, agreed, disp_min), batch * height
        parallel_for(_check_rows, rows, *inputs)
        parallel_for(
            _fill_rows, rows, *inputs, min_votes, words, margin, np.float32(even_margin), *maps
        )
    return maps


@cpu_kernel()
def _check_rows(
    start: int,
    stop: int,
    winners: np.ndarray,
    right_keys: np.ndarray,
    agreed: np.ndarray,
    disp_min: int,
) -> None:
    _, height, width = winners.shape
    for row in range(start, stop):
        image, y = divmod(row, height)
        values, keys, passed = (
            winners[image, y],
            right_keys[image, y],
            agreed[image, y + REACH, REACH:],
        )
        for x in range(width):
            whole = int(np.rint(values[x]))
            if 0 < x - whole < width - 1:
                seen = (keys[np.uintp(x - whole)] & 0xFFFF) + disp_min
                if abs(seen - whole) <= VIEW_TOLERANCE:
                    passed[x] = values[x]


@cpu_kernel()
def _fill_rows(
    start: int,
    stop: int,
    winners: np.ndarray,
    right_keys: np.ndarray,
    agreed: np.ndarray,
    disp_min: int,
    min_votes: int,
    words: np.ndarray,
    margins: np.ndarray,
    even_margin: float,
    disparity: np.ndarray,
    confidence: np.ndarray,
    status: np.ndarray,
) -> None:
    _, height, width = winners.shape
    votes = np.empty(width, np.int32)
    for row in range(start, stop):
        image, y = divmod(row, height)
        own, values = agreed[image, y + REACH, REACH:], disparity[image, y]
        votes[:] = 0
        for dy in range(0, 2 * REACH + 1, STRIDE):
            for dx in range(0, 2 * REACH + 1, STRIDE):
                voters = agreed[image, y + dy, dx:]
                for x in range(width):
                    is_near = abs(voters[x] - own[x]) <= np.float32(VOTE_TOLERANCE)
                    votes[x] = np.int32(votes[x] + np.int32(is_near))

        found, margin, keys = winners[image, y], margins[image, y], right_keys[image, y]
        scores, labels, seen_words = confidence[image, y], status[image, y], words[image, y]
        for x in range(width):
            values[x], scores[x] = (
                found[x],
                margin[x] / (margin[x] + even_margin) * (seen_words[x] != 0),
            )
            labels[x] = _OK if seen_words[x] else _MISMATCHED

        x = 0
        while x < width:
            first = x
            while x < width and votes[x] < min_votes:
                x += 1
            filler = min(found[first - 1] if first else np.inf, found[x] if x < width else np.inf)
            for gap in range(first, x):
                values[gap] = filler if filler < np.inf else found[gap]
                whole, scores[gap], labels[gap] = int(np.rint(values[gap])), 0, _OUT_OF_FRAME
                if 0 <= gap - whole < width:
                    seen = (keys[gap - whole] & 0xFFFF) + disp_min
                    labels[gap] = _OCCLUDED if seen > whole + VIEW_TOLERANCE else _MISMATCHED
            x += 1
