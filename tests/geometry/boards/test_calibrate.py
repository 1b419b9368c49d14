import re
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

import stereo
from stereo.calibrating import sample
from stereo.geometry.boards import Board, Corners
from stereo.geometry.boards.views import Collection, renumbered
from tests.geometry.boards import scenes
from tests.geometry.boards.scenes import FISHEYE, NORMAL, SQUARE


@cache
def normal_views():
    return scenes.photographs(NORMAL, scenes.poses(10, 0.7, (11, 6)))


def calibrate(left, right, **options):
    return stereo.calibrate(left, right, **{"board": "9x6", "square": SQUARE} | options)


def first(count):
    return [side[:count] for side in normal_views()]


def collected(board, left, right):
    collection = Collection(board)
    for index, pair in enumerate(zip(left, right, strict=True)):
        collection.add(str(index), pair)
    return collection


def assert_is(calibration, rig, within):
    focal = np.mean([k.diagonal()[:2] for k in rig.k])
    assert calibration.focal == pytest.approx(focal, rel=within)
    assert calibration.baseline == pytest.approx(np.linalg.norm(rig.t), rel=within)


def test_bad_views_are_dropped_and_named_and_the_rest_give_the_rig():
    left, right = map(list, normal_views())
    left += [left[2], left[3][:-2], np.full_like(left[0], 90)]
    right += [right[2], right[3][:-2], right[0]]
    left[1] = cv2.blur(left[1], (7, 1))
    right[4], right[6] = np.roll(right[4], 9, axis=1), np.roll(right[6], 2, axis=0)
    calibration = calibrate(left, right)

    reasons = {
        "1": "blurred",
        "4": "moved",
        "6": "moved",
        "10": "same as",
        "11": "size",
        "12": "no board",
    }
    assert calibration.dropped.keys() == reasons.keys()
    assert all(reason in calibration.dropped[name] for name, reason in reasons.items())
    assert calibration.lens == "five-coefficient"
    assert max(calibration.rms, calibration.row_error) < 0.05
    assert_is(calibration, NORMAL, within=0.002)
    assert "7 views are few" in calibration.warnings[0]


def test_a_fisheye_with_boards_beyond_90_degrees(tmp_path):
    boards = [*scenes.poses(5, 0.3, (30, 20)), *scenes.poses(5, 0.35, (72, 45), seed=1)]
    calibration = calibrate(*scenes.photographs(FISHEYE, boards))
    assert calibration.lens == "fisheye"
    assert_is(calibration, FISHEYE, within=0.002)

    calibration.save(tmp_path / "rig.json")
    calibration.save_camera_info(tmp_path / "l.yaml", tmp_path / "r.yaml")
    for names in (["rig.json"], ["l.yaml", "r.yaml"]):
        read = stereo.read_calibration(*(tmp_path / name for name in names), image=FISHEYE.image)
        assert_is(read, FISHEYE, within=0.002)
        image = np.random.default_rng(0).random((480, 640), "f4")
        np.testing.assert_allclose(
            read.rectify(image, image), calibration.rectify(image, image), atol=1e-3
        )


def test_a_toed_in_rig_measures_alike_in_memory_from_its_file_and_by_q(tmp_path):
    turn = cv2.Rodrigues(np.radians([0.0, 24, 0]))[0]
    rig = replace(NORMAL, r=turn, t=tuple(turn @ (-0.3, 0, 0)))
    calibration = calibrate(*scenes.photographs(rig, scenes.poses(8, 0.75, (5, 5), tilt=20)))
    calibration.save(tmp_path / "rig.yaml")
    read = stereo.read_calibration(tmp_path / "rig.yaml", image=NORMAL.image)
    storage = cv2.FileStorage(str(tmp_path / "rig.yaml"), cv2.FILE_STORAGE_READ)

    point = calibration.rotation @ (0.05, 0.02, 0.7)
    left, right = (
        warp.view.matrix @ (point - (x, 0, 0)) / point[2]
        for warp, x in zip(calibration.warps, (0, 0.3), strict=True)
    )
    disparity = np.full(NORMAL.image.shape, left[0] - right[0])
    assert abs(calibration.doffs) > 20
    for camera in (calibration, read):
        assert camera.depth(disparity)[0, 0] == pytest.approx(point[2], rel=0.005)
    *place, weight = storage.getNode("Q").mat() @ (*left[:2], disparity[0, 0], 1)
    np.testing.assert_allclose(np.divide(place, weight), point, rtol=0.005)


def test_a_vertical_rig_and_its_file(tmp_path):
    calibration = calibrate(*([image.T for image in side] for side in first(5)), board=(6, 9))
    calibration.save(tmp_path / "rig.xml")
    read = stereo.read_calibration(tmp_path / "rig.xml", image=NORMAL.image.T)
    assert (calibration.vertical, read.vertical) == (True, True)
    assert calibration.row_error < 0.05
    assert_is(read, NORMAL, within=0.003)


