from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from stereo import StereoError
from stereo.io.preview import colorize, colour_limits, encode_preview


def decode(content):
    return np.array(Image.open(BytesIO(content)))


def test_far_is_blue_near_is_red_and_unknown_is_black():
    far, middle, near, unknown = colorize(np.array([[-8, 0, 8, np.nan]]), (-10, 10))[0]
    assert [far.argmax(), middle.argmax(), near.argmax()] == [2, 1, 0]
    assert not unknown.any()


def test_guessed_pixels_are_paler_than_any_measured_one():
    ramp = np.linspace(0, 1, 256)[None]
    measured, guessed = (
        colorize(ramp, (0, 1), np.full(ramp.shape, flag)) for flag in (False, True)
    )
    assert guessed.min() > measured.min(axis=2).max()
    np.testing.assert_array_equal(measured, colorize(ramp, (0, 1)))


def test_a_wild_value_does_not_set_the_scale():
    assert colour_limits(np.r_[np.linspace(-3, 5, 999), 1000]) == (-3, 5)


def test_the_map_stands_unchanged_above_its_scale():
    disparity = np.tile(np.linspace(0, 40, 400, dtype=np.float32), (30, 1))
    picture = decode(encode_preview("p.png", disparity))
    np.testing.assert_array_equal(picture[:30], colorize(disparity, (0, 40)))
    assert len(np.unique(picture[42], axis=0)) > 200


@pytest.mark.parametrize("disparity", [[[0]], [[np.nan]], [[-3, 2]], [[1e30]], np.zeros((500, 2))])
def test_any_map_gets_a_legible_picture(disparity):
    assert decode(encode_preview("p.jpg", disparity)).shape[1] >= 320


def test_a_data_format_is_no_preview():
    with pytest.raises(StereoError, match="no picture format"):
        encode_preview("p.pfm", [[0]])
