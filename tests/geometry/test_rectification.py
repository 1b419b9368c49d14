import re
from dataclasses import replace

import cv2
import numpy as np
import pytest

from stereo import StereoError, read_calibration
from tests.geometry import files
from tests.geometry.files import FISHEYE, PINHOLE, options_for
from tests.geometry.scenes import Camera, in_views, rotation, seen_by_both

POINTS = np.array([[0, 0, 1.0], [-0.3, -0.25, 0.9], [0.55, 0.35, 1.3], [0.3, -0.2, 0.7]])


def photograph(rig, point):
    """Both raw images of a glowing point, given in the left camera's frame."""
    y, x = np.indices(rig.size[::-1])
    project = cv2.fisheye.projectPoints if rig.fisheye else cv2.projectPoints
    for k, d, seen in zip(rig.k, rig.d, (point, rig.r @ point + rig.t), strict=True):
        distorted = project(seen.reshape(1, 1, 3), np.zeros(3), np.zeros(3), np.eye(3), d)[0]
        u, v, _ = k @ (*distorted.ravel(), 1)
        yield np.exp(-((x - u) ** 2 + (y - v) ** 2) / 4).astype(np.float32)


def centroid(image):
    moments = cv2.moments(np.nan_to_num(image))
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"]


def assert_recovers_points(calibration, rig, resize=lambda image: image):
    for point in POINTS:
        left, right = map(centroid, calibration.rectify(*map(resize, photograph(rig, point))))
        along, across = (left - right)[:: -1 if calibration.vertical else 1]
        assert across == pytest.approx(0, abs=0.05)
        z = calibration.depth(np.full(calibration.size[::-1], along))[0, 0]
        found = z * np.array([*(left - calibration.principal_point) / calibration.focal, 1])
        np.testing.assert_allclose(found @ calibration.rotation, point, atol=0.004)


@pytest.mark.parametrize(
    ("write", "rig"),
    [
        (files.kitti_raw, PINHOLE),
        *((write, rig) for write in (*files.RAW, files.npz) for rig in (PINHOLE, FISHEYE)),
        *((files.zed, files.in_vga(rig)) for rig in (PINHOLE, FISHEYE)),
    ],
)
def test_points_come_back_where_they_were(tmp_path, write, rig):
    assert_recovers_points(read_calibration(*write(tmp_path, rig), **options_for(write, rig)), rig)


@pytest.mark.parametrize("write", files.RAW)
def test_a_vertical_rig(tmp_path, write):
    rig = replace(PINHOLE, t=(0.004, -0.08, -0.003))
    calibration = read_calibration(*write(tmp_path, rig), **options_for(write, rig))
    assert calibration.vertical
    assert_recovers_points(calibration, rig)


@pytest.mark.parametrize("write", [files.opencv_yaml, files.ros])
def test_a_rectified_vertical_rig_has_its_doffs_and_focal_length_along_y(tmp_path, write):
    k = files.matrix(500, 370, 240, focal_y=600), files.matrix(500, 370, 250, focal_y=600)
    rig = replace(files.SAMPLE, k=k, t=(0, -0.1, 0))
    calibration = read_calibration(*write(tmp_path, rig), **options_for(write, rig))
    assert calibration.rectify(rig.image, rig.image)[0].shape == rig.image.shape
    assert calibration.depth(np.full(rig.image.shape, 20.0)) == pytest.approx(600 * 0.1 / 30)


@pytest.mark.parametrize("flags", [0, cv2.CALIB_ZERO_DISPARITY])
@pytest.mark.parametrize("t", [PINHOLE.t, (0.004, -0.08, -0.003)])
@pytest.mark.parametrize("names", [["Q"], ["R1", "R2", "Q"]])
def test_q_in_place_of_the_projections(tmp_path, names, t, flags):
    rig, none = replace(PINHOLE, t=t), np.zeros(5)
    plain = rig.k[0], none, rig.k[1], none
    r1, r2, _, _, q, *_ = cv2.stereoRectify(*plain, rig.size, rig.r, np.vstack(t), flags=flags)
    views = {name: {"R1": r1, "R2": r2, "Q": q}[name] for name in names}
    lenses, extrinsics = files.opencv_values(rig)
    path = files.storage(tmp_path / "c.yml", **lenses, **extrinsics, **views)
    assert_recovers_points(read_calibration(path, **options_for(files.opencv_yaml, rig)), rig)


