from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from stereo import Matcher, Status, read_calibration, read_disparity
from stereo.cli import main
from stereo.io.images import read_image
from tests.commands import succeed
from tests.geometry import files

SAMPLES = Path(__file__).parents[2] / "samples"
CAMERA = "--focal 200 --baseline 10cm"


@pytest.fixture(autouse=True)
def _square_on_a_wall(tmp_path, monkeypatch):
    """Disparities of 40 and 10, which `CAMERA` puts at 0.5 and 2 m. The square is red."""
    monkeypatch.chdir(tmp_path)
    noise = np.random.default_rng(0).integers(0, 256, (2, 120, 210), np.uint8)
    wall, square = (np.dstack([cv2.GaussianBlur(n, (0, 0), 0.7)] * 3) for n in noise)
    square[..., 2] = 255
    left, right = wall[:, :200].copy(), wall[:, 10:].copy()
    left[30:90, 100:160] = right[30:90, 60:120] = square[:60, :60]
    cv2.imwrite("l.png", left)
    cv2.imwrite("r.png", right)


def predict(options, method="mc-cnn-ad"):
    line = f"predict --left l.png --right r.png --method {method} --disp-max 64 {options}"
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


@pytest.mark.parametrize("method", ["mc-cnn-ad", "mc-cnn-fast", "learned"])
def test_no_points_fly_between_a_square_and_its_wall(method):
    result = predict(f"{CAMERA} --depth z.tif --cloud c.ply", method)
    depth, cloud = read_disparity("z.tif"), pytest.importorskip("trimesh").load("c.ply")
    assert (depth[60, 130], depth[10, 130]) == pytest.approx((0.5, 2), rel=0.02)

    z, colours = cloud.vertices[:, 2], cloud.colors
    assert ((z > 0.55) & (z < 1.8)).mean() < 0.005
    assert (colours[z < 1, 0] == 255).mean() > 0.97
    seen_by_both = 120 * 190 - 60 * 30
    assert 0.9 * seen_by_both < len(z) < 1.01 * seen_by_both
    assert f"Cloud: {len(z):,} points" in result.stderr
    assert "Depth: 0." in result.stderr


def test_the_sample_needs_no_other_option():
    inputs = {"--left": "left.png", "--right": "right.png", "--calib": "calib.txt"}
    arguments = [f"{option}={SAMPLES / name}" for option, name in inputs.items()]
    CliRunner().invoke(main, ["predict", *arguments, "--depth=z.tif"], catch_exceptions=False)
    truth = 994.978 * 0.193001 / (read_disparity(SAMPLES / "truth.png") + 31.086)
    assert np.nanmedian(np.abs(read_disparity("z.tif") - truth)) < 0.005


@pytest.mark.parametrize("options", ["", "--drop-doubtful"])
def test_what_is_nearer_than_min_depth_is_minus_infinity_and_has_no_point(options):
    def run(outputs):
        line = f"predict --left l.png --right r.png --method census {CAMERA} --min-depth 1m"
        return succeed(*f"{line} {options} {outputs}".split()).stderr

    assert "as near as" in run("--depth z.npy --cloud c.ply")
    run("--depth z.tif"), run("--depth z.pfm"), run("--depth z.png")
    for depth in (np.load("z.npy"), read_image("z.tif"), read_image("z.pfm")):
        assert (depth[60, 130], depth[10, 130]) == (-np.inf, pytest.approx(2, rel=0.02))
    assert read_image("z.png")[[60, 10], 130] == pytest.approx((0, 2000), rel=0.02)
    assert pytest.importorskip("trimesh").load("c.ply").vertices[:, 2].min() > 0.9


def test_the_min_depth_that_a_warning_advises_can_be_typed_and_holds_the_scene():
    line = f"predict --left l.png --right r.png --method census {CAMERA} --depth z.npy"
    warning = succeed(*line.split(), "--min-depth", "1m").stderr
    advice = warning.partition("Give ")[2].partition(", or leave it out")[0]
    assert "too near" not in succeed(*line.split(), *advice.split()).stderr
    assert np.load("z.npy")[60, 130] == pytest.approx(0.5, rel=0.02)


def test_a_method_without_an_uncertainty_is_refused_before_it_matches():
    outcome = predict(f"{CAMERA} --depth-uncertainty sigma.tif")
    assert outcome.exit_code == 2
    assert "needs a method that estimates it" in outcome.stderr
    assert "It can see" not in outcome.stderr


