"""Adapting without truth: its pairs, its labels, and the whole of it."""

import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import stereo
from stereo.errors import BudgetError, InputError, InputTypeError
from stereo.inference.inputs import Alignment
from stereo.io.files import SAMPLES
from stereo.io.opencv import cv2
from stereo.models.learned.config import OLDER_CONFIGS
from stereo.models.learned.model import Learned
from stereo.training.adaptation import adapting, frames, tuning
from stereo.training.adaptation.labels import Labeller, consensus, for_cropping
from stereo.training.adaptation.pairs import CameraPair, PairReader
from stereo.training.optimizers import Optimizer
from stereo.training.quick.crops import LoadedPair
from stereo.training.quick.recipe import step_bytes
from tests.commands import refusal, succeed
from tests.datasets.mock_data import save_image
from tests.models.small import read_provenance, saved
from tests.pairs import lowered, shifted_noise
from tests.sequences.streams import PASSWORD, serving
from tests.sequences.videos import write_video

CPU = torch.device("cpu")
TINY = {"descriptor_channels": 8, "refiner_channels": 16}
each_config = pytest.mark.parametrize(
    "config", [{}, OLDER_CONFIGS[1]], ids=["default", "one level"]
)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def _without_matching(monkeypatch):
    """For the tests of what comes before and after."""
    monkeypatch.setattr(Labeller, "label", lambda _, pair: pair.views[0, :1] * 0)
    monkeypatch.setattr(adapting, "tune", lambda *_: ())


def wall(shift=6, height=48, width=96, seed=0):
    return [cv2.GaussianBlur(v, (0, 0), 1) for v in shifted_noise(shift, height, width, seed)]


def walls(count=4, **sizes):
    return [wall(seed=seed, **sizes) for seed in range(count)]