def toed_in(left, right, focal, vertical=False):
    """Cameras 0.3 m apart that are turned inwards by so many degrees, and their rig."""
    place = (0, 0.3, 0) if vertical else (0.3, 0, 0)
    turns = [(-angle, 0, 0) if vertical else (0, angle, 0) for angle in (left, -right)]
    cameras = Camera(degrees=turns[0], focal=focal), Camera(place, turns[1], focal=focal)
    first, second = (rotation(turn).T for turn in turns)
    matrices = (cameras[0].matrix,) * 2
    return cameras, replace(
        files.SAMPLE,
        size=(480, 360),
        k=matrices,
        d=(np.array([-1e-6, 0, 0, 0]),) * 2,
        r=second @ first.T,
        t=-second @ place,
    )


@pytest.mark.parametrize("write", [files.kalibr, files.ros], ids=["a pose", "views at doffs 0"])
@pytest.mark.parametrize(
    "layout", [(9.5, 9.5, 2500), (0, 30, 700), (20, 0, 400), (12, 12, 900, True)], ids=str
)
def test_what_toed_in_cameras_both_see_stays_in_both_views(tmp_path, write, layout):
    cameras, rig = toed_in(*layout)
    calibration = read_calibration(*write(tmp_path, rig), image=rig.image)
    points = np.random.default_rng(0).uniform((-1, -1, 0.3), (1, 1, 2), (200_000, 3))
    points = seen_by_both(cameras, points)
    left, right = seen = in_views(calibration, cameras, points)
    assert len(left) > 100
    assert ((seen > -1) & (seen < calibration.size)).all()
    assert calibration.focal == pytest.approx(layout[2])

    along, across = (left - right).T[:: -1 if calibration.vertical else 1]
    np.testing.assert_allclose(across, 0, atol=0.01)
    depths = list(map(calibration.depth_at, along))
    assert depths == pytest.approx(points[:, 2], rel=1e-4)


def test_a_nearly_parallel_rig_has_views_of_its_own_size_with_infinity_at_0(tmp_path):
    _, rig = toed_in(1, 2, 600)
    calibration = read_calibration(*files.kalibr(tmp_path, rig), image=rig.image)
    assert (calibration.size, calibration.doffs) == (rig.size, 0)


def test_a_wide_lens_says_what_is_kept_and_fov_keeps_more(tmp_path, caplog):
    caplog.set_level("INFO", "stereo")
    rig = replace(
        FISHEYE, size=(320, 240), k=(files.matrix(150, 159.5, 119.5),) * 2, d=(np.zeros(4),) * 2
    )
    paths = files.kalibr(tmp_path, rig)
    read_calibration(*paths, image=rig.image)
    assert "94 degrees wide, and the lens sees 122. fov=122 keeps more" in caplog.text
    wide = read_calibration(*paths, image=rig.image, fov=120)
    assert wide.focal == pytest.approx(160 / np.tan(np.radians(60)))
    left, right = map(centroid, wide.rectify(*photograph(rig, np.array([0.8, 0, 0.6]))))
    assert wide.depth_at((left - right)[0]) == pytest.approx(
        (wide.rotation @ (0.8, 0, 0.6))[2], rel=0.01
    )
    with pytest.raises(StereoError, match="from 1 to 157 degrees"):
        read_calibration(*paths, image=rig.image, fov=180)


def test_a_view_wider_than_the_lens_does_not_show_the_image_twice(tmp_path):
    rig = replace(PINHOLE, d=(np.array([-0.2, 0, 0, 0]),) * 2)
    image = np.ones((240, 320), np.float32)
    calibration = read_calibration(*files.kalibr(tmp_path, rig), image=image, fov=150)
    is_known = np.isfinite(calibration.rectify(image, image)[0])
    assert is_known[120, 160]
    assert not is_known[:, :90].any()


def rewrite(paths, old, new):
    assert all(re.search(old, path.read_text()) for path in paths)
    return [files.save(path, re.sub(old, new, path.read_text())) for path in paths]