def test_the_depths_uncertainty_is_the_disparitys_in_metres(monkeypatch):
    def with_uncertainty(*arguments, match=Matcher.__call__):
        result = match(*arguments)
        return replace(result, uncertainty=np.full_like(result.disparity, 0.25))

    monkeypatch.setattr(Matcher, "__call__", with_uncertainty)
    predict(f"{CAMERA} --depth-uncertainty sigma.tif", "learned")
    expected = 0.5 * 0.25 / 40, 2 * 0.25 / 10
    assert read_disparity("sigma.tif")[[60, 10], 130] == pytest.approx(expected, rel=0.05)


def test_the_method_that_the_refusal_names_gives_an_uncertainty_that_covers_the_error():
    line = f"{CAMERA} --depth z.tif --drop-doubtful --depth-uncertainty sigma.tif"
    assert "the method learned" in predict(line).stderr
    predict(line, "learned")
    depth, sigma = read_disparity("z.tif"), read_disparity("sigma.tif")
    np.testing.assert_array_equal(np.isnan(sigma), np.isnan(depth))
    for place, metres in (np.s_[35:85, 105:155], 0.5), (np.s_[:25, 20:], 2):
        assert np.nanmedian(sigma[place]) < 0.03 * metres
        assert np.nanmedian(np.abs(depth[place] - metres) / sigma[place]) < 2


def test_only_the_named_files_are_written_and_the_previews_scale_is_in_metres(tmp_path):
    predict(f"{CAMERA} --depth z.tif --cloud c.ply --preview metres.png")
    assert len(list(tmp_path.iterdir())) == 5
    predict("--preview pixels.png")
    metres, pixels = read_image("metres.png"), read_image("pixels.png")
    np.testing.assert_array_equal(metres[:240], pixels[:240])
    assert (metres[240:] != pixels[240:]).any()


@pytest.mark.parametrize(
    ("rows", "status", "is_written"),
    [(30, Status.MISMATCHED, True), (1, Status.OK, True), (30, Status.OK, False)],
)
def test_a_png_leaves_out_strays_that_it_cannot_hold_but_no_object(
    rows, status, is_written, monkeypatch
):
    def with_a_patch(*arguments, match=Matcher.__call__):
        result = match(*arguments)
        result.disparity[:rows, :30], result.status[:rows, :30] = 300, status
        return result

    monkeypatch.setattr(Matcher, "__call__", with_a_patch)
    assert "KITTI PNG holds" in predict("--out d.png").stderr
    assert Path("d.png").exists() == is_written
    assert not is_written or np.isnan(read_disparity("d.png")).sum() == 30 * rows


def test_a_float_image_is_not_cut_down_to_a_png():
    Path("l.png").write_bytes(cv2.imencode(".tif", np.ones((120, 200), np.float32))[1])
    assert "cannot hold a float image" in predict(f"{CAMERA} --rectified-left a.png").stderr


def test_the_clouds_options():
    predict(f"{CAMERA} --cloud all.ply --keep-doubtful --disp-min 5")
    assert len(pytest.importorskip("trimesh").load("all.ply").vertices) == 120 * 200
    predict(f"{CAMERA} --cloud near.ply --max-depth 0.6m --doffs 10 --principal-point 100 30")
    points = pytest.importorskip("trimesh").load("near.ply").vertices
    assert np.median(points, axis=0) == pytest.approx((0.06, 0.06, 0.4), abs=0.005)
    assert "cloud is empty" in predict(f"{CAMERA} --cloud none.ply --max-depth 1cm").stderr


def test_a_frame_without_depth_is_blamed_on_its_own_cause():
    assert (
        "order, and the calibration"
        in predict(f"{CAMERA} --doffs -70 --depth z.npy --no-checks").stderr
    )
    cv2.imwrite("r.png", np.random.default_rng(0).integers(3, 7, (120, 200), np.uint8))
    said = predict(f"{CAMERA} --depth z.npy").stderr
    assert "a lens is covered" in said
    assert "order, and the calibration" not in said


