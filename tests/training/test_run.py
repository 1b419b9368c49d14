import json
import re
import shlex
import shutil
import signal

import numpy as np
import pytest
import torch

import stereo as library
from stereo._utils import progress
from stereo.models.learned.model import Learned
from stereo.models.mc_cnn.patch_networks import McCnnFast
from stereo.models.weights import load_network, save_network
from stereo.training import loop, run
from stereo.training.quick import recipe
from stereo.training.quick.batches import CropBatches
from tests.commands import refusal, succeed
from tests.conftest import REPOSITORY
from tests.datasets.mock_data import save_image
from tests.models.small import read_provenance
from tests.pairs import sample, shifted_noise
from tests.test_manual import BLOCK
from tests.torchrun import on_two_processes

SMALL = ["--crop", 48, 32, "--disparities", 16, "--batch", 2]


@pytest.fixture
def tiny(tmp_path):
    """Options that start from an untrained, narrow network."""
    path = tmp_path / "tiny.safetensors"
    network = Learned(descriptor_channels=8, refiner_channels=16)
    save_network(network, path, training_data="nothing", licence="MIT")
    return ["--weights", path, *SMALL]


@pytest.fixture(autouse=True)
def _report_every_step(monkeypatch):
    monkeypatch.setitem(recipe.STEPS_PER_REPORT, "cuda", 1)


def read_log(out):
    return [json.loads(line) for line in out.with_suffix(".log.jsonl").read_text().splitlines()]


def read_weights(path, kind=Learned):
    return load_network(kind, path).state_dict()


def test_from_nothing_with_no_data(tmp_path, device):
    out = tmp_path / "new" / "w.safetensors"
    succeed(
        "train", "--out", out, *SMALL, "--steps", 40, "--descriptor-steps", 5, "--device", device,
        "--set", "refiner_channels=96",
    )  # fmt: skip
    assert [line["phase"] for line in read_log(out)] == ["descriptors"] * 5 + ["refiner"] * 40
    assert read_provenance(out)[:2] == ("generated scenes", "unspecified")
    result = library.predict(*shifted_noise(4), weights=out, disp_max=8, device=device)
    assert abs(result.disparity[:, 8:] - 4).mean() < 0.3


@pytest.mark.parametrize("phase", ["descriptors", "refiner", "matching"])
def test_each_loss_falls(phase, tiny, pairs_folder, tmp_path, device, monkeypatch):
    draw = CropBatches.draw  # Crops differ so much that only the same eight can be compared.
    monkeypatch.setattr(CropBatches, "draw", lambda self, step, rank: draw(self, step % 8, rank))
    options = {
        "descriptors": [*tiny, "--descriptor-steps", 40, "--steps", 1],
        "refiner": [*tiny, "--descriptor-steps", 0, "--steps", 40],
        "matching": [*SMALL, "--method", "mc-cnn-fast", "--steps", 40],
    }[phase]
    out = tmp_path / "w.safetensors"
    data = ["--data", pairs_folder, "--real", 2]
    succeed("train", "--out", out, *options, *data, "--rate", 1, "--device", device)
    losses = [line["loss"] for line in read_log(out) if line["phase"] == phase]
    assert sum(losses[-8:]) < 0.85 * sum(losses[:8])


def test_a_run_in_pieces_gives_the_weights_of_one_in_a_piece(tiny, pairs_folder, tmp_path, device):
    options = [*tiny, "--data", pairs_folder, "--steps", 5, "--descriptor-steps", 2]
    whole, pieces = tmp_path / "whole.safetensors", tmp_path / "pieces.safetensors"
    succeed("train", "--out", whole, *options, "--device", device)

    piece = ["train", "--out", pieces, *options, "--device", device, "--time-limit", 0]
    assert "Stopped after 1 of 2 steps (descriptors)" in succeed(*piece).stderr
    assert not pieces.exists()
    assert "Continue it with --resume" in refusal(*piece)
    assert "seed = 0, but this one has 1" in refusal(*piece, "--resume", "--seed", 1)
    assert "with weights = a file" in refusal(*piece, "--resume", "--weights", whole)
    for _ in range(6):
        succeed(*piece, "--resume")

    # cuDNN adds up weight gradients in no fixed order, and Muon magnifies the difference.
    start, first, second = (
        torch.cat([tensor.flatten() for tensor in read_weights(path).values()])
        for path in (tiny[1], whole, pieces)
    )
    assert (second - first).norm() <= (0 if device == "cpu" else 0.2) * (first - start).norm()
    assert not pieces.with_suffix(".checkpoint").exists()


