import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import stereo
from stereo import Matcher, Status, StereoError
from stereo.evaluation.estimates import match_with
from stereo.io.images import encode_image
from tests.pairs import SHIPPED_METHODS, shifted_noise

each_method = pytest.mark.parametrize("method", SHIPPED_METHODS)
LEFT, RIGHT = shifted_noise(10)
QUICK = {"method": "mc-cnn-ad", "disp_max": 16}


def is_slow(method, device):
    """A head takes a million operations for each pixel and disparity, so it gets few rows."""
    return device == "cpu" and method in ("mc-cnn-accurate", "resmatch-hybrid")


@each_method
@pytest.mark.parametrize(
    ("shift", "disp_min", "disp_max"), [(10, 0, 21), (0, -3, 4), (-7, -13, -2)]
)
def test_finds_a_signed_shift_in_both_views(method, shift, disp_min, disp_max, device):
    options = {"disp_min": disp_min, "disp_max": disp_max, "device": device, "right_view": True}
    pair = shifted_noise(shift, 6 if is_slow(method, device) else 40)
    # The checks would leave the same image twice empty.
    result = stereo.predict(*pair, method=method, **options, checks=shift != 0)
    for maps in (result.disparity, result.right_disparity):
        assert (maps.dtype, maps.shape) == (np.float32, pair[0].shape)
        assert np.isfinite(maps).all()
        assert np.abs(maps[:, 16:-16] - shift).max() < 0.25
    assert (result.status.dtype, result.confidence.dtype) == (np.uint8, np.float32)
    assert (result.status[:, 16:-16] == Status.OK).all()
    assert 0 <= result.confidence.min() <= result.confidence.max() <= 1


@each_method
def test_a_range_of_several_warps(method, device):
    pair = shifted_noise(300, 2, 400) if is_slow(method, device) else shifted_noise(300, 16, 640)
    result = stereo.predict(*pair, method=method, disp_max=513, device=device)
    assert np.abs(result.disparity[:, 340:-16] - 300).max() < 0.25


@each_method
@pytest.mark.parametrize(("height", "width"), [(1, 1), (9, 17), (8, 22), (41, 3)])
def test_any_size_gives_that_size_and_repeats_exactly(method, height, width, device):
    matcher = Matcher(method=method, disp_max=64, device=device)
    first, second = (matcher(*shifted_noise(1, height, width)) for _ in range(2))
    assert first.disparity.shape == first.confidence.shape == first.status.shape == (height, width)
    assert np.isfinite([first.disparity, first.confidence]).all()
    assert np.array_equal(first.disparity, second.disparity)


@each_method
def test_constant_images_give_numbers(method, device):
    grey = np.full((20, 30), 128, np.uint8)
    result = stereo.predict(grey, grey, method=method, disp_max=8, device=device)
    assert np.isfinite([result.disparity, result.confidence]).all()


@each_method
def test_a_batch_gives_what_its_pairs_give_and_stays_on_its_device(method, device):
    rows = 6 if is_slow(method, device) else 40
    pairs = [torch.from_numpy(np.stack(shifted_noise(shift, rows))).to(device) for shift in (3, 9)]
    matcher = Matcher(method=method, disp_max=16, device=device)
    together = matcher(*torch.stack(pairs, 1)[:, :, None]).disparity
    assert together.device.type == device
    apart = torch.stack([matcher(*pair).disparity for pair in pairs])
    torch.testing.assert_close(together[..., 16:], apart[..., 16:], atol=0.05, rtol=0)


@each_method
@pytest.mark.gpu
def test_a_call_can_be_captured_so_it_never_waits_for_the_gpu(method):
    matcher = Matcher(method=method, disp_max=16, device="cuda")
    left, right = torch.from_numpy(np.stack([LEFT, RIGHT])).cuda()
    expected = matcher(left, right).disparity
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = matcher(left, right)
    graph.replay()
    assert torch.equal(result.disparity, expected)