@pytest.mark.parametrize(
    ("arrange", "message"),
    [
        (lambda left, right: (left, left), "the same camera's images"),
        (lambda left, right: (left, right[1:] + right[:1]), "views disagree.*of one moment"),
        (lambda left, right: (left[:3], right[:3]), "Too few views: 3 of 3.*Photograph"),
        (lambda left, right: (left[:1] * 5, right[:1] * 5), "1 of 5.*1, 2, 3, 4: the same as"),
        (lambda left, right: (left, right[1:]), "4 left images, but 3 right"),
        (lambda left, right: ("a.png", "b.png"), "a.png is no folder, glob or video"),
        (lambda left, right: (left, "right"), "as two lists"),
    ],
)
def test_views_that_make_no_rig(arrange, message):
    with pytest.raises(stereo.StereoError, match=message):
        calibrate(*arrange(*first(4)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"board": "10x7"}, "has 9 x 6 inner corners, not 10 x 7. Give board='9x6'"),
        ({"board": "8x6"}, "has 9 x 6 inner corners, not 8 x 6"),
        ({"board": "10x7", "marker": 0.03}, "No image shows ArUco markers"),
        ({"board": "9"}, "such as 9x6"),
        ({"board": (9, 2)}, "from 3 to 100"),
        ({"square": 25}, "up to 1 m, such as 0.025"),
        ({"marker": SQUARE}, "under square"),
        ({"lens": "wide"}, "one of pinhole, five-coefficient"),
    ],
)
def test_a_misstated_board_is_named(options, message):
    with pytest.raises(stereo.StereoError, match=message):
        calibrate(*first(2), **options)


def test_views_that_are_too_alike():
    parallel = scenes.photographs(NORMAL, scenes.poses(4, 0.7, (11, 6), tilt=0))
    with pytest.raises(stereo.StereoError, match=r"too alike.*tilted by about 30 degrees"):
        calibrate(*parallel)
    timid = scenes.photographs(NORMAL, scenes.poses(5, 0.7, (4, 3), tilt=10))
    advice = " ".join(calibrate(*timid, lens="five-coefficient").warnings)
    assert re.search(r"too alike.*up and down.*parts of the image: top left", advice)


@pytest.mark.parametrize(
    ("grid", "turn"),
    [((4, 3), lambda ids: ids[::-1, ::-1]), ((4, 3), np.fliplr), ((4, 4), np.rot90)],
)
def test_a_board_that_the_cameras_number_from_different_corners(grid, turn):
    pixels = Board(*grid, 30, None).points[:, :2] @ [[1, 0.2], [-0.1, 0.7]]
    ids = np.arange(len(pixels))
    right = Corners(ids, (pixels - (150, 0))[turn(ids.reshape(grid[::-1])).ravel()])
    np.testing.assert_array_equal(
        renumbered(right, Corners(ids, pixels), grid).pixels, pixels - (150, 0)
    )


def test_a_long_recording_is_sampled_from_end_to_end():
    frames, count = sample(range(1000), 1000)
    assert (list(frames), count) == (list(range(0, 1000, 5)), 200)


def test_of_very_many_views_the_most_different_are_kept():
    collection = collected(Board.checked("9x6", SQUARE), *first(1))
    [view] = collection.views
    shifts = [*range(50), 500, 900]
    collection.views = [replace(view, name=str(x), pixels=view.pixels + x) for x in shifts]
    collection.finish()
    assert len(collection.views) == 40
    assert {"0", "49", "500", "900"} <= {view.name for view in collection.views}


@cache
def charuco_views(dictionary, is_legacy):
    """Some show only a part of the board."""
    pattern = scenes.charuco(8, 6, dictionary, is_legacy)
    return scenes.photographs(NORMAL, scenes.poses(5, 0.36, (12, 8), tilt=25), pattern, squares=8)


@pytest.mark.parametrize(
    ("dictionary", "is_legacy", "name"),
    [(cv2.aruco.DICT_5X5_100, False, "5X5_50"), (cv2.aruco.DICT_APRILTAG_16h5, True, "16h5")],
)
def test_a_charucos_dictionary_and_layout_are_found(dictionary, is_legacy, name):
    views = charuco_views(dictionary, is_legacy)
    collection = collected(Board.checked("8x6", SQUARE, 0.03), *(side[:1] for side in views))
    assert str(collection.finder).endswith(name)
    assert collection.finder.mismatch() is None
    [view], board = collection.views, next(scenes.poses(5, 0.36, (12, 8), tilt=25))
    points = (view.points - np.multiply((3, 2, 0), SQUARE)) @ board[:3, :3].T + board[:3, 3]
    true = cv2.projectPoints(points, np.zeros(3), np.zeros(3), NORMAL.k[0], NORMAL.d[0])[0]
    assert len(points) > 25
    assert np.abs(view.pixels[0] - true[:, 0]).mean() < 0.15


