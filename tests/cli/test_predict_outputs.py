from pathlib import Path

import numpy as np
import pytest

from stereo import read_disparity
from stereo.io.images import encode_image, read_image
from stereo.io.opencv import cv2
from stereo.sequences.videos import Video
from tests.commands import refusal, succeed
from tests.sequences.rig import BY_HAND, QUICK, wall

PAIR = ["predict", "--left", "l/0.png", "--right", "r/0.png", *QUICK, *BY_HAND, "--out", "d.pfm"]
FOLDERS = ["predict", "--left", "l", "--right", "r", *QUICK]


def save(name, views):
    for folder, view in zip("lr", views, strict=True):
        Path(folder).mkdir(exist_ok=True)
        Path(folder, name).write_bytes(encode_image(".png", view))


@pytest.fixture(autouse=True)
def _in_a_folder_with_two_walls_in_one_pair(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("0.png", map(np.vstack, zip(wall(5), wall(16), strict=True)))


@pytest.mark.parametrize("limits", [[], ["--max-depth", "2m"], ["--min-confidence", 0.6]])
def test_the_depth_map_can_leave_out_what_the_cloud_does(limits):
    pypcd4 = pytest.importorskip("pypcd4")
    succeed(*PAIR, "--depth", "dense.tif", "--cloud", "c.pcd", *limits)
    succeed(*PAIR, "--depth", "sparse.tif", "--drop-doubtful", *limits)
    dense, sparse = read_disparity("dense.tif"), read_disparity("sparse.tif")
    kept = np.isfinite(sparse)
    assert 0.1 < kept.mean() < np.isfinite(dense).mean() - 0.05
    np.testing.assert_array_equal(sparse[kept], dense[kept])
    np.testing.assert_array_equal(sparse[kept], pypcd4.PointCloud.from_path("c.pcd").pc_data["z"])


def test_a_png_holds_millimetres_and_0_for_what_it_cannot():
    far = "--baseline", "2m", "--drop-doubtful"  # The walls are at 80 and 25 m.
    succeed(*PAIR, *far, "--depth", "z.tif")
    assert "up to 65.535 m" in succeed(*PAIR, *far, "--depth", "z.png").stderr
    metres, millimetres = read_disparity("z.tif"), cv2.imread("z.png", cv2.IMREAD_UNCHANGED)
    assert millimetres.dtype == np.uint16
    assert np.median(millimetres[60:]) == pytest.approx(25_000, rel=0.01)
    np.testing.assert_allclose(millimetres, np.where(metres < 65.535, metres * 1000, 0), atol=0.51)


@pytest.mark.parametrize("suffix", [".mp4", ".avi", ".mkv", ".mov"])
def test_a_video_has_every_preview_in_order_also_after_an_earlier_run(suffix):
    for number, shift in enumerate((5, 16, 25)):
        save(f"{number}.png", wall(shift))
    succeed(*FOLDERS, "--out", "maps", "--preview", "pictures")
    for _ in range(2):
        succeed(*FOLDERS, "--out", "maps", "--preview", f"film{suffix}")
    pictures = list(Video(Path(f"film{suffix}")))
    assert len(pictures) == 3
    for number, picture in enumerate(pictures):
        assert cv2.absdiff(picture.pixels, read_image(f"pictures/{number}.png")).mean() < 8
    assert {path.name for path in Path().iterdir()} == {
        "l",
        "r",
        "maps",
        "pictures",
        f"film{suffix}",
    }


def test_mosaics_are_matched_in_colour():
    def mosaic(view):
        rows, columns = np.indices(view.shape[:2])
        return view[rows, columns, np.array([[1, 2], [0, 1]])[rows % 2, columns % 2]]

    save("0.png", map(mosaic, wall(7)))
    succeed(*PAIR, "--bayer", "gbrg", "--rectified-left", "colour.png")
    assert cv2.absdiff(read_image("colour.png"), wall(7)[0]).mean() < 4
    assert np.median(read_disparity("d.pfm")) == pytest.approx(7, abs=0.1)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([*PAIR, "--drop-doubtful"], "needs --depth or --show"),
        ([*PAIR, "--depth", "z.tif", "--max-depth", "2m"], "needs --cloud or --drop-doubtful"),
        ([*PAIR, "--depth", "z.tif", "--drop-doubtful", "--keep-doubtful"], "not both"),
        ([*PAIR, "--bayer", "rggb"], "0.png is no Bayer mosaic"),
        ([*PAIR, "--sync-tolerance", "5ms"], "needs a sequence"),
        ([*FOLDERS, "--sync-tolerance", "5"], "with its unit"),
        ([*FOLDERS, "--preview", "film.webm"], "names no writable video format"),
    ],
)
def test_what_does_not_go_together_is_named(words, message):
    assert message in refusal(*words)
