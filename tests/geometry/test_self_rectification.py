import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from PIL.ExifTags import IFD, Base
from tifffile import TiffFile

import stereo
from stereo.geometry.keypoints import match_keypoints
from stereo.geometry.rectification import undistort
from stereo.geometry.self_rectification import SelfRectifier
from tests.commands import refusal, succeed
from tests.commands import stereo as command
from tests.conftest import REPOSITORY
from tests.geometry import files
from tests.geometry.files import matrix
from tests.geometry.scenes import Camera, depth_errors, in_views, rotation

SIZE = 370, 250
K = matrix(497, 165, 127)


def self_rectification(left, right):
    return SelfRectifier(None).calibration_for(left, right)


@cache
def sample():
    """At half size: left, right and the true disparity."""
    left, right = (
        cv2.resize(
            cv2.imread(str(REPOSITORY / f"samples/{side}.png"), 0)[:, :740],
            SIZE,
            interpolation=cv2.INTER_AREA,
        )
        for side in ("left", "right")
    )
    return left, right, stereo.read_disparity(REPOSITORY / "samples/truth.png")[::2, :740:2] / 2


def turn(degrees):
    return K @ cv2.Rodrigues(np.radians(degrees))[0] @ np.linalg.inv(K)


def turned(image, degrees):
    return cv2.warpPerspective(image, turn(degrees), SIZE, flags=cv2.INTER_CUBIC)


def stepped(x, y, z):
    """A view that the left one lies so many metres from."""
    left, _, truth = sample()
    depth = 96 / (cv2.blur(np.nan_to_num(truth, nan=12), (5, 5)) + 15)
    rows, columns = np.indices(left.shape)
    rays = np.dstack([columns, rows, np.ones(left.shape)]) @ np.linalg.inv(K).T
    seen = (rays * depth[..., None] + (x, y, z)) @ K.T
    return cv2.remap(left, (seen[..., :2] / seen[..., 2:]).astype("f4"), None, cv2.INTER_CUBIC)


@pytest.mark.parametrize("turns", [((0, 0, 0), (5, 5, 5)), ((2, -1, 4), (-3, -5, -1))])
def test_true_matches_end_on_one_row_with_little_distortion(turns, caplog):
    *views, truth = sample()
    found = self_rectification(*map(turned, views, turns))
    y, x = np.nonzero(np.isfinite(truth))
    corners, ends = np.array([(0, 0), (SIZE[0], 0), SIZE, (0, SIZE[1])], float), []
    for warp, degrees, columns in zip(found.warps, turns, (x, x - truth[y, x]), strict=True):
        raw = cv2.perspectiveTransform(np.dstack([columns, y]).astype(float), turn(degrees))[0]
        ends.append(undistort(warp.lens, raw, warp.view))
        outline = undistort(warp.lens, corners, warp.view)
        sides = np.linalg.norm(outline - np.roll(outline, -1, axis=0), axis=1)
        assert sides == pytest.approx(SIZE * 2, rel=0.07)
    disparities, drops = (ends[0] - ends[1]).T
    assert np.percentile(np.abs(drops), 99) < 0.3
    assert 0 < np.percentile(disparities, 1) < 12
    assert "swapped" not in caplog.text


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        (lambda left, right: (left, right[::-1, ::-1].T.reshape(left.shape)), "Too few matches"),
        (lambda left, right: (0 * left, 0 * right), "have 0 points in common"),
        (
            lambda left, right: (
                np.pad(left[80:170, 120:220], 150),
                np.pad(right[80:170, 110:210], 150),
            ),
            "cover only",
        ),
        (lambda left, right: (left, stepped(0, 0, 0.1)), "stepped forward"),
        (lambda left, right: (left, stepped(0.1, 0, -0.3)), "stepped forward"),
        (lambda left, right: (left, cv2.resize(right[25:-25, 37:-37], SIZE)), "or zoomed"),
        (lambda left, right: (left.T, right.T), "up or down.*Add vertical=True"),
        (lambda left, right: (left, right[1:]), "Sizes differ"),
    ],
)
def test_what_cannot_be_rectified_is_refused_with_the_reason(pair, message):
    with pytest.raises(stereo.StereoError, match=message):
        self_rectification(*pair(*sample()[:2]))


