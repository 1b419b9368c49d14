import logging

import numpy as np
import pytest
import torch

from stereo import Calibration, Matcher, Pipeline, Status, StereoError, read_calibration
from stereo.io.opencv import cv2
from stereo.runtime.cuda.kernel import Kernel

SIZE = 128, 64
RAW = """\
M1: [200, 0, 64, 0, 200, 32, 0, 0, 1]
M2: [200, 0, 64, 0, 200, 32, 0, 0, 1]
D1: [0.3, 0, 0, 0, 0]
D2: [0.3, 0, 0, 0, 0]
R: [1, 0, 0, 0, 1, 0, 0, 0, 1]
T: [-0.1, 0, 0]
"""


def wall(shift):
    noise = np.random.default_rng(0).integers(0, 256, (64, 256, 3), np.uint8)
    texture = cv2.GaussianBlur(noise, (0, 0), 0.7)
    return texture[:, 64:192], texture[:, 64 + shift : 192 + shift]


def camera(**changes):
    return Calibration(**{"size": SIZE, "focal": 200, "baseline": 0.1, **changes})


def census(**options):
    return Matcher(method="census", **options)


@pytest.fixture
def raw(tmp_path):
    (tmp_path / "rig.yaml").write_text(RAW)
    return read_calibration(tmp_path / "rig.yaml", image=wall(0)[0], calib_unit="m")


def test_a_call_is_the_steps_by_hand(raw):
    frame = Pipeline(raw, census(disp_max=16))(*wall(8))
    left, right = raw.rectify(*wall(8))
    result = census(disp_max=16)(left, right)
    np.testing.assert_equal((frame.left, frame.right), (left, right))
    np.testing.assert_equal(frame.depth, raw.depth(result.disparity))
    np.testing.assert_equal(frame.cloud(max_depth=2.5), raw.cloud(result, left, max_depth=2.5))
    kept = frame.cloud_depth(max_depth=2.5)
    np.testing.assert_equal(kept[np.isfinite(kept)], frame.cloud(max_depth=2.5)[0][:, 2])


@pytest.mark.parametrize("is_raw", [False, True])
def test_tensors_stay_on_their_device_and_give_what_arrays_give(raw, is_raw, device):
    pipeline = Pipeline(raw if is_raw else camera(), census(disp_max=16, device=device))
    tensors = [torch.tensor(view, device=device).permute(2, 0, 1) for view in wall(8)]
    frame = pipeline(*tensors)
    arrays = [view.permute(1, 2, 0).cpu().numpy() for view in (frame.left, frame.right)]
    # A GPU rectifies by itself, and may round otherwise.
    np.testing.assert_allclose(
        np.array(arrays, int), pipeline.rectify(*wall(8)), atol=device != "cpu"
    )
    expected = pipeline.match(*arrays)
    given = frame.right.permute(1, 2, 0), frame.depth, *frame.cloud()
    for tensor, array in zip(
        given, (expected.right, expected.depth, *expected.cloud()), strict=True
    ):
        assert tensor.device.type == device
        np.testing.assert_allclose(tensor.cpu(), array, rtol=1e-6)

    batch = pipeline(*(torch.stack([view, view]) for view in tensors))
    np.testing.assert_allclose(batch.depth[1].cpu(), expected.depth, rtol=1e-6)
    with pytest.raises(StereoError, match="not of a batch"):
        batch.cloud()


def test_the_calibration_sets_up_the_matcher_and_the_users_own_stays_as_it_is():
    matcher, untouched = census(), census()
    pipeline = Pipeline(camera(size=SIZE[::-1], doffs=20, vertical=True), matcher)
    frame = pipeline(*(view.swapaxes(0, 1) for view in wall(-10)))
    assert np.nanmedian(frame.depth) == pytest.approx(2, rel=0.01)
    assert frame.result.warnings == ()
    assert pipeline.matcher.disp_min < -10

    assert (matcher.disp_min, matcher.disp_max) == (untouched.disp_min, untouched.disp_max)
    result, expected = matcher(*wall(-10)), untouched(*wall(-10))
    assert result.warnings == expected.warnings != ()
    np.testing.assert_array_equal(result.disparity, expected.disparity)


@pytest.mark.parametrize("convert", [np.array, lambda view: torch.tensor(view).permute(2, 0, 1)])
def test_a_frame_outlives_the_buffers_of_its_pair(convert):
    left, right = map(convert, wall(8))
    frame, twin = (Pipeline(camera(), census())(*p) for p in ((left, right), map(convert, wall(8))))
    left[:], right[:] = 0, 0
    for given, expected in zip(
        (*frame.cloud(), frame.right), (*twin.cloud(), twin.right), strict=True
    ):
        np.testing.assert_array_equal(given, expected)