def test_a_new_run_starts_a_new_log(tiny, tmp_path):
    for _ in range(2):
        succeed("train", "--out", out := tmp_path / "w.safetensors", *tiny, "--steps", 1)
    assert [line["step"] for line in read_log(out)] == [1, 1]


def test_each_phase_counts_its_own_steps(tiny, tmp_path):
    said = succeed("train", "--out", tmp_path / "w.safetensors", *tiny, "--steps", 3).stderr
    counts = re.findall(r"Step (\d+ of \d+), \d+ s, (\w+)", said)
    assert counts == [("1 of 1", "descriptors"), *((f"{n} of 3", "refiner") for n in (1, 2, 3))]


def test_a_killed_run_logs_each_step_once(tiny, tmp_path):
    out = tmp_path / "w.safetensors"
    command = ["train", "--out", out, *tiny, "--steps", 3, "--resume"]
    assert "starts from its first step" in succeed(*command, "--time-limit", 0).stderr
    with out.with_suffix(".log.jsonl").open("a") as log:  # As if it had gone on, and been killed.
        log.write('{"phase": "refiner", "step": 1, "steps": 3}\n{"phase": "refiner", "st')
    succeed(*command)
    assert [line["step"] for line in read_log(out)] == [1, 1, 2, 3]
    assert "that run is complete" in refusal(*command)


def test_a_step_too_large_is_refused_before_the_first_phase(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "free_bytes", lambda _: 4 * 10**9)
    (earlier := tmp_path / "w.log.jsonl").touch()
    message = refusal("train", "--out", tmp_path / "w.safetensors", "--steps", 1)
    assert "but 4 GB are free" in message.replace("4.0 GB", "4 GB")
    assert "Lower --batch, --crop or --disparities" in message
    assert list(tmp_path.iterdir()) == [earlier]


