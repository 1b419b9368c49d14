"""What is particular to the files of cameras and of SLAM systems."""

import re
from dataclasses import replace

import cv2
import numpy as np
import pytest

from stereo import StereoError, read_calibration
from stereo.geometry.reading import calibrated_size
from tests.geometry import files
from tests.geometry.files import FISHEYE, PINHOLE, SAMPLE, save
from tests.geometry.test_formats import RESAVED, assert_is_the_samples, edit
from tests.geometry.test_rectification import assert_recovers_points

VENDORS = "formats/calibration/vendors/"
ZED = files.in_vga(PINHOLE)


def blank(width, height):
    return np.zeros((height, width), np.uint8)


@pytest.mark.parametrize(
    ("name", "size", "focal", "baseline"),
    [
        ("zed.conf", (2208, 1242), 1399.945, 0.12),
        ("zed.conf", (1280, 720), 699.9725, 0.12),
        ("zed.conf", (672, 376), 349.986, 0.12),
        ("oak.json", (1280, 720), 577.725, 0.073789),
        ("orb-slam3-euroc.yaml", (752, 480), 457.418, 0.110078),
        ("basalt-t265.json", (848, 800), 286.676, 0.063229),
    ],
)
def test_a_makers_file_needs_no_option(data, name, size, focal, baseline):
    calibration = read_calibration(data(VENDORS + name), image=blank(*size))
    assert (calibration.focal, calibration.baseline) == pytest.approx((focal, baseline), rel=1e-5)


def test_orb_slams_euroc_is_eurocs_own(data):
    sensors = (data(f"formats/calibration/euroc/mav0/cam{n}/sensor.yaml") for n in (0, 1))
    own = read_calibration(*sensors, image=blank(752, 480))
    slam = read_calibration(data(VENDORS + "orb-slam3-euroc.yaml"), image=blank(752, 480))
    np.testing.assert_allclose(slam.rotation, own.rotation, atol=1e-6)


def test_basalts_double_sphere_is_refused(data):
    with pytest.raises(StereoError, match=r"model 'ds', which OpenCV lacks.*kb4"):
        read_calibration(data(VENDORS + "basalt-double-sphere.json"), image=blank(752, 480))


@pytest.mark.parametrize("resave", RESAVED)
def test_a_zed_file_however_it_was_saved(tmp_path, resave):
    [path] = files.zed(tmp_path, ZED)
    clean = read_calibration(path, image=ZED.image)
    save(path, RESAVED[resave](path.read_text()))
    assert repr(read_calibration(path, image=ZED.image)) == repr(clean)


def test_a_zeds_rational_model_replaces_that_of_the_mode(tmp_path):
    rational = np.array([0.9, 0.3, 1e-3, -2e-3, 0.01, 1.2, 0.5, 0.05])
    [path] = files.zed(tmp_path, ZED)
    lines = "k1={}\nk2={}\np1={}\np2={}\nk3={}\nk4={}\nk5={}\nk6={}\n".format(*rational)
    save(path, f"{path.read_text()}[LEFT_DISTO]\n{lines}[RIGHT_DISTO]\n{lines}")
    calibration = read_calibration(path, image=ZED.image)
    assert_recovers_points(calibration, replace(ZED, d=(rational, rational)))


def test_a_zeds_mode_follows_the_images_size(tmp_path):
    [path] = files.zed(tmp_path, ZED)
    with pytest.raises(
        StereoError, match=r"1280 x 720 \(HD\), 672 x 376 \(VGA\), but these are 1344"
    ):
        read_calibration(path, image=blank(1344, 376))
    whole = read_calibration(path, image=ZED.image)
    assert read_calibration(path, image=blank(1344, 752), resized=True).focal == whole.focal * 2


def test_an_oaks_720p_is_the_middle_of_its_800p(tmp_path):
    k = (files.matrix(800, 640, 400),) * 2
    [path] = files.oak(tmp_path, replace(SAMPLE, size=(1280, 800), k=k))
    assert read_calibration(path, image=blank(1280, 720)).principal_point == (640, 360)

    k = (files.matrix(800, 640, 360),) * 2
    [path] = files.oak(tmp_path, replace(SAMPLE, size=(1280, 720), k=k))
    assert read_calibration(path, image=blank(1280, 800)).principal_point == (640, 400)
    with pytest.raises(StereoError, match="add resized=True"):
        read_calibration(path, image=blank(640, 400))
    halved = read_calibration(path, image=blank(640, 400), resized=True)
    assert (halved.focal, halved.principal_point) == (400, (319.75, 199.75))


def test_an_oaks_400p_is_the_middle_of_its_480p(tmp_path):
    k = (files.matrix(450, 320, 240),) * 2
    [path] = files.oak(tmp_path, replace(SAMPLE, size=(640, 480), k=k))
    camera = read_calibration(path, image=blank(640, 400))
    assert (camera.focal, camera.principal_point) == (450, (320, 200))


@pytest.mark.parametrize("size", [(1280, 800), (1280, 720), (640, 480)])
def test_an_oak_is_asked_for_the_mode_that_it_was_calibrated_in(tmp_path, size):
    assert calibrated_size(files.oak(tmp_path, replace(SAMPLE, size=size)), None) == size


@pytest.mark.parametrize(
    ("size", "focals"),
    [((320, 480), (225, 450)), ((640, 240), (450, 225)), ((480, 720), (337.5, 675))],
)
def test_views_that_were_squeezed_into_one_frame(tmp_path, size, focals):
    k = (files.matrix(450, 320, 240),) * 2
    [path] = files.oak(tmp_path, replace(SAMPLE, size=(640, 480), k=k))
    with pytest.raises(StereoError, match=r"squeezed to half.*add resized=True"):
        read_calibration(path, image=blank(*size))
    camera = read_calibration(path, image=blank(*size), resized=True)
    assert (camera.focal, camera.focal_y) == focals


