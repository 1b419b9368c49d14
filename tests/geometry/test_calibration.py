import numpy as np
import pytest
import torch

from stereo import Calibration, Result, Status, StereoError

CAMERA = {"size": (40, 30), "focal": 100, "baseline": 0.2}
GREY = (np.indices((30, 40)).sum(0) % 2).astype(np.uint8)


def flat_result(disparity=10.0):
    full = np.ones((30, 40), np.float32)
    return Result(disparity=disparity * full, confidence=full, status=np.zeros((30, 40), np.uint8))


@pytest.mark.parametrize("convert", [np.array, torch.tensor])
def test_depth_counts_doffs_and_is_unknown_from_infinity_on(convert):
    disparity = convert([[[8, 0, -1, -2, -3, np.nan, np.inf]]])
    depth = Calibration(size=(7, 1), focal=100, baseline=0.2, doffs=2).depth(disparity)
    assert type(depth) is type(disparity)
    np.testing.assert_allclose(depth, [[[2, 10, 20, *[np.nan] * 4]]])
    assert disparity[0, 0, 3] == -2


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_what_is_too_near_has_a_depth_of_minus_infinity_and_no_point(convert):
    result, calibration = flat_result(), Calibration(**CAMERA)
    result.status[:10] = Status.TOO_NEAR
    depth = calibration.depth(convert(result.disparity), convert(result.status))
    assert (depth[0, 0], depth[10, 0]) == (-np.inf, 2)
    points = np.asarray(calibration.points(depth))
    assert np.isnan(points[:10]).all()
    np.testing.assert_array_equal(points[10:].reshape(-1, 3), calibration.cloud(result, GREY)[0])
    assert len(calibration.cloud(result, GREY, keep_doubtful=True)[0]) == 20 * 40
    np.testing.assert_array_equal(calibration.cloud_depth(result, GREY), depth)
    sigma = calibration.depth_uncertainty(depth, convert(np.full((30, 40), 0.1, "f4")))
    assert np.isnan(float(sigma[0, 0]))
    assert sigma[10, 0] == pytest.approx((20 / 9.9 - 20 / 10.1) / 2, rel=1e-3)


def test_axes_are_right_down_and_ahead():
    image = np.dstack([GREY] * 3)
    image[25, 35] = 200, 100, 50
    calibration = Calibration(**CAMERA, principal_point=(10, 5), focal_y=50)
    points, colours = calibration.cloud(flat_result(), image)
    assert (points.shape, points.dtype) == ((1200, 3), np.float32)
    np.testing.assert_allclose(points[(colours == (200, 100, 50)).all(1)], [[0.5, 0.8, 2]])


def test_the_principal_point_is_the_middle_by_default():
    points, _ = Calibration(**CAMERA).cloud(flat_result(), GREY)
    np.testing.assert_allclose(points.mean(0), (0, 0, 2), atol=1e-6)


def test_doubtful_flying_and_lone_pixels_are_left_out():
    result, calibration = flat_result(), Calibration(**CAMERA)
    result.disparity[:, 20:] = 40
    result.disparity[:, 19] = 25
    result.disparity[5:10, 5:10] = 20
    result.disparity[20, 5] = np.nan
    result.status[:3, 30] = Status.OCCLUDED, Status.MISMATCHED, Status.OUT_OF_FRAME
    depths = calibration.cloud(result, GREY)[0][:, 2]
    assert dict(zip(*np.unique(depths, return_counts=True), strict=True)) == {
        0.5: 19 * 30 - 3,
        2: 18 * 30 - 7 * 7 - 1,
    }
    assert len(calibration.cloud(result, GREY, keep_doubtful=True)[0]) == 1199


def test_a_blank_area_is_left_out():
    image = GREY.copy()
    image[:20] = 255
    assert len(Calibration(**CAMERA).cloud(flat_result(), image)[0]) == (10 + 7) * 40


def test_a_steep_surface_stays_and_the_sky_goes():
    result = flat_result(0.2)
    result.disparity[10:] = 1 + 0.9 * np.arange(20)[:, None]
    assert len(Calibration(**CAMERA).cloud(result, GREY)[0]) == 20 * 40


def test_limits_on_confidence_and_depth():
    result, cloud = flat_result(), Calibration(**CAMERA).cloud
    result.confidence[:10] = 0.6
    result.disparity[:, :10] = 9
    assert len(cloud(result, GREY, min_confidence=0.7)[0]) == 20 * 40
    assert len(cloud(result, GREY, max_depth=2.1)[0]) == 30 * 30


@pytest.mark.parametrize(
    ("dtype", "white"), [(np.uint16, 4095), (np.uint16, 65535), (np.float32, 1), (np.float64, 255)]
)
def test_colours_of_any_depth(dtype, white):
    image = np.full((30, 40), 0.8 * white, dtype)
    assert (Calibration(**CAMERA).cloud(flat_result(), image, keep_doubtful=True)[1] == 204).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"focal": 3.6}, "Give it in pixels"),
        ({"focal": np.nan}, "focal must be finite"),
        ({"baseline": -0.2}, "baseline must be finite and above 0"),
        ({"baseline": "2m"}, "baseline takes numbers"),
        ({"size": 40}, "size must be two numbers"),
    ],
)
def test_a_bad_camera_is_refused(changes, message):
    with pytest.raises(StereoError, match=message):
        Calibration(**CAMERA | changes)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: c.depth(GREY.T), "disparity is 30 x 40, but .* 40 x 30"),
        (lambda c: c.depth(flat_result()), "array or a tensor, not Result"),
        (lambda c: c.rectify(GREY, GREY[1:]), "right image is 40 x 29"),
        (lambda c: c.rectify(GREY.astype(int), GREY), "uint8, uint16 or float"),
        (lambda c: c.cloud(GREY, GREY), "must be a stereo.Result"),
        (lambda c: c.cloud(flat_result(), GREY[1:]), "left image is 40 x 29"),
        (lambda c: c.cloud(flat_result(), torch.ones(30, 40)), "path or an array, not Tensor"),
    ],
)
def test_a_bad_argument_is_named(call, message):
    with pytest.raises(StereoError, match=message):
        call(Calibration(**CAMERA))
