import re
import signal
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from stereo import read_disparity
from stereo.geometry.boards import Board
from stereo.geometry.boards.views import Collection
from tests.commands import refusal, succeed
from tests.geometry.boards import scenes
from tests.geometry.boards.scenes import NORMAL
from tests.geometry.boards.test_calibrate import first
from tests.geometry.files import pose
from tests.sequences.rig import image
from tests.sequences.streams import PASSWORD, serving

BOARD = "--board", "9x6", "--square", "40mm"
FOLDERS = "--left", "left", "--right", "right"


@pytest.fixture(autouse=True)
def _views(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("http_proxy", raising=False)
    for side, views in zip(("left", "right"), first(6), strict=True):
        Path(side).mkdir()
        for index, view in enumerate(views):
            cv2.imwrite(f"{side}/{index}.png", view)


def test_from_boards_to_depth():
    Path("right/5.png").write_bytes(b"lost")
    Path("rig-views.png").write_bytes(b"mine")
    result = succeed("calibrate", *FOLDERS, *BOARD, "--out", "rig.yaml", "--camera-info", "ros")
    assert re.search(r"Views +5 of 6.*\nDropped +5: right.5.png is", result.stdout)
    assert re.search(
        r"RMS +0.0\d+ px\nRows +off by 0.0\d+ px.*\nBaseline +60.\d\d mm", result.stdout, re.S
    )
    assert re.search(r"\n 2 m +9.9 px +20\d\.\d mm", result.stdout)
    assert "Warning: 5 views are few" in result.stderr
    assert Path("rig-views.png").read_bytes() == b"mine"
    assert cv2.imread("rig-views-2.png").shape == (1140, 1448, 3)

    wall = np.random.default_rng(0).integers(0, 256, (60, 80), np.uint8).repeat(8, 0).repeat(8, 1)
    for side, name in enumerate(("l.png", "r.png")):
        cv2.imwrite(name, scenes.photograph(NORMAL, side, wall, 20, pose(np.eye(3), (0, 0, 0.6))))
    predict = (
        "predict --left l.png --right r.png --method census --disp-max 48 --depth z.npy --out d.npy"
    )
    for files in ("--calib ros/left.yaml --calib ros/right.yaml", "--calib rig.yaml"):
        assert "Warning" not in succeed(*predict.split(), *files.split()).stderr
        assert np.nanmedian(read_disparity("z.npy")) == pytest.approx(0.6, rel=0.01)

    storage = cv2.FileStorage("rig.yaml", cv2.FILE_STORAGE_READ)
    np.testing.assert_allclose(storage.getNode("M2").mat(), NORMAL.k[1], atol=1)
    np.testing.assert_allclose(storage.getNode("T").mat().ravel(), NORMAL.t, atol=5e-4)
    points = cv2.reprojectImageTo3D(read_disparity("d.npy"), storage.getNode("Q").mat())
    assert points[150, 200, 2] == pytest.approx(read_disparity("z.npy")[150, 200], rel=1e-4)


def test_the_advice_on_the_field_of_view_names_the_command_that_takes_it(monkeypatch):
    monkeypatch.setattr("stereo.geometry.calibration._NOTABLE_CROP", -90)
    said = succeed("calibrate", *FOLDERS, *BOARD).stdout
    assert re.search(r"lens sees (\d+)\. stereo predict --fov \1 keeps more", said)


def test_a_side_by_side_video_with_the_right_view_first():
    video = cv2.VideoWriter("v.avi", cv2.VideoWriter.fourcc(*"FFV1"), 10, (800, 300), False)
    for left, right in zip(*first(4), strict=True):
        video.write(np.hstack([right, left]))
    video.release()
    message = refusal("calibrate", "--side-by-side", "v.avi", *BOARD)
    assert re.search(r"swapped: the right one sits 60.. mm to the left.*Add --right-first", message)
    assert not list(Path().glob("rig[.-]*"))
    result = succeed(
        "calibrate", "--side-by-side", "v.avi", "--right-first", *BOARD, "--lens", "rational"
    )
    assert "Lens      rational" in result.stdout
    assert "rational_polynomial" in Path("rig.yaml").read_text()


def test_a_bag():
    from tests.cli.test_predict_bag import write_bag  # Skips without the extra.

    entries = (
        (f"/{side}/image_raw", 50 * index, image(view, "mono8"))
        for index, pair in enumerate(zip(*first(4), strict=True))
        for side, view in zip(("left", "right"), pair, strict=True)
    )
    result = succeed("calibrate", "--bag", write_bag("run.bag", entries), *BOARD)
    assert re.search(r"Views +4 of 4.*Baseline +60\.", result.stdout, re.S)


def test_a_live_camera_until_ctrl_c(monkeypatch):
    frames, add, counts = list(map(np.hstack, zip(*first(4), strict=True))), Collection.add, [0]

    def watching(collection, *frame):
        add(collection, *frame)
        counts.append(len(collection.views))
        if counts[-1] == len(frames) or len(counts) > 200:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Collection, "add", watching)
    with serving(lambda *_: frames[counts[-1] % len(frames)]) as url:
        result = succeed("calibrate", "--side-by-side", url, *BOARD)
    assert "View 4." in result.stderr
    assert re.search(r"Baseline +(59.[89]|60.[0-2])", result.stdout)
    assert PASSWORD not in result.output


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--out rig.txt", "End it with one of .yaml"),
        ("--preview left/0.png", "also an input"),
        ("--write-board b.pdf", "--left does not go with --write-board"),
        ("left/1.png", "Put a glob"),
        ("--marker 18", "with its unit"),
    ],
)
def test_a_mistake_is_named_before_the_work(options, message):
    assert message in refusal("calibrate", *FOLDERS, *BOARD, *options.split())


@pytest.mark.parametrize(("board", "marker", "corners"), [("9x6", None, 54), ("8x6", 0.018, 35)])
def test_a_printed_board_has_its_size_and_is_found(board, marker, corners):
    options = "--board", board, "--square", "25mm", *(("--marker", "18mm") if marker else ())
    assert "A4" in succeed("calibrate", *options, "--write-board", "b.png").stderr
    sheet = Image.open("b.png")
    per_metre, small = sheet.info["dpi"][0] / 0.0254 / 8, np.array(sheet.convert("L").reduce(8))
    assert small.shape == pytest.approx((0.21 * per_metre, 0.297 * per_metre), abs=1.5)
    found = Collection(Board.checked(board, 0.025, marker)).finder.find(small)
    assert len(found.ids) == corners
    assert np.ptp(found.pixels[:, 1]) / per_metre == pytest.approx(
        0.1 if marker else 0.125, rel=0.002
    )


def test_a_board_too_fine_to_print_is_refused():
    board = "--board", "9x6", "--square", "0.025mm"
    assert "at least 1 mm" in refusal("calibrate", *board, "--write-board", "b.png")


def test_a_pdf_is_a_page_that_holds_the_board():
    assert "A2" in succeed("calibrate", *BOARD, "--write-board", "b.pdf").stderr
    page = re.search(rb"MediaBox \[ 0 0 (\S+) (\S+)", Path("b.pdf").read_bytes())
    assert [float(side) / 72 * 25.4 for side in page.groups()] == pytest.approx((594, 420), abs=0.2)