def test_a_charuco_gives_the_rig():
    views = charuco_views(cv2.aruco.DICT_5X5_100, False)
    assert_is(calibrate(*views, board="8x6", marker=0.03), NORMAL, within=0.005)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"board": "6x8", "marker": 0.03}, "8 columns and at least 6 rows.*board='8x6'"),
        ({"board": "7x5", "marker": 0.03}, "8 columns and at least 6 rows.*board='8x6'"),
        ({"board": "8x6"}, "it is a ChArUco. Add marker"),
    ],
)
def test_a_misstated_charuco_is_named(options, message):
    with pytest.raises(stereo.StereoError, match=message):
        calibrate(*(side[:1] for side in charuco_views(cv2.aruco.DICT_5X5_100, False)), **options)


def test_a_charuco_in_negative_gives_the_rig():
    left, right = ([255 - v for v in side] for side in charuco_views(cv2.aruco.DICT_5X5_100, False))
    assert_is(calibrate(left, right, board="8x6", marker=0.03), NORMAL, within=0.005)
    with pytest.raises(stereo.StereoError, match="it is a ChArUco"):
        calibrate(left[:1], right[:1], board="8x6")


@pytest.mark.parametrize(
    ("gap", "turns", "is_negative"), [(12, 2, False), (8, 0, False), (12, 2, True)]
)
def test_an_aprilgrid_gives_the_rig_whatever_its_gaps(gap, turns, is_negative):
    pattern = scenes.aprilgrid(gap=gap, turns=turns)
    boards = scenes.poses(6, 0.42, (12, 8), tilt=25)
    views = scenes.photographs(NORMAL, boards, pattern, squares=pattern.shape[1] // 40)
    views = 255 - np.array(views) if is_negative else views
    side = SQUARE * 40 / (pattern.shape[1] // (pattern.shape[1] // 40))
    assert_is(calibrate(*views, board="5x4", square=side), NORMAL, within=0.005)


@pytest.mark.parametrize("is_negative", [False, True])
def test_a_grid_of_circles_gives_the_rig(is_negative):
    views = scenes.photographs(NORMAL, scenes.poses(6, 0.6, (8, 5)), scenes.circles())
    assert_is(calibrate(*(255 - np.array(views) if is_negative else views)), NORMAL, within=0.005)


def marker_grid():
    markers = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    return cv2.aruco.GridBoard((5, 4), 4, 1, markers).generateImage((288, 228))


@pytest.mark.parametrize(
    ("pattern", "options", "message"),
    [
        (scenes.aprilgrid, {"board": "10x8"}, "AprilGrid with 5 columns.*board='5x4'"),
        (scenes.aprilgrid, {"board": "5x3"}, "AprilGrid.*at least 4 rows"),
        (scenes.aprilgrid, {"board": "5x4", "marker": 0.03}, "AprilGrid.*Leave out marker"),
        (scenes.circles, {"board": "8x6"}, "about 54 circles"),
        (scenes.circles, {"board": "8x5"}, "about 54 circles"),
        (scenes.circles, {"board": "10x7"}, "about 54 circles"),
        (lambda: scenes.circles(11, 8, True), {"board": "4x11"}, "asymmetric grid"),
        (lambda: scenes.circles(11, 8, True), {"board": "4x6"}, "asymmetric grid"),
        (marker_grid, {"board": "5x4"}, "a grid of markers"),
        (marker_grid, {"board": "5x4", "marker": 0.03}, "a grid of markers"),
    ],
)
def test_a_misstated_grid_is_named_and_never_taken_for_a_chessboard(pattern, options, message):
    views = scenes.photographs(NORMAL, scenes.poses(2, 0.5, (4, 3), tilt=15), pattern(), squares=8)
    with pytest.raises(stereo.StereoError, match=message):
        calibrate(*views, **options)


def test_real_chessboards_fit_better_than_with_plain_opencv(data):
    folder = data("formats/boards/chessboard")
    calibration = calibrate(folder / "left*.jpg", folder / "right*.jpg", square=0.025)
    assert calibration.rms < 0.2
    assert calibration.row_error < 0.11
    assert calibration.baseline == pytest.approx(0.0832, abs=1e-4)
    assert not calibration.dropped


def rms_of_plain_opencv(left, right):
    markers = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_250)
    board = cv2.aruco.CharucoBoard((31, 16), 0.04933, 0.03846, markers)
    detect, views = cv2.aruco.CharucoDetector(board).detectBoard, []
    for paths in zip(left, right, strict=True):
        (here, ids, *_), (there, others, *_) = (detect(cv2.imread(str(path))) for path in paths)
        ids, i, j = np.intersect1d(ids, others, return_indices=True)
        views.append((board.getChessboardCorners()[ids], here[i], there[j]))
    unknown, flags = [None] * 4, cv2.CALIB_RATIONAL_MODEL
    return cv2.stereoCalibrate(*zip(*views, strict=True), *unknown, (1280, 800), flags=flags)[0]


def test_real_charucos_through_a_wide_lens(data):
    folder = data("formats/boards/charuco")
    views = [sorted((folder / side).glob("?[38].jpg")) for side in ("left", "right")]
    calibration = calibrate(*views, board="31x16", square=0.04933, marker=0.03846)
    assert calibration.lens != "five-coefficient"
    assert calibration.rms < rms_of_plain_opencv(*views)
    assert calibration.row_error < 0.2
    assert calibration.baseline == pytest.approx(0.075, rel=0.005)
