import numpy as np

from stereo.inference.tiles import Margins, cut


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
    assert (len(tiles.rows), len(tiles.columns), tiles.size) == (4, 1, (276, 1000))
