import json
import math
import shutil
import weakref

import numpy as np
import pytest
import torch
from safetensors.torch import load_file as read_tensors

from stereo import StereoError
from stereo.datasets import open_dataset
from stereo.io.opencv import cv2
from stereo.models.mc_cnn.gdn import GlobalDisparityNetwork, reflective_loss
from stereo.training.published import recipe
from stereo.training.published.batches import (
    Augmentation,
    Bank,
    PatchBatches,
    Uniform,
    WindowBatches,
    draw_augmentations,
    standardized,
)
from stereo.training.published.plan import PublishedSettings
from stereo.training.published.recipe import patch_loss
from stereo.training.recipes import make_plan, schedule_of
from tests.commands import refusal, succeed
from tests.models.small import PATCH_METHODS, small_network, small_sizes
from tests.reference import networks as reference

CPU = torch.device("cpu")
PLAIN = {"stretch": 1, "rotation": 0, "shear": 0, "brightness": 0, "right_brightness": 0}
PLAIN |= {"contrast": 1, "match_within": 0, "mismatch_to": 4}


def published(method="mc-cnn-fast", **options):
    return make_plan(method, recipe="published", **options)


@pytest.fixture
def pairs(pairs_folder):
    return open_dataset(pairs_folder).pairs


def test_a_patch_is_opencvs_bicubic_warp(device):
    images = torch.randn(1, 9, 9), torch.randn(1, 14, 20)
    scale_x, scale_y, angle, shear, shift, centre = -0.8, 0.9, 0.4, 0.2, (0.3, -0.6), (17.25, 3)
    values = torch.tensor([scale_x, scale_y, angle, shear, *shift, 0, 1, *centre[::-1]])
    *changes, y, x = values[:, None].to(device)
    sources = Augmentation(*changes).sources(y, x, radius=5)
    patch = Bank(images, torch.device(device)).sample(torch.ones_like(y).long(), *sources)

    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    matrix = np.array([[1, shear], [0, 1]]) @ rotation @ np.diag([scale_x, scale_y])
    forward = np.column_stack([matrix, matrix @ np.subtract(shift, centre) + 5])
    expected = cv2.warpAffine(images[1][0].numpy(), forward, (11, 11), flags=cv2.INTER_CUBIC)
    assert (expected == 0).any()
    # OpenCV rounds positions to 1/32 px.
    np.testing.assert_allclose(patch[0, ..., 0].cpu(), expected, atol=0.08)


def test_middleburys_augmentations_fill_the_published_ranges():
    settings = published(preset="middlebury", settings={"shift": 2, "mirror": True}).settings
    left, right = draw_augmentations(settings, Uniform(torch.empty(50_000)))
    for values, low, high in (
        (left.scale_y, 0.8, 1),
        (left.scale_x.abs() / left.scale_y, 0.8, 1),
        (left.scale_x.sign(), -1, 1),
        (right.scale_x / left.scale_x, 0.9, 1),
        (left.angle.rad2deg(), -28, 28),
        ((right.angle - left.angle).rad2deg(), -3, 3),
        (left.shear, -0.1, 0.1),
        (right.shear - left.shear, -0.3, 0.3),
        (left.shift_x, -2, 2),
        (right.shift_x - left.shift_x, 0, 0),
        (right.shift_y - left.shift_y, -1, 1),
        (left.brightness, -1.3, 1.3),
        (right.brightness - left.brightness, -0.7, 0.7),
        (left.contrast, 1 / 1.1, 1.1),
        (right.contrast / left.contrast, 1 / 1.1, 1.1),
    ):
        assert [values.min(), values.max()] == pytest.approx([low, high], rel=1e-3)


def test_the_patches_are_the_pixel_its_match_and_a_mismatch_to_either_side(pairs):
    batches = PatchBatches(published(settings=PLAIN), small_network("mc-cnn-fast"), pairs[:1], CPU)
    drawn = batches.draw(0, 0)
    patches = batches.make(batches.load(drawn)).unflatten(0, (3, -1))[:, :, 0]
    left, right = (
        torch.nn.functional.pad(view[0, 0], (20,) * 4)
        for view in standardized(*pairs[0].read_views(), 1)
    )
    sides = set()
    for index, (y, x) in enumerate(drawn["pixels"][2:4].T.astype(int) + 18):
        torch.testing.assert_close(patches[0, index], left[y : y + 5, x : x + 5])
        torch.testing.assert_close(patches[1, index], right[y : y + 5, x - 3 : x + 2])
        beside = {s: right[y : y + 5, x - 3 + s : x + 2 + s] for s in (-4, 4)}
        sides.add(
            next(s for s in beside if torch.allclose(patches[2, index], beside[s], atol=1e-5))
        )
    assert sides == {-4, 4}