def test_a_wrong_match_on_its_own_row_is_left_out():
    left, right, _ = sample()
    left, right = left.copy(), right.copy()
    left[100:114, 40:54] = right[100:114, 300:314] = cv2.circle(
        np.pad(np.zeros((7, 10), np.uint8), ((0, 7), (4, 0)), constant_values=255),
        (7, 7),
        3,
        128,
        -1,
    )
    assert np.abs(match_keypoints(left, right).shifts[0]).max() < 40


def test_swapped_views_and_a_mere_turn_get_warnings(caplog):
    left, right, _ = sample()
    self_rectification(turned(right, (1, 0, 2)), left)
    assert "look swapped" in caplog.text
    self_rectification(left, turned(left, (1, 3, 2)))
    assert "no parallax" in caplog.text


def agreement(disparity, truth):
    """The share of pixels that are within 1 px of a plane plus the truth."""
    known = np.isfinite(truth + disparity)
    terms = np.column_stack([truth[known], *np.nonzero(known), np.ones(known.sum())])
    is_near = np.ones(len(terms), bool)
    for limit in (4, 2, 1):
        factors = np.linalg.lstsq(terms[is_near], disparity[known][is_near], rcond=None)[0]
        is_near = np.abs(terms @ factors - disparity[known]) < limit
    assert factors[0] == pytest.approx(1, abs=0.1)
    return is_near.mean()