def test_ctrl_c_stops_at_a_checkpoint(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(run, "_append", lambda *_: signal.raise_signal(signal.SIGINT))
    result = succeed("train", "--out", tmp_path / "w.safetensors", *tiny, "--steps", 9)
    assert "Stopped after 1 of 9 steps (refiner)" in result.stderr
    assert (tmp_path / "w.checkpoint").exists()


def test_fine_tuning_on_preprocessed_data_validates_on_its_held_out_pairs(
    tiny, pairs_folder, tmp_path
):
    prepared, out = tmp_path / "prepared", tmp_path / "w.safetensors"
    succeed("preprocess", "kitti", pairs_folder, "--out", prepared, "--hold-out", 1)
    result = succeed(
        "train", "--out", out, *tiny, "--data", prepared, "--steps", 4, "--validate-every", 3
    )
    assert [line["step"] for line in read_log(out) if "validation" in line] == [3, 4]
    assert "Validation at step 4: over 1 px" in result.stderr
    assert read_provenance(out)[:2] == (
        "nothing; then preprocessed (2 pairs), generated scenes",
        "MIT",
    )


@pytest.mark.parametrize(
    ("rate", "is_worse"), [(1e-6, False), (30, True)], ids=["unchanged", "spoilt"]
)
def test_fine_tuning_ends_with_before_and_after(rate, is_worse, pairs_folder, tmp_path):
    out, validated = tmp_path / "w.safetensors", as_own_pairs(tmp_path / "own")
    command = ["train", "--fine-tune", "--out", out, "--method", "mc-cnn-fast", *SMALL]
    command += ["--data", pairs_folder, "--validate", validated, "--steps", 3, "--rate", rate]
    first = succeed(*command, "--time-limit", 0)
    rest = succeed(*command, "--resume")

    (start,) = re.findall(r"Validation of the starting weights: (.*)", first.stderr)
    (end,) = re.findall(r"Validation at step 3: (.*)", rest.stderr)
    assert rest.stdout.splitlines() == [f"Bad pixels before: {start}", f"Bad pixels after:  {end}"]
    last = read_log(out)[-1]
    assert (last["validation"]["over 1 px"] > last["validation_before"]["over 1 px"]) == is_worse
    assert ("Warning: The tuned weights are worse" in rest.stderr) == is_worse


def test_before_means_the_weights_as_given_and_not_as_grown(tmp_path):
    start, validated = tmp_path / "start.safetensors", as_own_pairs(tmp_path / "own")
    torch.manual_seed(0)
    library.save_model(Learned(descriptor_channels=8, refiner_channels=16, fine_scales=0), start)
    command = ["train", "--weights", start, *SMALL, "--steps", 1, "--validate", validated]
    for name, sizes in (("same", []), ("grown", ["--set", "fine_scales=2"])):
        succeed(*command, *sizes, "--out", tmp_path / f"{name}.safetensors")
    same, grown = (read_log(tmp_path / name)[-1] for name in ("same", "grown"))
    assert same["validation_before"] == grown["validation_before"]


@pytest.mark.parametrize(
    ("misread", "cause"),
    [(lambda d: 40 / d, "--truth-depth"), (np.negative, "--truth-scale -1")],
    ids=["depth", "negative"],
)
def test_misread_truth_is_refused_for_training_and_warned_of_for_validation(
    misread, cause, tiny, tmp_path
):
    folder = as_own_pairs(tmp_path / "own", misread)
    command = ["train", "--out", tmp_path / "w.safetensors", *tiny, "--steps", 1]
    assert cause in refusal(*command, "--data", folder)
    assert not list(tmp_path.glob("w.*"))
    said = succeed(*command, "--data", folder, "--no-checks", "--validate", folder).stderr
    assert re.search(f"Warning: .*own: The truth does not warp.*{cause}", said)


def test_a_warning_about_a_benchmark_to_validate_on_comes_once(tiny, pairs_folder, tmp_path):
    options = ["--validate", pairs_folder, "--truth-scale", 64, "--steps", 1]
    said = succeed("train", "--out", tmp_path / "w.safetensors", *tiny, *options).stderr
    assert said.count("The truth does not warp") == 1
    assert "left out" not in said  # Nobody asked for the other benchmarks.


def test_a_slow_validation_says_what_takes_the_time(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", (0, 0))
    folder = as_own_pairs(tmp_path / "own")
    for path in list(folder.glob("*/0.*")):
        for name in "12":
            shutil.copy(path, path.with_stem(name))
    options = ["--validate", folder, "--steps", 1]
    said = succeed("train", "--out", tmp_path / "w.safetensors", *tiny, *options).stderr
    assert "Validating: " in said


def test_a_crop_that_the_pyramid_does_not_divide_trains(tmp_path):
    out = tmp_path / "w.safetensors"
    sizes = "--crop", 50, 34, "--disparities", 16, "--batch", 1, "--descriptor-steps", 0
    succeed("train", "--fine-tune", "--out", out, *sizes, "--steps", 1)
    before, after = (library.load_model(weights=w).fine_refiner.head.weight for w in (None, out))
    assert 0 < (after - before).abs().max() < 0.1


def as_own_pairs(folder, misread=lambda disparity: disparity):
    """A part of the sample pair at half its size, in left/, right/ and truth/."""
    left, right, truth = (array[160:320:2, 200:520:2] for array in sample())
    save_image(folder / "left/0.png", left)
    save_image(folder / "right/0.png", right)
    library.write_disparity(folder / "truth/0.pfm", misread(truth / 2))
    return folder


def test_the_manuals_example_of_changing_the_model_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (REPOSITORY / "docs/training.md").read_text("utf-8").partition("## Changing the model")
    train, predict = (shlex.split(line)[1:] for line in BLOCK.search(page[2])[2].splitlines())
    for name, view in zip(("l.png", "r.png"), shifted_noise(4), strict=True):
        save_image(tmp_path / name, view)
    succeed(*train, *SMALL, "--steps", 1, "--rate", 0.01)
    succeed(*predict)

    config = library.load_model(weights="wider.safetensors").config
    assert (config["refiner_channels"], config["reaches"][-1]) == (256, 64)
    assert abs(library.read_disparity("d.pfm")[:, 8:] - 4).mean() < 0.1


@pytest.mark.parametrize(
    ("setting", "trained"),
    [
        ("levels=1", {"refiner", "plane_fit"}),
        ("coarse_passes=1", {"refiner", "upsampler", "fine_refiner", "polisher"}),
    ],
)
def test_only_the_parts_that_run_are_trained(setting, trained, tiny, tmp_path):
    out = tmp_path / "w.safetensors"
    succeed("train", "--out", out, *tiny, "--steps", 1, "--descriptor-steps", 0, "--set", setting)
    before, after = read_weights(tiny[1]), read_weights(out)
    assert {name.split(".")[0] for name in before if not before[name].equal(after[name])} == trained


def test_set_changes_the_method_for_training_and_not_for_validation(
    tiny, pairs_folder, tmp_path, monkeypatch
):
    """With no pass at full size, the refiner of that level learns nothing."""
    validated, validate = [], Learned.for_inference
    monkeypatch.setattr(
        Learned,
        "for_inference",
        lambda model, on: validated.append(model.settings) or validate(model, on),
    )
    out, start = tmp_path / "w.safetensors", tiny[1]
    command = "train", "--out", out, *tiny, "--steps", 1, "--validate", pairs_folder
    succeed(*command, "--set", "passes=0", "--descriptor-steps", 0)
    before, after = read_weights(start), read_weights(out)
    changed = {name.split(".")[0] for name in before if not before[name].equal(after[name])}
    assert changed == {"refiner", "plane_fit", "upsampler"}
    assert set(validated) == {Learned.presets["balanced"]}
    assert "no setting 'runs'" in refusal(*command, "--set", "runs=3")


def test_the_shipped_weights_are_fine_tuned_without_their_path(pairs_folder, tmp_path):
    options = ["--method", "mc-cnn-fast", *SMALL, "--data", pairs_folder, "--real", 2, "--steps", 1]
    succeed("train", "--fine-tune", "--out", out := tmp_path / "w.safetensors", *options)
    assert read_provenance(out).licence == "MIT"
    shipped, tuned = (read_weights(path, McCnnFast)["tower.convs.1.weight"] for path in (None, out))
    assert 0 < (tuned - shipped).norm() < 0.1 * shipped.norm()


def test_a_pair_without_truth_does_no_harm_and_changed_data_is_announced(
    tiny, pairs_folder, tmp_path
):
    folder, out = shutil.copytree(pairs_folder, tmp_path / "data"), tmp_path / "w.safetensors"
    for path in list(folder.glob("disp_noc_0/*"))[1:]:
        library.write_disparity(path, np.full((80, 128), np.nan))
    command = ["train", "--out", out, *tiny, "--data", folder, "--real", 2, "--steps", 5]
    succeed(*command, "--time-limit", 0)
    assert "Warning" not in succeed(*command, "--time-limit", 0, "--resume").stderr
    with pytest.raises(library.StereoError, match="is a checkpoint"):
        library.Matcher(weights=out.with_suffix(".checkpoint"))
    for path in folder.glob("*/000003_10.png"):
        path.unlink()
    assert "Warning: The data" in succeed(*command, "--resume").stderr
    assert out.exists()


def test_a_bad_validation_pair_is_named_before_the_first_step(tiny, pairs_folder, tmp_path):
    folder, out = shutil.copytree(pairs_folder, tmp_path / "data"), tmp_path / "w.safetensors"
    library.write_disparity(folder / "disp_noc_0" / "000005_10.png", np.ones((3, 3)))
    assert "000005" in refusal("train", "--out", out, *tiny, "--validate", folder, "--steps", 2)
    assert not list(tmp_path.glob("w.*"))


def test_a_full_gpu_names_the_options_to_lower(tiny, tmp_path, monkeypatch):
    def exhaust(*_, **__):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(loop.TrainStep, "__call__", exhaust)
    assert "Lower --batch" in refusal(
        "train", "--out", tmp_path / "w.safetensors", *tiny, "--steps", 2
    )


def test_two_processes_train_together(pairs_folder, tmp_path):
    options = ["--method", "mc-cnn-fast", *SMALL, "--data", pairs_folder, "--steps", 3]
    alone, together = tmp_path / "alone.safetensors", tmp_path / "together.safetensors"
    succeed("train", "--out", alone, *options, "--device", "cpu")
    run_on_two_processes("--out", together, *options, "--validate", pairs_folder)

    assert [line["step"] for line in read_log(together)] == [1, 2, 3]
    assert "KITTI" in read_log(together)[-1]["validation"]
    # Rank 0 saw the same batches both times, so only the other's gradients can differ.
    first, second = (
        read_weights(path, McCnnFast)["tower.convs.1.weight"] for path in (alone, together)
    )
    assert 1e-4 < (first - second).abs().max() < 0.05


def test_two_processes_pass_through_both_phases(tiny, tmp_path):
    out = tmp_path / "w.safetensors"
    run_on_two_processes("--out", out, *tiny, "--steps", 3, "--descriptor-steps", 2)
    assert [line["phase"] for line in read_log(out)] == ["descriptors"] * 2 + ["refiner"] * 3


def run_on_two_processes(*options):
    run = on_two_processes("train", "--device", "cpu", *options)
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--method", "mc-cnn-ad"], "'mc-cnn-ad' is not one of"),
        (["--real", 1], "Real crops need data"),
        (["--crop", 47, 32], "must be even"),
        (["--descriptor-steps", 0], "descriptors stay random"),
        (["--steps", 0], "steps must be from 1"),
        (["--data", "nowhere"], "nowhere"),
        (["--out", "w.pt"], "must end with .safetensors"),
        (["--weights", "w.safetensors"], "would replace the weights it starts from"),
        (["--validate-every", 5], "needs pairs to score"),
        (["--method", "mc-cnn-fast", "--set", "kernel=1023"], "parameters, and 200,000,000 are"),
        (["--fine-tune", "--method", "resmatch-accurate"], "to fine-tune with --weights"),
        (["--fine-tune", "--method", "mc-cnn-fast", "--network", "gdn"], "fine-tune with --gdn"),
    ],
)
def test_bad_options_stop_it_before_any_file_is_written(options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert message in refusal("train", "--out", "w.safetensors", *options)
    assert not list(tmp_path.iterdir())


def test_the_preset_with_several_runs_trains(tiny, tmp_path):
    out = tmp_path / "w.safetensors"
    succeed("train", "--out", out, *tiny, "--steps", 1, "--preset", "best")
    before, after = (read_weights(path)["fine_refiner.head.weight"] for path in (tiny[1], out))
    assert not before.equal(after)


def test_stages_on_the_same_data_are_named_once(tiny, tmp_path):
    first, second = tmp_path / "first.safetensors", tmp_path / "second.safetensors"
    succeed("train", "--out", first, *tiny, "--steps", 1)
    succeed("train", "--out", second, "--weights", first, *SMALL, "--steps", 1)
    assert read_provenance(second).training_data == "nothing; then generated scenes"