def test_points_are_the_cloud_on_the_grid_of_pixels():
    frame = Pipeline(camera(), census())(*wall(8))
    has_point = np.isfinite(frame.points).all(2)
    assert 0.5 < has_point.mean() < 1
    np.testing.assert_array_equal(frame.points[has_point], frame.cloud()[0])
    assert frame.depth_uncertainty is None


@pytest.mark.parametrize("doffs", [0, 6])
def test_min_depth_sets_the_range_and_what_is_nearer_brakes(doffs, device, caplog):
    caplog.set_level(logging.INFO, "stereo")
    pipeline = Pipeline(camera(doffs=doffs), census(device=device), min_depth=1)
    frame = pipeline(*wall(20 - doffs))
    assert frame.result.disparities == range(-doffs, 24 - doffs)
    assert np.nanmedian(frame.depth) == pytest.approx(1, rel=0.01)
    assert "It can see as near as 0.87 m." in caplog.messages

    frame = pipeline(*wall(40 - doffs))
    assert (frame.depth == -np.inf).mean() > 0.95
    assert len(frame.cloud()[0]) < 0.01 * frame.depth.size
    assert "0.5 m away" in frame.result.warnings[0]
    assert "Give min_depth=0." in frame.result.warnings[0]


def test_min_depth_reaches_back_to_the_infinity_of_cameras_that_converge():
    frame = Pipeline(camera(doffs=70), census(), min_depth=0.5)(*wall(-50))
    assert np.nanmedian(frame.depth) == pytest.approx(1, rel=0.01)


def test_views_that_become_swapped_have_no_depth_and_are_named_at_once():
    pipeline = Pipeline(camera(), census())
    for pair in (wall(8), wall(8), wall(8), wall(8)[::-1]):
        result = pipeline(*pair).result
    assert (result.status == Status.NO_DATA).all()
    assert "swapped" in result.warnings[0]


def test_the_matcher_is_optional():
    assert Pipeline(camera()).matcher.settings == Matcher().settings


def test_masked_pixels_have_no_depth():
    left, right = wall(8)
    left = np.ma.array(left)
    left[:5] = np.ma.masked
    depth = Pipeline(camera(), census(disp_max=16))(left, right).depth
    assert np.isnan(depth[:5]).all()
    assert np.nanmedian(depth) == pytest.approx(2.5, rel=0.01)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Pipeline("rig.yaml"), "read_calibration makes one"),
        (lambda: Pipeline(camera(), "census"), "must be a stereo.Matcher"),
        (lambda: Pipeline(None, self_rectify="no"), "self_rectify must be"),
        (lambda: Pipeline(None, min_depth=1), "min_depth needs a calibration"),
        (lambda: Pipeline(camera(), min_depth=0), "min_depth must be from"),
        (lambda: Pipeline(camera(), census(disp_max=9), min_depth=1), "Give only one"),
        (lambda: Pipeline(None, census())(*wall(3)).depth, "need the camera"),
        (lambda: Pipeline(camera(), census())(*torch.rand(2, 9, 8)), "8 x 9, but this calibration"),
        (lambda: Pipeline(camera(), census())(wall(3)[0], torch.rand(9, 8)), "both or neither"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(StereoError, match=message):
        call()


@pytest.mark.gpu
@pytest.mark.parametrize("method", ["census", "learned"])
@pytest.mark.parametrize("options", [{"disp_max": 16}, {"right_view": True}])
def test_a_frames_whole_way_replays_as_one_graph(raw, method, options, monkeypatch):
    replayed, plain = (
        Pipeline(raw, Matcher(method=method, device="cuda", cuda_graphs=graphs, **options))
        for graphs in (True, False)
    )
    frames = [[torch.tensor(v).cuda().permute(2, 0, 1) for v in wall(s)] for s in (8, 7, 6, 9)]
    expected = [plain.match(*plain.rectify(*pair)) for pair in frames]
    given = [replayed(*pair) for pair in frames[:3]]
    monkeypatch.setattr(Kernel, "__call__", lambda *_, **__: pytest.fail("launched singly"))
    given.append(replayed(*frames[3]))

    for frame, twin in zip(given, expected, strict=True):
        assert frame.result.disparities == twin.result.disparities
        for name in ("left", "right", "depth"):
            torch.testing.assert_close(getattr(frame, name), getattr(twin, name), equal_nan=True)
        for name in ("confidence", "status", "right_disparity"):
            maps = getattr(frame.result, name), getattr(twin.result, name)
            torch.testing.assert_close(*maps, equal_nan=True)