def test_the_warning_offers_it_and_it_works(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    left, right, truth = sample()
    cv2.imwrite("l.png", left), cv2.imwrite("r.png", turned(right, (2, 1, -3)))
    pair = "--left", "l.png", "--right", "r.png"
    line = "predict", *pair, "--method", "census", "--out", "d.pfm"
    assert "--self-rectify needs no calibration" in command("check", *pair).stdout
    result = succeed(*line, "--self-rectify", "--rectified-left", "a.png")
    assert "no metric scale" in result.stderr
    assert "Warning" not in result.stderr
    assert Path("a.png").exists()
    assert agreement(stereo.read_disparity("d.pfm"), truth) > 0.7
    assert "No fault found" in succeed("check", *pair, "--self-rectify").stdout
    assert "needs the focal length" in refusal(*line, "--self-rectify", "--depth", "z.tif")


def reaimed(degrees):
    """The sample through a longer lens, with the right camera turned towards the subject."""
    left, right, _ = sample()
    return [view[15:-15, 45:-45].copy() for view in (left, turned(right, (0, degrees, 0)))]


@pytest.mark.parametrize("degrees", [-2, 3, 6])
@pytest.mark.parametrize("focal", [None, 497])
def test_the_order_is_told_from_the_pose(degrees, focal, caplog):
    left, right = reaimed(degrees)
    camera = focal and stereo.Calibration(size=left.shape[::-1], focal=focal, baseline=0.2)
    SelfRectifier(camera, hand_held=True).calibration_for(left, right)
    assert "swapped" not in caplog.text
    SelfRectifier(camera, hand_held=True).calibration_for(right, left)
    assert "look swapped" in caplog.text


def census():
    return stereo.Matcher(method="census")


def known(camera, baseline=0.12, **more):
    return stereo.Calibration(size=camera.size, focal=camera.focal, baseline=baseline, **more)


@pytest.mark.parametrize(
    ("left", "right"),
    [((2, 3, -4), (-4, -7, 3)), ((0, -5, 0), (8, 5, 6)), ((0, 0, 0), (0, -20, 0))],
)
def test_two_photographs_give_metres(left, right):
    step = np.array([1, 0.1, -0.1]) * 0.15 / np.linalg.norm([1, 0.1, -0.1])
    cameras = Camera(degrees=left), Camera(tuple(step), right)
    pipeline = stereo.Pipeline(known(cameras[0], 0.15), census(), self_rectify=True)
    frame = pipeline(*(camera.photograph() for camera in cameras))
    errors = depth_errors(frame.cloud()[0], frame.calibration, cameras[0])
    assert len(errors) > 0.4 * 480 * 360
    assert abs(np.median(errors)) < 0.01
    assert np.percentile(np.abs(errors), 80) < 0.02


@pytest.mark.parametrize("lean", [(0, 0), (2, 1)], ids=["frontal", "slanted"])
def test_a_flat_wall_gives_metres_too(lean):
    wall = (((-4, -3, 1.5 - sum(lean) / 2), (8, 0, lean[0]), (0, 6, lean[1])),)
    cameras = Camera(degrees=(3, 8, 0)), Camera((0.15, 0, 0), (-4, -2, 6))
    pipeline = stereo.Pipeline(known(cameras[0], 0.15), census(), self_rectify=True)
    frame = pipeline(*(camera.photograph(wall) for camera in cameras))
    assert (
        abs(np.median(depth_errors(frame.cloud()[0], frame.calibration, cameras[0], wall))) < 0.01
    )


@pytest.mark.parametrize("focal", [None, 400])
def test_what_converging_photographs_share_stays_in_both_views(focal):
    cameras = Camera(degrees=(0, 5, 0)), Camera((0.5, 0, 0), (2, -20, 1))
    rectifier = SelfRectifier(focal and known(cameras[0], 0.5), hand_held=True)
    calibration = rectifier.calibration_for(*(camera.photograph() for camera in cameras))
    left, right = seen = in_views(calibration, cameras, cameras[0].points())
    assert ((seen > -1) & (seen < calibration.size)).all()
    assert np.abs(left - right)[:, 1].max() < 0.7
    assert np.percentile((left - right)[:, 0], 2) > -calibration.doffs


@pytest.mark.parametrize("knocked", [0, 1], ids=["left", "right"])
def test_a_knocked_rig_keeps_its_views_and_metres(knocked, tmp_path, caplog):
    caplog.set_level("INFO", "stereo")
    cameras = [Camera(), Camera((0.12, 0, 0), (1, -1, 0.5))]
    pose = rotation(cameras[1].degrees).T
    rig = replace(
        files.SAMPLE, size=(480, 360), k=(cameras[0].matrix,) * 2, r=pose, t=pose @ (-0.12, 0, 0)
    )
    given = stereo.read_calibration(*files.kalibr(tmp_path, rig), image=rig.image)
    pipeline = stereo.Pipeline(given, census(), self_rectify=True)
    assert pipeline(*(camera.photograph() for camera in cameras)).calibration is given

    degrees = np.add(cameras[knocked].degrees, (0.6, 0.8, -1))
    cameras[knocked] = replace(cameras[knocked], degrees=degrees)
    frame = pipeline(*(camera.photograph() for camera in cameras))
    found = frame.calibration
    assert (found.focal, found.principal_point) == (given.focal, given.principal_point)
    assert abs(np.median(depth_errors(frame.cloud()[0], found, cameras[0]))) < 0.01
    angles = re.findall(r"pitch (\S+), yaw (\S+) and roll (\S+)", caplog.text)[-1]
    expected = np.multiply((0.6, 0.8, -1), 1 if knocked else -1)
    assert np.array(angles, float) == pytest.approx(expected, abs=0.05)


def test_a_real_rigs_flaws_are_not_taken_for_a_turn_that_would_change_its_metres(data):
    folder = data("val/kitti2015/training")
    left, right = (cv2.imread(str(folder / f"image_{n}/000030_10.png"), 0) for n in (2, 3))
    given = stereo.Calibration(size=left.shape[::-1], focal=721.5, baseline=0.54)
    knocked = cv2.warpAffine(
        right, cv2.getRotationMatrix2D(given.principal_point, 0.5, 1), given.size
    )
    left_turn, right_turn = (
        w.view.rotation for w in SelfRectifier(given).calibration_for(left, knocked).warps
    )
    _, yaw, roll = np.degrees(cv2.Rodrigues(left_turn.T @ right_turn)[0].ravel())
    assert (yaw, roll) == pytest.approx((0, 0.5), abs=0.03)


def test_a_knock_that_leaves_the_depth_in_doubt_gets_a_warning(caplog):
    cameras = Camera(), Camera((0.003, 0, 0), (0.5, 0, 1))
    given = stereo.Calibration(size=(480, 360), focal=cameras[0].matrix[0, 0], baseline=0.003)
    SelfRectifier(given).calibration_for(*(camera.photograph() for camera in cameras))
    assert "would change the median depth" in caplog.text


@pytest.mark.parametrize("follows", [False, True])
def test_a_pair_is_rectified_anew_only_when_its_rows_are_off(follows):
    def take(seed, degrees):
        cameras = Camera(), Camera((0.12, 0, 0), degrees)
        return rectifier.calibration_for(*(camera.photograph(seed=seed) for camera in cameras))

    rectifier = SelfRectifier(known(Camera()), hand_held=True, follows=follows)
    first = take(0, (1, 2, 3))
    assert take(10, (1, 2, 3)) is first
    assert rectifier.calibration_for(*np.zeros((2, 360, 480), np.uint8)) is first
    second = take(0, (1, 3, 3))
    assert second is not first
    assert (take(10, (1, 3, 3)) is second) == follows


def test_a_take_that_differs_only_by_a_slight_yaw_keeps_its_metres():
    rectifier = SelfRectifier(known(Camera()), hand_held=True)
    pipeline = stereo.Pipeline(known(Camera()), census(), self_rectify=rectifier)
    for yaw in (2, 2.15):
        cameras = Camera(), Camera((0.12, 0, 0), (1, yaw, 0))
        frame = pipeline(*(camera.photograph() for camera in cameras))
        assert abs(np.median(depth_errors(frame.cloud()[0], frame.calibration, cameras[0]))) < 0.015


def test_a_drifted_vertical_rig_is_rectified_once_and_keeps_its_metres(caplog):
    caplog.set_level("INFO", "stereo")
    left, right, truth = sample()
    views = [torch.from_numpy(view.T.copy()) for view in (left, turned(right, (0.5, 0, 1)))]
    camera = stereo.Calibration(
        size=SIZE[::-1],
        focal=497,
        baseline=0.2,
        principal_point=(127, 150),
        doffs=15,
        vertical=True,
    )
    pipeline = stereo.Pipeline(camera, census(), self_rectify=True)
    pipeline.rectify(*views)
    frame = pipeline(*views)
    assert caplog.text.count("Rectified from") == 1
    errors = frame.depth.numpy().T * (truth + 15) / (497 * 0.2) - 1
    assert np.nanmedian(np.abs(errors)) < 0.015


def test_without_a_focal_length_there_is_no_depth():
    frame = stereo.Pipeline(None, census(), self_rectify=True)(*sample()[:2])
    with pytest.raises(stereo.StereoError, match="need the focal length"):
        frame.cloud()


PHONE = Camera(degrees=(1, 2, 0), focal=28 * 600 / np.hypot(36, 24))
PHOTOGRAPHS = "predict --left l.jpg --right r.jpg --self-rectify --method census"


def save_photograph(path, image, millimetres=28):
    exif = Image.Exif()
    exif[IFD.Exif] = {Base.FocalLengthIn35mmFilm: millimetres}
    Path(path).parent.mkdir(exist_ok=True)
    Image.fromarray(image).save(path, quality=95, exif=exif)


@cache
def phone_pair(degrees=(-1, -3, 2)):
    return PHONE.photograph(), replace(PHONE, place=(0.12, 0, 0), degrees=degrees).photograph()


@pytest.fixture
def photographs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, image in zip(("l.jpg", "r.jpg"), phone_pair(), strict=True):
        save_photograph(name, image)


def depth_of_the_board(path):
    return np.nanmedian(stereo.read_disparity(path)[170:250, 250:300])


@pytest.mark.usefixtures("photographs")
def test_the_focal_length_comes_from_exif_and_the_unit_from_the_baseline():
    outputs = "--depth z.tif --cloud c.ply"
    assert "Warning" not in succeed(*f"{PHOTOGRAPHS} {outputs} --baseline 120mm".split()).stderr
    assert depth_of_the_board("z.tif") == pytest.approx(1.2, rel=0.01)
    assert b"unit: metres" in Path("c.ply").read_bytes()

    said = succeed(*f"{PHOTOGRAPHS} {outputs}".split()).stderr
    assert depth_of_the_board("z.tif") == pytest.approx(10, rel=0.01)
    assert "in steps" in said
    assert not re.search(r"\d m\b", said)
    assert b"unit: steps" in Path("c.ply").read_bytes()
    with TiffFile("z.tif") as file:
        assert "unit: steps" in file.pages.first.description
    assert {path.name for path in Path().iterdir()} == {"l.jpg", "r.jpg", "z.tif", "c.ply"}


@pytest.mark.usefixtures("photographs")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--depth z.png", "would hold millimetres"),
        ("--cloud c.ply --max-depth 2m", "--max-depth needs --baseline"),
        ("--cloud c.ply --min-depth 1m", "--min-depth needs --baseline"),
        ("--cloud c.ply --left r.jpg --right l.jpg", "look swapped"),
        ("--cloud c.ply --right turned.jpg", "no parallax"),
        ("--cloud c.ply --right zoomed.jpg", "without zooming"),
        ("--calib c.yaml --baseline 1m", "not both"),
    ],
)
def test_photographs_that_would_give_wrong_lengths_are_refused(options, message):
    save_photograph("turned.jpg", replace(PHONE, degrees=(0, -3, 1)).photograph())
    save_photograph("zoomed.jpg", phone_pair()[1], 35)
    assert message in refusal(*f"{PHOTOGRAPHS} {options}".split())


