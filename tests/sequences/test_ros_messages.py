from types import SimpleNamespace

import numpy as np
import pytest

from stereo import StereoError
from stereo.io.images import encode_image
from stereo.sequences.ros_messages import CameraInfos, decode_message
from tests.sequences.rig import BASELINE, FOCAL, HEIGHT, WIDTH, camera_info, image

RGB = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
DEEP = RGB.astype(np.uint16) * 200 + 1
ORANGE = np.uint8([200, 100, 20])


def decoded(pixels, encoding, **changes):
    return decode_message(SimpleNamespace(**image(pixels, encoding) | changes), "It")


def mosaic(pattern, colour):
    return np.tile(colour[["rgb".index(letter) for letter in pattern]].reshape(2, 2), (3, 4))


@pytest.mark.parametrize(
    ("encoding", "pixels", "expected"),
    [
        ("mono8", RGB[..., 0], RGB[..., 0]),
        ("mono16", DEEP[..., 0], DEEP[..., 0]),
        ("16UC1", DEEP[..., 0], DEEP[..., 0]),
        ("rgb8", RGB, RGB),
        ("bgr8", RGB[..., ::-1], RGB),
        ("bgr16", DEEP[..., ::-1], DEEP),
        ("bgra8", np.dstack([RGB[..., ::-1], 0 * RGB[..., 0]]), RGB),
        ("yuv422", np.tile(np.uint8([90, 82, 240, 82]), (6, 4)).reshape(6, 8, 2), [255, 1, 0]),
        ("yuv422_yuy2", np.tile(np.uint8([82, 90, 82, 240]), (6, 4)).reshape(6, 8, 2), [255, 1, 0]),
        *((f"bayer_{p}8", mosaic(p, ORANGE), ORANGE) for p in ("rggb", "bggr", "gbrg", "grbg")),
        ("bayer_grbg16", mosaic("grbg", DEEP[0, 0]), DEEP[0, 0]),
    ],
)
def test_each_encoding_gives_grey_or_rgb_at_its_depth(encoding, pixels, expected):
    result = decoded(pixels, encoding)
    assert (result.dtype, result.shape[:2]) == (pixels.dtype, (6, 8))
    np.testing.assert_array_equal(result, np.broadcast_to(expected, result.shape))


def test_padded_rows_and_big_endian_values():
    grey = DEEP[..., 0]
    result = decoded(grey.astype(">u2"), "mono16", width=5, is_bigendian=1)
    np.testing.assert_array_equal(result, grey[:, :5])


@pytest.mark.parametrize(
    ("name", "pixels", "expected"),
    [
        ("png", RGB, RGB),
        ("rgb8; png compressed bgr8", RGB, RGB),
        ("mono16; png compressed ", DEEP[..., 0], DEEP[..., 0]),
        ("bayer_gbrg8; png compressed ", mosaic("gbrg", ORANGE), np.tile(ORANGE, (6, 8, 1))),
        ("bayer_gbrg8; jpeg compressed mono8", RGB[..., 0], RGB[..., 0]),
        ("bayer_gbrg8; jpeg compressed bgr8", RGB, RGB),
    ],
)
def test_compressed_images(name, pixels, expected):
    message = SimpleNamespace(format=name, data=encode_image(".png", pixels))
    np.testing.assert_array_equal(decode_message(message, "It"), expected)


@pytest.mark.parametrize(
    ("encoding", "changes", "message"),
    [
        ("32FC1", {}, "has the encoding '32FC1'"),
        ("rgb8", {"height": 7}, "holds 144 bytes"),
        ("rgb8", {"step": 8}, "rows of 8 bytes"),
        ("rgb8", {"width": 0}, "0 x 6 pixels"),
        ("bayer_rggb8", {"width": 1}, "no Bayer mosaic"),
    ],
)
def test_a_wrong_message_is_named(encoding, changes, message):
    with pytest.raises(StereoError, match=message):
        decoded(RGB, encoding, **changes)


