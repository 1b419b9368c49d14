from types import SimpleNamespace

import numpy as np
import pytest
import torch

from stereo.inference.tiles import Margins, Span, Stitcher, cut


def test_tiles_cover_each_pixel_once_with_their_margins_and_within_their_size():
    rng, fitting = np.random.default_rng(0), 0
    for _ in range(300):
        sides, most_pixels = rng.integers(1, 300, 2).tolist(), int(rng.integers(1, 20_000))
        margins = [Margins(*rng.integers(0, 40, 2).tolist()) for _ in sides]
        if (tiles := cut(*sides, *margins, most_pixels)) is None:
            least = [min(side, sum(m) + 7) for side, m in zip(sides, margins, strict=True)]
            assert np.prod(least) > most_pixels
            continue
        fitting += 1
        assert np.prod(tiles.size) <= most_pixels
        axes = zip((tiles.rows, tiles.columns), sides, tiles.size, margins, strict=True)
        for spans, side, size, (before, after) in axes:
            pixels = np.arange(side)
            kept = [pixels[span.kept] for span in spans]
            assert np.array_equal(np.concatenate(kept), pixels)
            for window, part in spans:
                assert (len(pixels[window]), window.start % 4) == (size, 0)
                assert window.start <= max(part.start - before, 0)
                assert window.stop >= min(part.stop + after, side)
    assert fitting > 200


def test_a_long_range_is_cut_into_whole_rows():
    tiles = cut(1000, 1000, Margins(16, 16), Margins(400, 16), 300_000)
    assert tiles.size[1] == 1000
    assert tiles.work < 1.2 * 1000 * 1000


NAMES = "disparity", "confidence", "status", "uncertainty"
ROW = Span(slice(0, 1), slice(0, 1))
COLUMNS = Span(slice(0, 14), slice(0, 10)), Span(slice(4, 20), slice(10, 20))


def joined(device, *tiles):
    """One row of two tiles, each with one disparity, confidence, status and uncertainty."""
    stitcher = Stitcher(torch.empty(1, 1, 20, device=device), fade=4)
    for values, columns in zip(tiles, COLUMNS, strict=True):
        shape = 1, 1, columns.window.stop - columns.window.start
        maps = (torch.full(shape, value, device=device) for value in values)
        stitcher.add(dict(zip(NAMES, maps, strict=True)), 0, ROW, columns)
    return SimpleNamespace(**{name: m.flatten().tolist() for name, m in stitcher.maps.items()})


def test_tiles_that_agree_fade_into_each_other(device):
    maps = joined(device, (1.0, 0.5, 0, 0.0), (3.0, 0.5, 2, 0.0))
    assert maps.disparity == pytest.approx([1] * 6 + [1.125 + n / 4 for n in range(8)] + [3] * 6)
    assert maps.status == [0] * 10 + [2] * 10


def test_of_tiles_that_disagree_the_surer_wins_and_nothing_lies_between(device):
    maps = joined(device, (10.0, 1.0, 0, 0.5), (40.0, 0.0, 2, 9.0))
    assert maps.disparity == [10] * 14 + [40] * 6
    assert maps.confidence == [1] * 14 + [0] * 6
    assert maps.status == [0] * 14 + [2] * 6
    assert maps.uncertainty == [0.5] * 14 + [9] * 6
