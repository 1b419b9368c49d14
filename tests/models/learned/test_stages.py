"""Each faster form gives what its stage's plain function gives, on a real run's own arguments."""

from collections import defaultdict

import pytest
import torch
from torch.utils._pytree import tree_leaves

import stereo
from stereo.models.learned import (
    candidates,
    evidence,
    features,
    maps,
    networks,
    plane_fit,
    semi_global,
)
from stereo.models.learned.config import EVERYWHERE
from stereo.models.learned.model import Learned
from stereo.models.learned.stages import Stage
from stereo.ops._volumes import padded
from tests.models.small import lively
from tests.pairs import sample

STAGES = {
    stage: name
    for module in (candidates, evidence, features, maps, networks, plane_fit, semi_global)
    for name, stage in vars(module).items()
    if isinstance(stage, Stage)
}
# Batch, height, width, start and end of the range, levels.
CASES = {
    "a batch of odd size": (2, 21, 75, -7, 30, 2),
    "three levels": (1, 40, 90, 0, 41, 3),
    "many keys, and partners far apart": (1, 92, 400, 0, 300, 2),
    "the least": (1, 1, 1, 0, 1, 2),
    "a range wider than the image": (1, 6, 150, -140, 300, 2),
}


def run(model, case, device):
    batch, height, width, disp_min, disp_max, levels = case
    left, right = (torch.from_numpy(view).permute(2, 0, 1).to(device) for view in sample()[:2])
    tops = range(150, 150 + 90 * batch, 90)
    crops = (
        torch.stack([v[:, y : y + height, 300 : 300 + width] for y in tops]) for v in (left, right)
    )
    model.configure(None, {"levels": levels, "passes": 2, "coarse_passes": 2})
    with torch.no_grad():
        return model(*crops, disp_min=disp_min, disp_max=disp_max)


@pytest.fixture
def compared(monkeypatch):
    """By stage, what its form and its plain function gave in each call that the form served."""
    results = defaultdict(list)

    def both(stage, *arguments):
        form = stage.forms.get(arguments[0].device.type)
        found, expected = form and form(*arguments), stage.plain(*arguments)
        if found is not None:
            results[STAGES[stage]].append((found, expected))
        return expected

    monkeypatch.setattr(Stage, "__call__", both)
    return results


def assert_agree(name, found, expected, tolerance, outliers=0.0):
    for index, (a, b) in enumerate(zip(tree_leaves(found), tree_leaves(expected), strict=True)):
        assert (a.shape, a.dtype) == (b.shape, b.dtype), (name, index)
        is_off = ~torch.isclose(a.float(), b.float(), tolerance, tolerance)
        assert is_off.float().mean() <= outliers, (name, index, (a.float() - b.float()).abs().max())


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_every_form_agrees_with_its_plain_function(case, device, compared):
    model = stereo.load_model().for_inference(torch.device(device))
    run(model, case, device)
    with_forms = {name for stage, name in STAGES.items() if device in stage.forms}
    assert compared.keys() == with_forms
    # Networks run in float16 on a GPU, where rounding can tip the choice between two candidates.
    inexact = {"describe_candidates": (2e-4, 0), "refine": (0.01, 0.002)}
    if device == "cuda":
        inexact = {"describe_candidates": (0.02, 0), "refine": (0.03, 0.01)}
        inexact |= {"descriptor_inputs": (2e-3, 0), "upsampler_inputs": (2e-3, 0)}
        inexact |= {"linear": (2e-3, 0)}
        inexact |= {"select_candidates": (1e-3, 1e-3), "blend_neighbours": (1e-3, 1e-3)}
    for name, calls in compared.items():
        for found, expected in calls:
            assert_agree(name, found, expected, *inexact.get(name, (2e-4, 0)))


def test_a_finer_level_with_a_volume_is_served_too(device, compared):
    model = lively(Learned(fine_scales=0)).for_inference(torch.device(device))
    run(model, CASES["a batch of odd size"], device)
    assert len(compared["describe_candidates"]) == 4
    for name in ("describe_candidates", "sgm_proposals"):
        for found, expected in compared[name]:
            assert_agree(name, found, expected, 0.02 if device == "cuda" else 2e-4)


def test_products_of_descriptors_are_what_a_volume_would_hold():
    descriptors = stereo.ops.normalize(torch.randn(4, 8, 5, 20))
    volume = stereo.ops.correlation_volume(*descriptors.chunk(2), disp_max=6)
    disparities = 5 * torch.rand(2, 5, 20, 7)
    partners = torch.arange(20)[:, None] - disparities
    costs = candidates._costs_of_descriptors(descriptors.permute(0, 2, 3, 1), partners)
    expected = (1 + candidates._sample(volume, disparities)).clamp(max=candidates.MOST_COST)
    torch.testing.assert_close(costs[:, :, 6:], expected[:, :, 6:])


@pytest.mark.parametrize("count", [1, 3, 13, 200, 600])
def test_winners_with_ties_and_any_length_of_range(count, device):
    totals = padded((torch.randint(40, (2, 3, 45, count)) / 8).to(device))
    arguments = (
        totals.half() if device == "cuda" else totals,
        range(-count // 3, count + -count // 3),
    )
    stage = semi_global.winner_takes_all
    assert_agree("winners", stage(*arguments), stage.plain(*arguments), 1e-4)


def test_the_winner_of_a_small_case():
    totals = torch.tensor([4.0, 1, 2, 9, 9, 3, 9, 9]).expand(1, 1, 1, 8)
    winners = semi_global.winner_takes_all.plain(totals, range(10, 18))
    assert [plane.item() for plane in winners[:4]] == [11.25, 15, 2, 1]


@pytest.mark.parametrize(("radius", "move"), [(EVERYWHERE, 4.2), (3, 1 / 3)])
def test_a_radius_keeps_the_blend_on_one_surface(radius, move):
    head = torch.cat([torch.tensor([0.4, 0.2, 0.39, 0.01]).log(), torch.zeros(17)])
    offsets, inputs = torch.tensor([0.0, 1, 10, 10]), torch.zeros(4 * candidates.FEATURES)
    chosen = candidates.select_candidates(head, inputs, offsets, radius, None)
    assert chosen[0].item() == pytest.approx(move)


@pytest.mark.gpu
@pytest.mark.parametrize("slots", [16, 32])
@pytest.mark.parametrize("radius", [EVERYWHERE, 3.0])
def test_the_selection_kernel_has_the_plain_gradient(radius, slots):
    shapes = (37, slots + 16), (37, 8 * slots), (37, slots - 1), (37,), (4, 37)
    head, inputs, offsets, targets, of_output = (torch.randn(shape).cuda() for shape in shapes)
    head.requires_grad_()
    stage, outcomes = candidates.select_candidates, []
    for form in (stage.forms["cuda"], stage.plain):
        output = form(head, inputs, 3 * offsets, radius, targets)
        outcomes.append((output, torch.autograd.grad(output, head, of_output)))
    torch.testing.assert_close(*outcomes, atol=1e-4, rtol=1e-4)
