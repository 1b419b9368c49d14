import numpy as np
import pytest
import tifffile
from PIL import Image

from stereo import read_disparity
from stereo.io.disparity import read_truth
from stereo.io.files import ReadOptions
from stereo.io.images import has_data, read_image

MARKS = [
    ("u1", 0, "0"),
    ("u1", 255, "255"),
    ("u2", 65535, "65535"),
    ("i1", -128, "-128"),
    ("i2", -9999, "-9999"),
    ("u4", 2**32 - 1, "4294967295"),
    ("i4", -(2**31), "-2147483648"),
    ("f2", -999, "-999"),
    ("f4", -9999.9, "-9999.9"),
    ("f4", np.finfo("f4").min, "-3.4028234663852886e+38"),
    ("f4", np.finfo("f4").min, "-3.40282e+038"),
    ("f4", np.nan, "nan"),
    ("f4", np.nan, "1.#QNAN"),
    ("f8", np.finfo("f8").min, "-1.79769313486232e+308"),
]


def save(path, values, tag=None, **options):
    tifffile.imwrite(path, values, extratags=[(42113, "s", 0, tag)] if tag else [], **options)
    return path


@pytest.mark.parametrize(("dtype", "mark", "tag"), MARKS)
def test_a_marked_pixel_has_no_data_in_views_and_truth(tmp_path, dtype, mark, tag):
    values = np.array([[mark, 7, 9]], dtype)
    tagged, untagged = save(tmp_path / "a.tif", values, tag), save(tmp_path / "b.tif", values)
    for path, nodata in ((tagged, None), (untagged, float(mark))):
        image = read_image(path, ReadOptions(nodata))
        assert has_data(image).tolist() == [[False, True, True]]
        assert np.atleast_3d(image)[0, 1:, 0].tolist() == [7, 9]
        np.testing.assert_array_equal(read_truth(path, ReadOptions(nodata, 1)), [[np.nan, 7, 9]])


def test_the_tag_holds_in_python_too_and_turns_with_the_image(tmp_path):
    tags = [(42113, "s", 0, "-1"), (274, "H", 1, 3)]
    tifffile.imwrite(tmp_path / "a.tif", np.float32([[-1, 0, 9]]), extratags=tags)
    np.testing.assert_array_equal(read_disparity(tmp_path / "a.tif"), [[9, 0, np.nan]])


def test_a_pure_colour_is_data_but_one_wild_channel_is_not(tmp_path):
    red = save(tmp_path / "a.tif", np.uint8([[[0, 0, 0], [9, 0, 0]]]), "0", photometric="rgb")
    assert has_data(read_image(red)).tolist() == [[False, True]]
    wild = save(tmp_path / "b.tif", np.int16([[[1, -99, 1], [1, 1, 1]]]), "-99", photometric="rgb")
    assert has_data(read_image(wild)).tolist() == [[False, True]]


def test_the_tag_names_a_palettes_index(tmp_path):
    path = save(tmp_path / "a.tif", np.uint8([[3, 4]]), "3", colormap=np.ones((3, 256), "u2"))
    assert has_data(read_image(path)).tolist() == [[False, True]]


def test_nodata_in_other_formats(tmp_path):
    np.save(tmp_path / "t.npy", np.int16([[-1, 0, 64]]))
    np.testing.assert_array_equal(
        read_truth(tmp_path / "t.npy", ReadOptions(-1, 16)), [[np.nan, 0, 4]]
    )
    Image.fromarray(np.uint16([[65535, 0, 512]])).save(tmp_path / "t.png")
    assert has_data(read_image(tmp_path / "t.png", ReadOptions(65535))).tolist() == [[0, 1, 1]]
    np.testing.assert_array_equal(
        read_truth(tmp_path / "t.png", ReadOptions(65535)), [[np.nan, np.nan, 2]]
    )