@pytest.mark.parametrize("binning", [1, 2])
def test_a_ros_region_of_interest(tmp_path, binning):
    def capture(image):
        window = cv2.GaussianBlur(image, (0, 0), 1.5)[20:230, 14:294]  # Else binning aliases.
        return window.reshape(-1, binning, 280 // binning, binning).mean((1, 3))

    roi = "roi: {x_offset: 14, y_offset: 20, width: 280, height: 210}\n"
    paths = rewrite(files.ros_echo(tmp_path, PINHOLE), r"roi:\n(  .*\n)+", roi)
    calibration = read_calibration(*paths, image=capture(PINHOLE.image), resized=binning > 1)
    assert calibration.focal == pytest.approx(PINHOLE.rectification()[2][0, 0] / binning)
    assert_recovers_points(calibration, PINHOLE, capture)


@pytest.mark.parametrize(
    ("write", "rig", "old", "new"),
    [
        (files.ros_echo, FISHEYE, "distortion_model", "- 0.0\ndistortion_model"),
        (files.ros, FISHEYE, "distortion_model: equidistant", "camera_model: fisheye"),
        (files.kitti_raw, PINHOLE, r"(K_0.*) \S+", r"\1 0.0"),
    ],
    ids=["RealSense", "Melodic", "KITTI-360"],
)
def test_dialects(tmp_path, write, rig, old, new):
    paths = rewrite(write(tmp_path, rig), old, new)
    assert_recovers_points(read_calibration(*paths, image=rig.image), rig)


def test_skew(tmp_path):
    rig = replace(PINHOLE, k=(PINHOLE.k[0] + [[0, 3, 0], [0, 0, 0], [0, 0, 0]], PINHOLE.k[1]))
    paths, options = files.opencv_yaml(tmp_path, rig), options_for(files.opencv_yaml, rig)
    assert_recovers_points(read_calibration(*paths, **options), rig)


@pytest.mark.parametrize("write", [files.kalibr, files.ros, files.kitti_raw])
def test_resized_raw_images(tmp_path, write):
    def double(image):
        return cv2.resize(image, None, fx=2, fy=2)

    paths = write(tmp_path, PINHOLE)
    calibration = read_calibration(*paths, image=double(PINHOLE.image), resized=True)
    assert_recovers_points(calibration, PINHOLE, double)


def test_rectified_images_need_the_files_own_views(tmp_path):
    image = np.random.default_rng(0).random((240, 320), np.float32)
    calibration = read_calibration(*files.ros(tmp_path, PINHOLE), image=image, rectified=True)
    assert calibration.focal == PINHOLE.rectification()[2][0, 0]
    np.testing.assert_array_equal(calibration.rectify(image, image)[1], image)
    with pytest.raises(StereoError, match="raw cameras only"):
        read_calibration(*files.kalibr(tmp_path, PINHOLE), image=image, rectified=True)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float64])
@pytest.mark.parametrize("channels", [(), (1,), (3,), (4,)])
def test_what_the_camera_did_not_see_is_marked_as_no_data(tmp_path, dtype, channels):
    pincushion = replace(PINHOLE, d=(np.array([0.4, 0, 0, 0]),) * 2)
    image = np.full((240, 320, *channels), 200, dtype)
    calibration = read_calibration(*files.kalibr(tmp_path, pincushion), image=image)
    view = np.atleast_3d(calibration.rectify(image, image)[0])
    known = ~np.isnan(view[..., 0]) if dtype == np.float64 else view[..., 3] > 0
    assert (known[0, 0], known[120, 160]) == (False, True)
    np.testing.assert_allclose(view[known][:, :3], 200, rtol=1e-5)


def test_a_transparent_patch_stays_transparent(tmp_path):
    image = np.full((240, 320, 4), 255, np.uint8)
    image[100:140, 140:180] = 0
    calibration = read_calibration(*files.kalibr(tmp_path, PINHOLE), image=image)
    view = calibration.rectify(image, image)[0]
    assert (view[..., 3] == 0).sum() == pytest.approx(41 * 41, rel=0.05)
    assert view[view[..., 3] > 0].min() == 255


def row_errors(left, right):
    sift = cv2.SIFT_create(600)
    (ours, a), (theirs, b) = (sift.detectAndCompute(view, None) for view in (left, right))
    matches = [m for m, n in cv2.BFMatcher().knnMatch(a, b, k=2) if m.distance < 0.6 * n.distance]
    assert len(matches) > 100
    return np.abs([ours[m.queryIdx].pt[1] - theirs[m.trainIdx].pt[1] for m in matches])


def test_eurocs_rows_line_up_and_kalibrs_file_agrees(data):
    folder = data("formats/calibration")
    cameras = [folder / "euroc/mav0" / name for name in ("cam0", "cam1")]
    pairs = list(zip(*(sorted(camera.glob("data/*.png")) for camera in cameras), strict=True))
    own = read_calibration(*(camera / "sensor.yaml" for camera in cameras), image=pairs[0][0])
    kalibr = read_calibration(folder / "kalibr/camchain-imucam-euroc.yaml", image=pairs[0][0])
    for pair in pairs:
        assert np.median(row_errors(*own.rectify(*pair))) < 0.25
        np.testing.assert_allclose(own.rectify(*pair), kalibr.rectify(*pair), atol=1)
    disparity = np.full((480, 752), 20.0)
    np.testing.assert_allclose(own.depth(disparity), kalibr.depth(disparity), rtol=1e-6)
