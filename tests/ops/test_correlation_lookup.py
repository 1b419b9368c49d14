import sys
from functools import partial

import pytest
import torch
from torch.utils.checkpoint import checkpoint

from stereo import ops
from tests.ops.gradients import check_against_twin, each_float, fractional_disparity
from tests.ops.inputs import CASES, Case, Recorder, each_case
from tests.reference import differentiable as twins


def lookup(left, right, disparity, **options):
    return ops.correlation_lookup(left, right, **options)(disparity)


def check(case, dtype, device, **options):
    features = torch.randn(2, case.batch, 5, case.height, case.width).to(dtype)
    tensors = *features, fractional_disparity(case).to(torch.promote_types(dtype, torch.float32))
    return check_against_twin(lookup, twins.correlation_lookup, tensors, device, dtype, **options)


@pytest.fixture
def no_volume_is_small(monkeypatch):
    monkeypatch.setattr(sys.modules["stereo.ops.correlation_lookup"], "_SMALL_VOLUME", 0)


@each_case
def test_matches_its_twin(case, device):
    check(case, torch.float32, device, levels=min(4, case.width.bit_length()))


@each_float
def test_takes_any_type(dtype, device):
    assert check(CASES["batch"], dtype, device).dtype == dtype


@pytest.mark.parametrize(("radius", "levels"), [(0, 1), (1, 8), (15, 2)])
def test_takes_any_radius_and_depth(radius, levels, device):
    check(Case(1, 1, 131, -9, 60), torch.float32, device, radius=radius, levels=levels, scale=1)


def test_bands_give_the_same(no_volume_is_small, device):
    check(CASES["batch"], torch.float32, device)


def test_no_volume_of_a_wide_pair_outlives_its_band(no_volume_is_small, device):
    left, right = torch.randn(2, 1, 4, 32, 64, device=device, requires_grad=True)
    disparity = torch.rand(1, 32, 64, device=device, requires_grad=True)
    saved = []
    hooks = torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t.numel()), id)
    with hooks, Recorder() as recorder:
        lookup(left, right, disparity, radius=1, levels=2)
    volumes = [args[0].shape for op, args in recorder.calls if "lookup" in op.name()]
    assert volumes == [(1, 4, 64, 64)] * 8
    assert max(saved) < 4 * 64 * 64


def test_the_gradients_of_several_lookups_add_up(device):
    first, second = (fractional_disparity(CASES["batch"]) for _ in range(2))

    def twice(left, right):
        sample = ops.correlation_lookup(left, right)
        return sample(first.to(device)) * sample(second.to(device))

    def twin(*pair):
        return twins.correlation_lookup(*pair, first) * twins.correlation_lookup(*pair, second)

    check_against_twin(twice, twin, torch.randn(2, 2, 5, 11, 19), device, torch.float32)


@pytest.mark.parametrize("used", [[0], [1], [2], [0, 2], [0, 1, 2]])
def test_any_of_the_lookups_can_be_differentiated_again_and_in_batches(used, device):
    left, right = torch.randn(2, 1, 3, 2, 150, device=device)
    disparities = (torch.rand(3, 1, 2, 150, device=device) - 0.3) * 200
    sample = ops.correlation_lookup(left.requires_grad_(), right)
    outputs = [output for i, output in enumerate(map(sample, disparities)) if i in used]
    incoming = [torch.randn_like(output) for output in outputs]
    alone = [twins.correlation_lookup(left.cpu(), right.cpu(), disparities[i].cpu()) for i in used]
    (expected,) = torch.autograd.grad(alone, left, [gradient.cpu() for gradient in incoming])

    for _ in range(2):
        (found,) = torch.autograd.grad(outputs, left, incoming, retain_graph=True)
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
    batches = [torch.stack([gradient, -gradient]) for gradient in incoming]
    (found,) = torch.autograd.grad(outputs, left, batches, is_grads_batched=True)
    torch.testing.assert_close(found, torch.stack([expected, -expected]), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "wrap",
    [
        partial(torch.compile, backend="aot_eager", fullgraph=True),
        lambda f: partial(checkpoint, f, use_reentrant=False),
    ],
)
def test_lookups_in_a_compiled_or_checkpointed_update(wrap, device):
    left, right = torch.randn(2, 1, 3, 2, 20, device=device)

    def gradient(wrap):
        sample = ops.correlation_lookup(left.requires_grad_(), right)
        update = wrap(lambda disparity: sample(disparity).sin())
        loss = sum(update(torch.full((1, 2, 20), d, device=device)).sum() for d in (1.5, 4.2, 7.0))
        return torch.autograd.grad(loss, left)

    torch.testing.assert_close(gradient(wrap), gradient(lambda update: update))


def test_a_disparity_that_is_not_finite_points_outside(device):
    features = torch.ones(1, 2, 1, 4, device=device, requires_grad=True)
    disparity = torch.tensor([[[torch.nan, torch.inf, -torch.inf, 1e30]]], device=device)
    samples = lookup(features, features, disparity.requires_grad_(), levels=2)
    samples.sum().backward()
    assert not any(tensor.any() for tensor in (samples, features.grad, disparity.grad))
