import pytest
import torch

from stereo import ops
from tests.ops.gradients import check_against_twin, each_float, fractional_disparity
from tests.ops.inputs import CASES, Case, each_case, each_view
from tests.reference import differentiable as twins

each_padding = pytest.mark.parametrize("padding", ["zeros", "border"])
each_layout = pytest.mark.parametrize("is_fine", [False, True], ids=["RAFT-Stereo", "IGEV"])


def check_warp(case, channels, dtype, device, **options):
    image = torch.randn(case.batch, channels, case.height, case.width).to(dtype)
    tensors = image, fractional_disparity(case).to(torch.promote_types(dtype, torch.float32))
    return check_against_twin(ops.warp, twins.warp, tensors, device, dtype, **options)


@each_case
@each_view
@each_padding
def test_warp_matches_its_twin(case, view, padding, device):
    check_warp(case, 3, torch.float32, device, view=view, padding=padding)


@each_float
def test_warp_takes_any_type_and_number_of_channels(dtype, device):
    assert check_warp(Case(2, 2, 270, -5, 40), 9, dtype, device).dtype == dtype


@pytest.mark.parametrize("width", [5000, 13000])
def test_warp_rows_too_wide_for_shared_memory(width, device):
    image = torch.randn(1, 3, 1, width, device=device, requires_grad=True)
    incoming = torch.randn_like(image)
    ops.warp(image, torch.full((1, 1, width), 2.0, device=device)).backward(incoming)
    assert torch.equal(image.grad, torch.nn.functional.pad(incoming, (-2, 2)))


def test_warp_the_disparity_alone_can_take_the_gradient(device):
    image, case = torch.randn(2, 5, 11, 19), CASES["batch"]
    pair = (lambda d: ops.warp(image.to(device), d), lambda d: twins.warp(image.double(), d))
    check_against_twin(*pair, [fractional_disparity(case)], device, torch.float32)


def test_warp_gradients_repeat_exactly_in_deterministic_mode(device):
    image = torch.randn(1, 2, 8, 500, device=device, requires_grad=True)
    crowded = torch.arange(500, device=device) - 3 * torch.rand(1, 8, 500, device=device)
    output = ops.warp(image, crowded)
    torch.use_deterministic_algorithms(True)
    try:
        first, second = (torch.autograd.grad(output, image, image, True)[0] for _ in range(2))
    finally:
        torch.use_deterministic_algorithms(False)
    assert torch.equal(first, second)


@each_padding
def test_warp_a_disparity_that_is_not_finite_points_outside(padding, device):
    image = torch.arange(1.0, 5, device=device).view(1, 1, 1, 4)
    disparity = torch.tensor([[[torch.nan, torch.inf, -torch.inf, 1e30]]], device=device)
    output = ops.warp(image, disparity.requires_grad_(), padding=padding)
    output.sum().backward()
    assert output.flatten().tolist() == ([0] * 4 if padding == "zeros" else [1, 1, 4, 1])
    assert not disparity.grad.any()


def check_convex_upsample(shape, factor, is_fine, dtype, device):
    batch, height, width = shape
    sizes = (9, factor * height, factor * width) if is_fine else (9 * factor**2, height, width)
    disparity = 50 * torch.rand(shape, dtype=torch.promote_types(dtype, torch.float32))
    tensors = disparity, 3 * torch.randn(batch, *sizes).to(dtype)
    return check_against_twin(ops.convex_upsample, twins.convex_upsample, tensors, device, dtype)


@each_layout
@pytest.mark.parametrize(
    ("shape", "factor"), [((1, 1, 1), 4), ((2, 5, 7), 1), ((3, 2, 37), 3), ((1, 3, 2), 16)]
)
def test_convex_upsample_matches_its_twin(shape, factor, is_fine, device):
    check_convex_upsample(shape, factor, is_fine, torch.float32, device)


@each_float
@each_layout
def test_convex_upsample_takes_any_type_and_gives_at_least_float32(is_fine, dtype, device):
    output = check_convex_upsample((2, 5, 9), 4, is_fine, dtype, device)
    assert output.dtype == torch.promote_types(dtype, torch.float32)


def test_convex_upsample_a_mask_worked_out_by_hand(device):
    mask = torch.full((1, 9, 2, 2, 1, 2), -torch.inf, device=device)
    mask[:, 4, 0] = 0  # The upper fine row takes the pixel itself,
    mask[:, 5, 1, 0] = 0  # the lower left fine pixel the right neighbour,
    mask[:, 3:5, 1, 1] = 0  # and the lower right one the mean with the left neighbour.
    output = ops.convex_upsample(torch.tensor([[[1.0, 3]]], device=device), mask.flatten(1, 3))
    assert output.tolist() == [[[2, 2, 6, 6], [6, 1, 0, 4]]]