def test_an_oaks_other_cameras_are_reached_along_their_links(tmp_path):
    [path] = files.oak(tmp_path, SAMPLE)
    with pytest.raises(StereoError, match=r"socket 1 to the left of socket 2"):
        read_calibration(path, image=SAMPLE.image, cameras=(2, 1))
    edit(path, '"toCameraSocket": 2', '"toCameraSocket": -1')
    with pytest.raises(StereoError, match="does not place socket 2 relative to socket 1"):
        read_calibration(path, image=SAMPLE.image)
    edit(path, '"toCameraSocket": 0', '"toCameraSocket": 2')
    with pytest.raises(StereoError, match="in a circle"):
        read_calibration(path, image=SAMPLE.image)


@pytest.mark.parametrize(
    "lines",
    ['Camera.type: "Rectified"\n{camera1}Stereo.b: 0.5\n', "{camera}Camera.bf: 350\n"],
)
def test_orb_slams_rectified_settings(tmp_path, lines):
    camera = "Camera.fx: 700\nCamera.fy: 700\nCamera.cx: 370\nCamera.cy: 250\n"
    text = lines.format(camera=camera, camera1=camera.replace("Camera", "Camera1"))
    calibration = read_calibration(save(tmp_path / "a.yaml", text), image=SAMPLE.image)
    assert calibration.depth(np.full((500, 741), 35.0))[0, 0] == pytest.approx(10)
    with pytest.raises(StereoError, match="fewer than two cameras"):
        read_calibration(
            save(tmp_path / "b.yaml", text + "DepthMapFactor: 5000"), image=SAMPLE.image
        )


def test_orb_slams_older_fisheye_settings(tmp_path):
    [path] = files.orb_slam(tmp_path, FISHEYE)
    text = path.read_text().replace("Camera1", "Camera").replace("Stereo.T_c1_c2", "Tlr")
    save(path, re.sub(r"(, [^,]+){4}\]", "]", text.replace("rows: 4", "rows: 3")))
    assert_recovers_points(read_calibration(path, image=FISHEYE.image), FISHEYE)


def test_orb_slams_settings_with_rectification_count_in_metres(tmp_path):
    values = {"Camera_fx": 994.978, "Camera_bf": 192.0}
    for i, side in enumerate(("LEFT", "RIGHT")):
        matrices = SAMPLE.k[i], SAMPLE.d[i], *SAMPLE.rectification()[i::2]
        values |= {f"{side}_{name}": m for name, m in zip("KDRP", matrices, strict=True)}
    assert_is_the_samples(
        read_calibration(files.storage(tmp_path / "c.yml", **values), image=SAMPLE.image)
    )


@pytest.mark.parametrize(
    "restyle",
    [
        lambda text: re.sub(r"(?<=\w): +", ":", text),
        lambda text: text + "Viewer.PointSize:2\nViewer.Size: 1\nviewer:\n  - line:2\n    dot:3\n",
        lambda text: text + "board: {width:9, height:6}\nsource: a file,\n  http://rig\n",
        lambda text: text.replace("cols: 3", "cols: 3#x"),
    ],
)
def test_opencvs_yaml_needs_no_blanks(tmp_path, restyle):
    [path] = files.opencv_yaml(tmp_path, SAMPLE)
    save(path, restyle(path.read_text()))
    assert_is_the_samples(read_calibration(path, image=SAMPLE.image, calib_unit="m"))


def test_an_ini_file_with_opencvs_names(tmp_path):
    text = f"[rig]\nR = {files.words(SAMPLE.r)}\nT = {files.words(SAMPLE.t)}\n"
    for side, k in zip(("left", "right"), SAMPLE.k, strict=True):
        text += f"[{side}]\nK: {files.words(k)}\nD: 0 0 0 0 0\n"
    with pytest.raises(StereoError, match="without a unit"):
        read_calibration(save(tmp_path / "c.ini", text), image=SAMPLE.image)
    assert_is_the_samples(read_calibration(tmp_path / "c.ini", image=SAMPLE.image, calib_unit="m"))


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("c.mat", b"MATLAB 5.0\0\1IM\x0f\0\0\0\xff" * 9000, "is in MATLAB's format, which is not"),
        ("c.pkl", b"\x80\x04\x95\x05\0}\x94.", "is in Python's pickle format"),
        ("c.tar.gz", b"\x1f\x8b\x08\x08\x02\xff", "is in an archive format"),
        ("c.bin", cv2.imencode(".png", blank(4, 4))[1].tobytes(), "is no stereo calibration"),
        ("c.ini", b"[camera]\nfx = 500\nk1 = 0.1\np1 = 0\n", "is no stereo calibration"),
        ("c.ini", b"; by hand\n[camera]\nfocal length\n500\n", "is no stereo calibration"),
        ("c.pbtxt", b"camera {\n  fx: 500\n  fy: 500\n}\n", "is no stereo calibration"),
        ("c.yaml", b"fx: 500\nk1: 0.1\np1: 0\n", "is no stereo calibration"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_format_that_is_not_read_is_named_with_those_that_are(tmp_path, name, content, complaint):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(StereoError, match=f"{name} {complaint}.*These are: OpenCV.*ZED"):
        read_calibration(tmp_path / name, image=SAMPLE.image)


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
def test_only_text_is_told_to_be_saved_as_utf_8(tmp_path, encoding):
    [path] = files.kalibr(tmp_path, SAMPLE)
    path.write_bytes(f"# é\n{path.read_text()}".encode(encoding))
    with pytest.raises(StereoError, match="Save it as UTF-8"):
        read_calibration(path, image=SAMPLE.image)