def tinted(pair):
    return [np.dstack([view, view // 2, 255 - view]) for view in pair]


def read(pairs, calibration=None, checks=True, channels=3, **options):
    matcher = stereo.Matcher(method="census", device="cpu", **options)
    pipeline = stereo.Pipeline(calibration, matcher)
    reader = PairReader(lambda _: pipeline, Alignment(), checks, channels)
    return reader.read(frames.pairs_of(*map(list, zip(*pairs, strict=True))))


def in_folders(pairs):
    for index, pair in enumerate(pairs):
        for name, view in zip(("im0", "im1"), pair, strict=True):
            save_image(Path(f"scenes/{index}/{name}.png"), view)
    return "--left", "scenes/*/im0.png", "--right", "scenes/*/im1.png"


def tiny_weights(**config):
    torch.manual_seed(0)
    return saved(Learned(**config | TINY), Path())


def test_a_label_needs_three_runs_near_the_median():
    nan = float("nan")
    pixels = [[5, 5.5, 4.5, 9, 0], [5, 5.7, 4.5, 9, 0], [7, 7, 7, nan, nan], [7, 7, nan, nan, nan]]
    np.testing.assert_array_equal(consensus(torch.tensor(pixels).T), [5, nan, 7, nan])


def test_what_is_hidden_out_of_frame_or_without_data_is_not_visible(monkeypatch):
    def match(_self, left, _right, _disparities):
        """A wall at 4, and from the middle on one at 12."""
        height, width = left.shape[2:]
        disparity = torch.where(torch.arange(width) < width // 2, 4.0, 12.0) * width / 64
        return disparity.expand(1, 1, height, width).where(left.isfinite(), torch.nan)

    monkeypatch.setattr(Labeller, "match", match)
    views = torch.rand(2, 1, 32, 64, generator=torch.Generator().manual_seed(0))
    views[0, :, :8], views[1, ..., 40:44] = torch.nan, torch.nan
    given = CameraPair("", views, range(16))
    pair = for_cropping(given, Labeller(Learned(**TINY), CPU).label(given), CPU)
    assert np.isnan(pair.truth[:8]).all()
    assert pair.truth[20].tolist() == [4] * 32 + [12] * 32
    assert np.flatnonzero(pair.visible[20] == 0).tolist() == [*np.r_[:4, 25:32, 52:56]]
    assert np.isfinite([pair.left, pair.right]).all()
    np.testing.assert_allclose(pair.left[8:], views[0, 0, 8:], atol=1e-3)


@pytest.mark.parametrize(
    ("inputs", "camera", "has_colour"),
    [
        (3, tinted, True),
        (1, tinted, False),
        (3, list, False),
        (3, lambda pair: [np.dstack([view] * 3) for view in pair], False),
    ],
    ids=["colour", "grey model", "grey camera", "grey camera's video"],
)
def test_colour_is_kept_where_model_and_camera_have_it(inputs, camera, has_colour, monkeypatch):
    matched, trained = set(), []

    def match(_self, left, _right, _disparities):
        matched.add(left.shape[1])
        return torch.full_like(left[None, :, 0], left.shape[3] / 16)

    monkeypatch.setattr(Labeller, "match", match)
    monkeypatch.setattr(adapting, "tune", lambda _m, _p, pairs, *_: trained.extend(pairs) or ())
    pairs = [camera(pair) for pair in walls()]
    stereo.adapt(*zip(*pairs, strict=True), weights=tiny_weights(inputs=inputs), device="cpu")
    assert matched == {3 if has_colour else 1}
    for found, given in zip(trained[0][:2], pairs[0], strict=True):
        if given.ndim == 3 and not has_colour:
            given = cv2.cvtColor(given, cv2.COLOR_RGB2GRAY)
        np.testing.assert_allclose(255 * found, given, atol=0.6)


def test_every_preset_follows_the_labels(monkeypatch):
    """The walls lie at 6. Labels that put them nearer must give nearer maps than farther labels."""
    for name, value in {"_REAL": 2, "_BATCH": 2, "_MUON_RATE": 0.04}.items():
        monkeypatch.setattr(tuning, name, value)
    pairs, start = [tinted(pair) for pair in walls(height=32, width=64)], tiny_weights()

    def medians(label):
        monkeypatch.setattr(Labeller, "label", lambda _, pair: pair.views[0, :1] * 0 + label)
        tuned = stereo.adapt(*zip(*pairs, strict=True), weights=start, steps=6, device="cpu").model
        options = {"weights": tuned, "disp_max": 16, "checks": False, "device": "cpu"}
        maps = [stereo.predict(*pairs[2], preset=p, **options).disparity for p in tuned.presets]
        return np.median(maps, (1, 2))

    gains = medians(7) - medians(5)
    assert len(gains) == 3
    assert gains.min() > 0.4


def test_a_long_video_is_sampled_from_end_to_end():
    images = [np.full((16, 16, 3), index, np.uint8) for index in range(118)]
    raw = frames.pairs_of(*(write_video(f"{side}.avi", images) for side in "lr"))
    assert [pair.read()[0].max() for pair in raw.pairs] == list(range(0, 118, 3))


def test_a_vertical_rig_is_transposed_and_a_signed_range_kept():
    camera = stereo.Calibration(size=(48, 96), focal=100, baseline=0.1, vertical=True)
    pairs = walls(shift=-5)
    found = read([[view.T for view in pair] for pair in pairs], camera, disp_min=-16, disp_max=8)
    np.testing.assert_allclose(found[0].views[:, 0] * 255, pairs[0], atol=1e-3)
    assert found[0].disparities == range(-16, 8)


def test_large_pairs_are_shrunk_and_cut_to_bands_at_several_heights():
    rows = np.arange(2400, dtype=np.float32)[:, None].repeat(2100, 1)
    rows[:2] = np.nan
    found = read([(rows, rows)] * 4, checks=False, disp_max=200)
    assert {(pair.views.shape, pair.disparities) for pair in found} == {
        ((2, 1, 992, 1040), range(100))
    }
    assert [bool(pair.views.isnan().any()) for pair in found] == [False, True, False, False]


def test_a_few_faulty_pairs_are_left_out(caplog):
    pairs = [*walls(), np.zeros((2, 48, 96), np.uint8), ("no.png", "such.png")]
    assert [pair.name for pair in read(pairs)] == ["0", "1", "2", "3"]
    assert re.search("Pair 4 is left out.*no texture.*Pair 5 .*no.png", caplog.text, re.S)


def test_crops_shrink_to_fit_the_memory(monkeypatch):
    model, pairs = Learned(**TINY), [CameraPair("", torch.empty(2, 1, 480, 640), range(64))]

    def plan_within(free):
        monkeypatch.setattr(tuning, "free_bytes", lambda _: free)
        return tuning.plan_for(model, pairs, 600, 0, CPU)

    roomy = plan_within(100e9)
    assert roomy.crop == (320, 416)
    half = step_bytes(roomy, model, CPU) / 2
    assert half / 4 < step_bytes(plan_within(half), model, CPU) < half
    with pytest.raises(BudgetError, match="100 MB are free"):
        plan_within(1e8)


@each_config
def test_the_command_tunes_all_but_the_descriptors(config, monkeypatch):
    monkeypatch.setitem(sys.modules, "skimage", None)
    start = tiny_weights(**config)
    pairs = [*walls(3, height=32, width=64), wall(height=35, width=70)]
    result = succeed("adapt", *in_folders(pairs), "--weights", start, "--steps", 1)
    assert re.search(r"at \d+\.\d % of pixels before, and \d+\.\d % after", result.stdout)
    assert "3 pairs, with 1 more kept aside" in result.stderr

    out = Path("adapted.safetensors")
    assert read_provenance(out)[:2] == ("nothing; then adapted to 3 pairs without truth", "MIT")
    before, after = (stereo.load_model(weights=path) for path in (start, out))
    old, new = before.state_dict(), after.state_dict()
    changed = {name.split(".")[0] for name in old if not torch.equal(old[name], new[name])}
    assert changed == {name for name, _ in before.named_children()} - {"local", "wide"}
    assert after.config == before.config
    for preset in before.presets:
        options = {"preset": preset, "disp_max": 16, "checks": False}
        maps = [stereo.predict(*pairs[0], weights=w, **options).disparity for w in (start, out)]
        assert 0 < np.abs(np.subtract(*maps)).mean() < 0.5


def test_a_run_that_is_stopped_again_and_again_gives_the_weights_of_a_whole_one(monkeypatch):
    folders = in_folders(map(tinted, walls(height=32, width=64)))
    words = "adapt", *folders, "--weights", tiny_weights(), "--steps", 2, "--device", "cpu"
    whole = succeed(*words, "--out", "whole.safetensors")

    assert "--resume" in succeed(*words, "--time-limit", 0).stderr
    assert "holds a stopped run" in refusal(*words)
    assert "seed = 0, but this one has 1" in refusal(*words, "--resume", "--seed", 1)
    shutil.rmtree("scenes")  # As a live camera's pairs are gone.
    for owner, name in ((Labeller, "agreement"), (Labeller, "label"), (Optimizer, "step")):
        with monkeypatch.context() as patch:
            work = getattr(owner, name)
            patch.setattr(
                owner, name, lambda *a, w=work: signal.raise_signal(signal.SIGTERM) or w(*a)
            )
            assert "Stopped" in succeed(*words, "--resume").stderr
    last = succeed(*words, "--resume")
    assert "Labelling" not in last.stderr
    assert last.stdout == whole.stdout
    weights = (
        stereo.load_model(weights=f"{n}.safetensors").state_dict() for n in ("whole", "adapted")
    )
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert not Path("adapted.checkpoint").exists()


def test_only_a_share_of_the_change_is_kept(monkeypatch):
    model, view = Learned(**TINY), np.zeros((32, 64), np.float32)
    start = model.refiner.head.bias.detach().clone()

    def training(*_, **__):
        yield model.refiner.head.bias.detach().add_(1)

    monkeypatch.setattr(tuning, "run_phases", training)
    plan = tuning.plan_for(model, [CameraPair("", torch.empty(2, 1, 32, 64), range(16))], 1, 0, CPU)
    list(tuning.tune(model, plan, [LoadedPair(view, view, view, view)], CPU))
    torch.testing.assert_close(model.refiner.head.bias, start + 0.7)


def test_python_gives_a_model_and_never_trains_on_the_pairs_kept_aside(caplog):
    left, right = map(list, zip(*walls(height=32, width=64), strict=True))
    options = {"weights": tiny_weights(), "steps": 1, "device": "cpu"}
    state = torch.get_rng_state()
    first = stereo.adapt(left, right, **options)
    assert torch.equal(state, torch.get_rng_state())
    assert re.search(r"takes about \d+ \w+ on the CPU", caplog.text)
    assert first.held_out == ("2",)

    left[2], right[2] = wall(9, height=32, width=64, seed=7)
    with torch.inference_mode():
        second = stereo.adapt(left, right, **options, preset="fast")
    assert second.model.settings == Learned.presets["fast"]
    torch.testing.assert_close(first.model.state_dict(), second.model.state_dict(), rtol=0, atol=0)
    first.save("tuned.safetensors")
    for weights in (first.model, "tuned.safetensors"):
        result = stereo.predict(left[0], right[0], weights=weights, disp_max=16)
        assert np.median(result.disparity) == pytest.approx(6, abs=0.5)


@pytest.mark.gpu
@each_config
def test_on_the_gpu_the_step_is_captured_and_the_weights_serve_the_cpu(config, monkeypatch):
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    start = saved(Learned(**config), Path())  # Wide enough for the tensor cores' kernels.
    pairs = [*walls(3, height=96, width=160), wall(height=80, width=190)]
    tuned = stereo.adapt(*zip(*pairs, strict=True), weights=start, steps=24, device="cuda")
    assert replays  # The second dozen steps, at each number of levels.
    assert min(tuned.agreement_before, tuned.agreement_after) > 80
    untuned = stereo.load_model(weights=start)
    assert not torch.equal(tuned.model.refiner.head.weight, untuned.refiner.head.weight)
    for device in ("cuda", "cpu"):
        result = stereo.predict(*pairs[0], weights=tuned.model, disp_max=16, device=device)
        assert np.median(result.disparity) == pytest.approx(6, abs=0.5)


@pytest.mark.gpu
def test_scenes_are_compiled_by_a_process_that_a_refusal_ends(monkeypatch):
    started, start = [], subprocess.Popen

    def popen(*arguments, **options):
        started.append(start(*arguments, **options))
        return started[-1]

    monkeypatch.setattr(subprocess, "Popen", popen)
    with tuning.compiling_scenes():
        pass
    with pytest.raises(InputError), tuning.compiling_scenes():
        raise InputError("Too few pairs.")
    assert [process.returncode == 0 for process in started] == [True, False]


@pytest.mark.usefixtures("_without_matching")
def test_raw_frames_need_their_calibration():
    raw = [(left, lowered(right, 4)) for left, right in walls(height=64)]
    words = "adapt", *in_folders(raw), "--weights", tiny_weights(), "--steps", 1
    assert re.search("Only 0 of 4 pairs .* rows are out of line", refusal(*words))
    assert not Path("adapted.safetensors").exists()

    rig = cv2.FileStorage("rig.yaml", cv2.FILE_STORAGE_WRITE)
    for side, cy in ((1, 30), (2, 34)):
        rig.write(f"M{side}", np.array([[100.0, 0, 48], [0, 100, cy], [0, 0, 1]]))
        rig.write(f"D{side}", np.zeros((1, 5)))
    rig.write("R", np.eye(3))
    rig.write("T", np.array([[-0.1], [0], [0]]))
    rig.release()
    assert "Adapting to 3" in succeed(*words, "--calib", "rig.yaml", "--calib-unit", "m").stderr


@pytest.mark.usefixtures("_without_matching")
@pytest.mark.parametrize(("after", "warns"), [(99.97, False), (99.8, True)])
def test_only_a_loss_of_agreement_that_the_figures_show_is_warned_of(after, warns, monkeypatch):
    agreements = iter([99.99, after])
    monkeypatch.setattr(Labeller, "agreement", lambda *_: next(agreements))
    result = succeed("adapt", *in_folders(walls()), "--weights", tiny_weights(), "--steps", 1)
    assert ("less than before" in result.stderr) == warns


@pytest.mark.usefixtures("_without_matching")
def test_self_rectifying_lines_up_the_rows_too():
    left, right = (
        cv2.imread(str(SAMPLES / f"{side}.png"), 0)[::2, ::2] for side in ("left", "right")
    )
    words = "adapt", *in_folders([(left, lowered(right, 4))] * 4), "--weights", tiny_weights()
    assert "rows are out of line" in refusal(*words)
    assert "Adapting to 3" in succeed(*words, "--self-rectify").stderr


@pytest.mark.usefixtures("_without_matching")
def test_a_live_camera_is_recorded_first(monkeypatch):
    monkeypatch.setattr(frames, "MOST_PAIRS", 4)
    monkeypatch.setattr(frames, "_SECONDS_BETWEEN_LIVE_FRAMES", 0)
    with serving(lambda *_: np.hstack(wall(height=32, width=64))) as url:
        result = succeed("adapt", "--side-by-side", url, "--weights", tiny_weights(), "--steps", 1)
    assert "Adapting to 3" in result.stderr
    assert PASSWORD not in result.output


@pytest.mark.parametrize(
    ("count", "options", "message"),
    [
        (3, "", "at least 4 pairs, not 3"),
        (4, "--left scenes/0/im0.png --right scenes/0/im1.png", "is no folder, glob or video"),
        (4, "--preset kitti2015", "choose fast, balanced, best"),
        (4, "--out tuned.pt", "must end with .safetensors"),
        (4, "--out learned.safetensors", "also an input"),
        (4, "--left scenes/*/im1.png --right scenes/*/im0.png", "look swapped"),
    ],
)
def test_refusals(count, options, message):
    words = *in_folders(walls(count)), "--weights", tiny_weights()
    assert message in refusal("adapt", *words, *options.split())


def test_pairs_that_give_hardly_any_labels_are_refused():
    left, right = np.random.default_rng(0).integers(0, 256, (2, 4, 32, 96), np.uint8)
    with pytest.raises(InputError, match="too little to learn from"):
        stereo.adapt(left, right, checks=False, disp_max=64, steps=1)


def test_python_refuses_what_is_no_pair_of_sequences():
    with pytest.raises(InputTypeError, match="two lists"):
        stereo.adapt("folder", [])
    with pytest.raises(InputError, match="4 left images, but 5"):
        stereo.adapt(["a.png"] * 4, ["b.png"] * 5)