@pytest.mark.usefixtures("photographs")
def test_large_photographs_are_matched_smaller_only_for_a_page(monkeypatch):
    monkeypatch.setattr("stereo.cli.prediction._PIXELS_FOR_A_PAGE", 240 * 180)
    assert "--scale 0.5" in succeed(*f"{PHOTOGRAPHS} --cloud c.html".split()).stderr
    for more in ("--scale 1", "--depth z.tif"):
        assert "--scale" not in succeed(*f"{PHOTOGRAPHS} --cloud c.html {more}".split()).stderr


def test_each_take_in_a_folder_has_its_own_pose_and_resuming_changes_nothing(tmp_path, monkeypatch):
    def save(name, pair, millimetres=28):
        for side, image in zip("lr", pair, strict=True):
            save_photograph(f"{side}/{name}.jpg", image, millimetres)

    monkeypatch.chdir(tmp_path)
    line = "predict --left l --right r --self-rectify --baseline 12cm --method census --depth z"
    save(0, phone_pair()), save(1, phone_pair((2, 1, -3))), save(2, phone_pair(), 50)
    assert "2: By its EXIF" in command(*line.split()).stderr
    depths = [depth_of_the_board(path) for path in Path("z").glob("*.tif")]
    assert depths == pytest.approx([1.2, 1.2], rel=0.01)

    Path("l/2.jpg").unlink(), Path("r/2.jpg").unlink()
    save(0, phone_pair((2, 1, -3)))
    succeed(*line.split())
    assert Path("z/0.tif").read_bytes() == Path("z/1.tif").read_bytes()