@pytest.mark.parametrize(
    "convert",
    [
        lambda grey: grey[..., None],
        lambda grey: np.dstack([grey] * 3),
        lambda grey: np.dstack([grey] * 3 + [np.full_like(grey, 255)]),
        lambda grey: grey.astype(np.uint16) * 16,
        lambda grey: grey.astype(">u2"),
        lambda grey: grey / 255,
        lambda grey: grey[::-1].copy()[::-1],
        lambda grey: torch.tensor(grey),
        lambda grey: torch.tensor(grey).expand(3, -1, -1).float().requires_grad_(),
    ],
)
def test_every_form_of_an_image_gives_the_same_map(convert, device):
    matcher = Matcher(**QUICK, device=device)
    result = matcher(convert(LEFT), convert(RIGHT))
    assert type(result.disparity) is type(convert(LEFT))
    np.testing.assert_allclose(result.disparity, matcher(LEFT, RIGHT).disparity, atol=1e-3)


def test_paths_give_arrays(tmp_path):
    for name, image in (("l.png", LEFT), ("r.png", RIGHT)):
        (tmp_path / name).write_bytes(encode_image(".png", image))
    result = stereo.predict(tmp_path / "l.png", str(tmp_path / "r.png"), **QUICK)
    assert np.array_equal(result.disparity, stereo.predict(LEFT, RIGHT, **QUICK).disparity)


@pytest.mark.parametrize("blank", ["nan", "alpha"])
def test_pixels_without_data_are_marked_and_spoil_nothing_else(blank, device):
    left = LEFT / 255 if blank == "nan" else np.dstack([LEFT] * 3 + [np.ones_like(LEFT)])
    left[:6] = np.nan if blank == "nan" else 0
    result = stereo.predict(left, RIGHT, **QUICK, device=device)
    assert np.isnan(result.disparity[:6]).all()
    assert (result.status[:6] == Status.NO_DATA).all()
    assert not result.confidence[:6].any()
    assert np.abs(result.disparity[12:, 16:] - 10).max() < 0.25


def test_a_match_where_the_right_view_has_no_data_is_out_of_frame(device):
    right = RIGHT / 255
    right[:, 40:44] = np.nan
    result = stereo.predict(LEFT, right, **QUICK, device=device, right_view=True)
    assert (result.status[:, 50:54] == Status.OUT_OF_FRAME).all()
    assert not result.confidence[:, 50:54].any()
    assert (result.status[:, 60:] == Status.OK).all()
    assert np.array_equal(np.isnan(result.right_disparity), np.isnan(right))


def test_the_callers_autocast_changes_nothing(device):
    matcher = Matcher(disp_max=16, device=device)
    with torch.autocast(device, torch.bfloat16):
        inside = matcher(LEFT, RIGHT)
    assert np.array_equal(inside.disparity, matcher(LEFT, RIGHT).disparity)


def test_settings_change_the_preset():
    matcher = Matcher(**QUICK, preset="middlebury", settings={"p1": "0.5", "blur": "no", "q1": 2})
    assert (matcher.settings.p1, matcher.settings.p2, matcher.settings.blur) == (0.5, 8, False)
    assert Matcher(**QUICK, settings=matcher.settings).settings.q1 == 2


