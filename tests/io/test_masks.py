import numpy as np
import pytest
from PIL import Image

from stereo.io.images import read_mask


@pytest.mark.parametrize(
    "levels",
    [np.uint8([[0, 128, 255]]), np.uint8([[0, 0, 1]]), np.uint16([[0, 128 * 257, 65535]])],
)
def test_mask_is_true_only_where_white(tmp_path, levels):
    Image.fromarray(levels).save(tmp_path / "mask.png")
    assert read_mask(tmp_path / "mask.png").tolist() == [[False, False, True]]


def test_a_transparent_part_of_a_mask_is_not_white(tmp_path):
    Image.fromarray(np.uint8([[[255, 0], [255, 255]]])).save(tmp_path / "mask.png")
    assert read_mask(tmp_path / "mask.png").tolist() == [[False, True]]