def test_a_turned_camera_is_rectified_and_depth_uses_the_new_intrinsics(tmp_path):
    def third(image):
        return cv2.resize(image[:498], (247, 166), interpolation=cv2.INTER_AREA)

    k = tuple(files.matrix(1 / 3, -1 / 3, -1 / 3) @ k for k in files.SAMPLE.k)
    turn = cv2.Rodrigues(np.radians([0, 0, 2]))[0]
    left, right = (third(cv2.imread(str(SAMPLES / f"{side}.png"))) for side in ("left", "right"))
    cv2.imwrite("l.png", left)
    cv2.imwrite("r.png", cv2.warpPerspective(right, k[1] @ turn @ np.linalg.inv(k[1]), (247, 166)))
    rig = replace(files.SAMPLE, size=(247, 166), k=k, r=turn, t=turn @ files.SAMPLE.t)
    files.opencv_xml(tmp_path, rig)

    result = predict("--calib stereo.xml --calib-unit m --cloud c.ply", "mc-cnn-census")
    assert "Taking the images as raw" in result.stderr
    points = pytest.importorskip("trimesh").load("c.ply").vertices
    columns, rows, _ = (points / points[:, 2:] @ files.SAMPLE.k[0].T).round().astype(int).T
    truth = read_disparity(SAMPLES / "truth.png")[rows.clip(0, 499), columns.clip(0, 740)]
    assert len(points) > 0.6 * 247 * 166
    errors = points[:, 2] * (truth + 31.086) / (994.978 * 0.193001) - 1
    assert abs(np.nanmedian(errors)) < 0.005
    assert np.nanmedian(np.abs(errors)) < 0.025  # Half a pixel.


def test_a_calibration_tells_that_the_rig_is_vertical(tmp_path):
    for name in ("l.png", "r.png"):
        cv2.imwrite(name, cv2.transpose(cv2.imread(name)))
    k = (files.matrix(200, 60, 100),) * 2
    files.opencv_xml(tmp_path, replace(files.SAMPLE, size=(120, 200), k=k, t=(0, -0.1, 0)))
    for camera in ("--calib stereo.xml --calib-unit m", f"{CAMERA} --vertical"):
        predict(f"{camera} --depth z.tif")
        assert read_disparity("z.tif")[130, [60, 10]] == pytest.approx((0.5, 2), rel=0.02)
        Path("z.tif").unlink()


def test_two_files_and_the_rectified_images(tmp_path):
    k = (files.matrix(200, 100, 60),) * 2
    paths = files.euroc(tmp_path, replace(files.PINHOLE, size=(200, 120), k=k))
    predict(
        "--calib sensor0.yaml --calib sensor1.yaml --rectified-left a.png --rectified-right b.tif"
    )
    views = read_calibration(*paths, image="l.png").rectify("l.png", "r.png")
    for name, view in zip(("a.png", "b.tif"), views, strict=True):
        np.testing.assert_array_equal(read_image(name), view)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--depth z.tif", "--depth needs the camera"),
        ("--cloud c.ply", "--cloud needs the camera"),
        ("--focal 200 --baseline 193", "with its unit"),
        ("--focal 200 --baseline 0mm", "positive length"),
        ("--focal 200", "--focal needs --baseline"),
        ("--min-depth 1m", "--min-depth needs the camera"),
        (f"{CAMERA} --fov 90", "--fov needs --calib"),
        ("--baseline 1m", "--baseline needs --focal"),
        ("--calib calib.txt --doffs 0", "--doffs needs --focal"),
        (f"{CAMERA} --calib calib.txt", "not both"),
        (f"{CAMERA} --calib-unit mm", "--calib-unit needs --calib"),
        (f"{CAMERA} --max-depth 3m", "--max-depth needs --cloud"),
        (f"{CAMERA} --depth z.jpg", "z.jpg names no depth format. End it with one of .tif"),
        (f"{CAMERA} --cloud c.xyz", "End it with one of .ply, .pcd"),
        ("--calib calib.txt --cloud c.ply", "741 x 500, but these are 200 x 120"),
        ("--calib absent.txt", "Cannot read absent.txt"),
        ("--calib l.png", "l.png is no stereo calibration in a format that is read"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(tmp_path, options, message):
    files.middlebury(tmp_path, files.SAMPLE)
    result = predict(options)
    assert result.exit_code
    assert message in result.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"l.png", "r.png", "calib.txt"}


@pytest.mark.parametrize(("write", "is_offered"), [(files.euroc, False), (files.ros, True)])
def test_rectified_is_offered_only_with_a_file_that_allows_it(write, is_offered, tmp_path):
    k = (files.matrix(200, 100, 60),) * 2
    paths = write(tmp_path, replace(files.PINHOLE, size=(200, 120), k=k))
    calib = " ".join(f"--calib {path.relative_to(tmp_path)}" for path in paths)
    assert ("add --rectified" in predict(calib).stderr) == is_offered
    assert (predict(f"{calib} --rectified").exit_code == 0) == is_offered