@pytest.mark.parametrize("method", ["learned", "mc-cnn-ad", "mc-cnn-fast"])
def test_p2_below_p1_is_warned_of_once(method, caplog):
    Matcher(method=method, settings={"p1": 2, "p2": 2})
    assert "p2" not in caplog.text
    match = match_with(method=method, settings={"p1": 2, "p2": 0.5})
    for disp_min in (200, 300):
        with pytest.raises(StereoError, match="fits an image"):
            match(LEFT, RIGHT, disp_min, 400)
    assert caplog.text.count("p2 = 0.5 is below p1 = 2") == 1


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_numpys_subclasses_and_small_integers_are_taken_as_plain_ones():
    limits = {"disp_min": np.int8(-100), "disp_max": np.int8(100)}
    result = stereo.predict(np.matrix(LEFT), np.matrix(RIGHT), **QUICK | limits)
    assert np.median(result.disparity) == pytest.approx(10, abs=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "sgbm"}, "Unknown method 'sgbm': choose learned"),
        ({"preset": "eth3d"}, "no preset 'eth3d': choose kitti2012"),
        ({"method": "learned", "preset": "kitti2015"}, "no preset 'kitti2015': choose fast"),
        ({"method": "learned", "settings": {"runs": 4}}, "runs must be 1, 2, 3 or 5"),
        ({"method": "census", "preset": "fast"}, "no preset 'fast': leave it out"),
        ({"method": "resmatch-accurate"}, "`stereo train --method resmatch-accurate --out"),
        ({"weights": "any.safetensors"}, "takes no weights"),
        ({"settings": {"passes": 2}}, "no setting 'passes'. It has: p1, p2"),
        ({"settings": {"p1": "soft"}}, "setting p1: 'soft' is not a valid float"),
        ({"settings": {"p1": "nan"}}, "p1 must be from 0"),
        ({"settings": {"sgm_passes": 1.5}}, "sgm_passes must be a whole number"),
        ({"method": ["learned"]}, "Unknown method"),
        ({"method": "learned", "weights": 3}, "path of a file, not int"),
        ({"settings": 3}, "settings must be a dict"),
        ({"method": "learned", "settings": {"paths": 6}}, "paths must be 4 or 8"),
        ({"method": "census", "settings": {"p1": 20, "p2": 10}}, "p2 must be from 20"),
        ({"cuda_graphs": "no"}, "cuda_graphs must be"),
        ({"cost_volume": True, "scale": 0.5}, "cannot be scaled"),
        ({"disp_min": 16}, r"\[16, 16\) is empty"),
        ({"disp_min": 200, "disp_max": 300}, "fits an image 96 pixels wide"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(StereoError, match=message):
        stereo.predict(LEFT, RIGHT, **QUICK | options)


@pytest.mark.parametrize(
    ("left", "message"),
    [
        (LEFT[:, 1:], "left is 95 x 40 and right is 96 x 40"),
        (LEFT.astype(np.int64), "left must be uint8, uint16 or float, not int64"),
        (np.stack([LEFT] * 3), r"left must have shape .* not \(3, 40, 96\)"),
        (LEFT[:0], "left is empty"),
        (LEFT.tolist(), "left must be a path, a NumPy array or a tensor, not list"),
        (torch.tensor(LEFT), "Only one of left and right is a tensor"),
    ],
)
def test_bad_images_are_named(left, message):
    with pytest.raises(StereoError, match=message):
        stereo.predict(left, RIGHT, **QUICK)


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (torch.Tensor.long, "left must be uint8, uint16 or float, not torch.int64"),
        (torch.Tensor.to_sparse, "left must be a dense tensor"),
        (lambda view: torch.stack([view] * 3, 2), r"left must have shape .* not \(40, 96, 3\)"),
    ],
)
def test_bad_tensors_are_named(convert, message):
    with pytest.raises(StereoError, match=message):
        stereo.predict(convert(torch.tensor(LEFT)), torch.tensor(RIGHT), **QUICK)


def test_a_gpu_that_does_not_work_is_a_warning_on_every_frame(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr("stereo.runtime.devices.gpu_is_present", lambda: True)
    matcher = Matcher(**QUICK | {"device": "auto"})
    for _ in range(2):
        assert matcher(LEFT, RIGHT).warnings[0].startswith("Using the CPU. No usable GPU")


def test_threads_that_share_a_matcher_get_what_each_gets_alone(device):
    pairs = [shifted_noise(width // 10, 60, width) for width in (160, 200, 400, 640)]
    alone = [stereo.predict(*pair, method="census", device=device) for pair in pairs]
    matcher = Matcher(method="census", device=device)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda pair: matcher(*pair), pairs * 8)
        for result, expected in zip(results, alone * 8, strict=True):
            assert result.disparities == expected.disparities
            assert np.array_equal(result.disparity, expected.disparity)


def test_a_matcher_can_go_to_another_process(device):
    matcher, pair = (
        stereo.Matcher(method="mc-cnn-fast", disp_max=8, device=device),
        shifted_noise(3),
    )
    matcher(*pair)
    expected = matcher(*pair).disparity
    assert np.array_equal(pickle.loads(pickle.dumps(matcher))(*pair).disparity, expected)


@pytest.mark.gpu
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_arrays_from_a_gpu_stay_as_they_are_and_a_forked_child_can_read_them():
    matcher = Matcher(method="census", disp_max=16, device="cuda")
    maps = [matcher(*shifted_noise(shift)).disparity for shift in range(2, 8)]
    if not (child := os.fork()):
        os._exit([round(float(np.median(each))) for each in maps] != list(range(2, 8)))
    assert os.waitpid(child, 0)[1] == 0