def calibration(infos, size=(WIDTH, HEIGHT), sides=("left", "right"), rectified=True, **options):
    roi = SimpleNamespace(width=0, height=0, x_offset=0, y_offset=0)
    header = SimpleNamespace(frame_id="camera")
    messages = [SimpleNamespace(**{"roi": roi, "header": header} | info) for info in infos]
    infos = CameraInfos.of(messages, [f"/{s}/camera_info" for s in sides], rectified, **options)
    return infos.calibration(np.zeros(size[::-1], np.uint8))


@pytest.mark.parametrize(
    ("changes", "rectified"),
    [
        ({"k": np.zeros(9), "r": np.zeros(9), "d": []}, True),
        ({"k": np.zeros(9), "r": np.zeros(9), "d": []}, False),
        ({"r": np.zeros(9)}, False),
        ({"distortion_model": "double_sphere", "d": [0.3, 0.6]}, True),
        ({"r": [1, 0.01, 0.02, -0.01, 1, 0.3, -0.02, 0.3, 1]}, True),
    ],
)
def test_rectified_images_need_only_p(changes, rectified):
    camera = calibration([camera_info(side) | changes for side in (0, 1)], rectified=rectified)
    assert (camera.focal, camera.baseline) == pytest.approx((FOCAL, BASELINE))


@pytest.mark.parametrize("changes", [{"k": np.zeros(9)}, {"distortion_model": "double_sphere"}])
def test_raw_images_need_their_lens(changes):
    with pytest.raises(StereoError, match=r"no positive focal length|OpenCV lacks"):
        calibration([camera_info(s, distortion=0.1) | changes for s in (0, 1)], rectified=False)


@pytest.mark.parametrize("rectified", [False, True])
def test_oaks_baseline_in_the_left_p_is_told_from_exchanged_cameras(rectified):
    infos = camera_info(1), camera_info(0)
    assert calibration(infos, rectified=rectified).baseline == pytest.approx(BASELINE)
    with pytest.raises(StereoError, match="to the left of"):
        calibration(infos, sides=("right", "left"), rectified=rectified)
    with pytest.raises(StereoError, match="to the left of"):
        calibration([infos[0] | {"header": SimpleNamespace(frame_id="right_optical")}, infos[1]])
    with pytest.raises(StereoError, match="OAK's driver"):
        calibration(infos, sides=("cam0", "cam1"), rectified=rectified)


@pytest.mark.parametrize(("x", "y"), [(2, 2), (2, 1), (0, 2), (4, 2), (3, 1)])
def test_each_axis_has_its_own_binning(x, y):
    infos = [camera_info(side) | {"binning_x": x, "binning_y": y} for side in (0, 1)]
    x = x or 1
    camera = calibration(infos, size=(WIDTH // x, HEIGHT // y))
    assert (camera.focal, camera.focal_y) == pytest.approx((FOCAL / x, FOCAL / y))
    assert camera.principal_point[0] == pytest.approx((WIDTH / 2 + 0.5) / x - 0.5)
    assert camera.baseline == pytest.approx(BASELINE)


def test_a_realsenses_rotation_is_recorded_as_its_inverse():
    """The right camera is turned by 2 degrees about y: its pose has +sin at row 0, column 2."""
    half = np.radians(1)
    transforms = [
        SimpleNamespace(
            translation=SimpleNamespace(x=x, y=0, z=0),
            rotation=SimpleNamespace(x=0, y=-np.sin(angle), z=0, w=np.cos(angle)),
        )
        for x, angle in ((0, 0), (-0.1, half))
    ]
    zeros = {"r": np.zeros(9), "p": np.zeros(12), "distortion_model": "Brown Conrady"}
    camera = calibration([camera_info(0) | zeros] * 2, rectified=False, transforms=transforms)
    to_right = 0.1 * np.array([np.cos(2 * half), 0, np.sin(2 * half)])  # -R.T @ T.
    np.testing.assert_allclose(camera.rotation @ to_right, (0.1, 0, 0), atol=1e-9)