def test_the_processes_visit_each_pixel_once_an_epoch_in_a_new_order(pairs, monkeypatch):
    monkeypatch.setattr("stereo.distributed.world_size", lambda: 2)
    batches = PatchBatches(published(batch=2048), small_network("mc-cnn-fast"), pairs, CPU)
    assert batches.steps_per_epoch == 3 * 80 * 128 // 2048
    first, second = (
        np.hstack([batches.draw(e + step, rank)["pixels"] for step, rank in np.ndindex(15, 2)])
        for e in (0, 15)
    )
    assert np.unique(first, axis=1).shape[1] == 3 * 80 * 128
    assert np.array_equal(np.unique(first, axis=1), np.unique(second, axis=1))
    assert not np.array_equal(first, second)


def test_a_right_view_may_have_another_exposure_or_the_lighting_before(pairs):
    batches = PatchBatches(published(preset="middlebury"), small_network("mc-cnn-fast"), pairs, CPU)
    batches._exposures = np.array([[1, 0], [3, 3]])
    left, right = batches._draw_views(np.ones(50_000, int), np.random.default_rng(0))
    assert (set(left), set(right)) == (set(range(2, 14, 2)), set(range(3, 15, 2)))
    (lighting, exposure), (of_right, other) = (divmod(v // 2 - 1, 3) for v in (left, right))
    assert np.mean(exposure != other) == pytest.approx(0.2 * 2 / 3, abs=0.01)
    assert np.mean(lighting - of_right) == pytest.approx(0.2 / 2, abs=0.01)


@pytest.mark.parametrize(
    ("method", "power"), [("mc-cnn-fast", 1), ("resmatch-fast", 2), ("resmatch-accurate", 1),
                          ("resmatch-hybrid", 1)],
)  # fmt: skip
def test_the_losses_on_patches(method, power):
    network, patches = small_network(method), torch.randn(12, 1, 5, 5)
    weights = reference.doubles(network)
    left, near, far = network.tower.of_patches(patches).detach().double().chunk(3)

    def costs(weights, others):
        return torch.stack([reference.cost(weights, *v) for v in zip(left, others, strict=True)])

    hinge = ((0.2 + costs({}, near) - costs({}, far)).relu() ** power / power).mean()
    expected = hinge
    if network.head:
        entropy = -((1 - costs(weights, near)).log() + costs(weights, far).log()).mean() / 2
        expected = 0.8 * entropy + 0.2 * hinge if method.endswith("hybrid") else entropy
    loss = patch_loss(network, PublishedSettings(hinge_power=power), patches)["loss"]
    assert loss.item() == pytest.approx(expected.item(), rel=1e-4)


def test_the_reflective_loss_by_hand():
    chances = torch.tensor([0.1, 0.2, 0.3, 0.4])
    truth, counted = torch.tensor([0.5, 2.0, torch.nan]), torch.tensor([True, True, False])
    metrics = reflective_loss(chances.log().expand(3, 4), torch.full((3,), 1.0), truth, counted)
    weights = torch.tensor([[10.0, 10, 4, 1], [1, 4, 10, 10]]) / 30
    sure = 1 / (1 + math.exp(-1))
    reflective = -(math.log(1 - sure) + math.log(sure)) / 2
    expected = 0.85 * -(weights @ chances.log()).mean() + 0.15 * reflective
    assert (metrics["loss"].item(), metrics["bad"].item()) == pytest.approx((expected.item(), 50))


def test_windows_are_centred_on_their_pixels_and_few_volumes_are_held(pairs, monkeypatch):
    class Coordinates:
        inputs, calls = 1, 0

        def evidence(self, left, right):
            self.calls += 1
            return (
                torch.stack(torch.meshgrid(*map(torch.arange, (80, 128)), indexing="ij"))[None] + 1
            )

    def bank(volumes, device):
        assert len(volumes) == 1
        assert not banks, "The last group's memory must be free for this one."
        banks.add(made := Bank(volumes, device))
        return made

    banks = weakref.WeakSet()
    monkeypatch.setattr("stereo.training.published.batches.Bank", bank)
    monkeypatch.setattr("stereo.training.published.batches._PAIRS_AT_ONCE", 1)
    plan, model = published(network="gdn", batch=2048), Coordinates()
    batches = WindowBatches(plan, model, pairs, CPU)
    for step in range(batches.steps_per_epoch):
        drawn = batches.draw(step, 0)
        (cut, truth), pixels = batches.make(batches.load(drawn)), drawn["pixels"]
        assert np.array_equal(cut[:, :, 4, 4].T - 1, [pixels["y"], pixels["x"]])
        assert np.array_equal(cut[:, 0, 4, 0] == 0, pixels["x"] < 4)
        assert np.array_equal(truth, pixels["disparity"])
    assert model.calls == 3


@pytest.mark.parametrize(
    ("method", "network", "epochs", "rate", "nesterov"),
    [
        ("mc-cnn-fast", "matching", 14, 0.002, False),
        ("mc-cnn-accurate", "matching", 14, 0.003, False),
        ("resmatch-fast", "matching", 15, 0.002, True),
        ("resmatch-hybrid", "matching", 15, 0.003, True),
        ("mc-cnn-accurate", "gdn", 15, 0.002, True),
    ],
)
def test_the_rate_drops_to_a_tenth_from_epoch_12(method, network, epochs, rate, nesterov, pairs):
    plan, model = published(method, network=network), small_network(method)
    trained = model.with_gdn(GlobalDisparityNetwork(2)) if network == "gdn" else model
    (phase,) = schedule_of(plan, trained, [pairs], CPU).phases
    epoch = 3 * 80 * 128 // (128 if network == "gdn" else 64)
    assert phase.steps == epochs * epoch
    assert [phase.rate(11 * epoch - 1), phase.rate(11 * epoch)] == pytest.approx([rate, rate / 10])
    assert (plan.settings.nesterov, plan.settings.weight_decay) == (nesterov, 1e-4 * nesterov)


def small(method):
    sizes = [
        word for size in small_sizes(method).items() for word in ("--set", "{}={}".format(*size))
    ]
    return ["train", "--recipe", "published", "--method", method, *sizes]


@pytest.mark.parametrize("gdn", [False, True])
def test_a_run_in_pieces_gives_the_weights_of_one_in_a_piece(
    gdn, pairs_folder, tmp_path, device, monkeypatch
):
    monkeypatch.setitem(recipe.STEPS_PER_REPORT, "cuda", 10)
    command = small("resmatch-hybrid")
    if gdn:
        command = [*small("mc-cnn-fast")[:5], "--network", "gdn", "--disparities", 12]
    command += ["--data", pairs_folder, "--steps", 20, "--batch", 16, "--device", device, "--out"]
    succeed(*command, whole := tmp_path / "whole.safetensors")
    pieces = tmp_path / "pieces.safetensors"
    assert "Stopped after 10 of 20" in succeed(*command, pieces, "--time-limit", 0).stderr
    assert "momentum = 0.9" in refusal(*command, pieces, "--resume", "--set", "momentum=0.8")
    succeed(*command, pieces, "--resume")
    first, second = map(read_tensors, (whole, pieces))
    torch.testing.assert_close(first, second, atol=0 if device == "cpu" else 2e-3, rtol=0)
    assert json.loads(whole.with_suffix(".log.jsonl").read_text().splitlines()[-1])["step"] == 20


def test_a_stopped_run_that_has_lost_most_of_its_data_still_finishes(pairs_folder, tmp_path):
    folder, out = shutil.copytree(pairs_folder, tmp_path / "data"), tmp_path / "w.safetensors"
    command = *small("mc-cnn-fast"), "--data", folder, "--epochs", 1, "--batch", 4096, "--out", out
    assert "after 10 of 15" in succeed(*command, "--time-limit", 0, "--device", "cpu").stderr
    for path in [*folder.glob("*/000003_10.png"), *folder.glob("*/000005_10.png")]:
        path.unlink()
    succeed(*command, "--resume", "--device", "cpu")
    assert out.exists()


def test_settings_without_an_effect_are_refused():
    for method, network, name in (
        ("mc-cnn-fast", "gdn", "rotation"),
        ("mc-cnn-accurate", "matching", "margin"),
    ):
        with pytest.raises(StereoError, match=f"no setting '{name}'"):
            published(method, network=network, settings={name: 1})


def test_colour_networks_train_and_match(pairs_folder, tmp_path):
    out = tmp_path / "w.safetensors"
    command = *small(PATCH_METHODS[0]), "--set", "inputs=3", "--data", pairs_folder, "--steps", 2
    assert "Validation" in succeed(*command, "--validate", pairs_folder, "--out", out).stderr
    assert read_tensors(out)["tower.convs.0.weight"].shape[1] == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--crop", 32, 32], "no use for --crop"),
        (["--epochs", 2, "--steps", 2], "Leave out one"),
        (["--batch", 7], "must be even"),
        (["--batch", 65536], "truth for only 30720"),
        (["--set", "lr=1"], "no setting 'lr'. It has: channels"),
        (["--set", "stretch=1.5"], "stretch must be from"),
        (["--disparities", 8], "Leave out --disparities"),
        (["--gdn", "g.safetensors"], "Add --network gdn"),
        (["--weights", "any.safetensors"], "fix channels, layers"),
    ],
)
def test_bad_options_are_named(options, message, pairs_folder, tmp_path):
    out = tmp_path / "w.safetensors"
    assert message in refusal(*small("mc-cnn-fast"), "--data", pairs_folder, "--out", out, *options)
    assert not list(tmp_path.iterdir())
