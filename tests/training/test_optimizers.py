import torch

from stereo.training.optimizers import Muon
from stereo.training.quick.recipe import rate_factor


def test_a_step_follows_the_gradient_with_all_its_singular_values_near_one(device):
    shapes = [(8, 4, 3, 3), (24, 6, 1, 1)]
    weights = [torch.zeros(s, device=device).to(memory_format=torch.channels_last) for s in shapes]
    for weight, scale in zip(weights, (1e-4, 100), strict=True):
        weight.grad = torch.randn_like(weight) * scale
    Muon(weights, torch.tensor(0.5, device=device), weight_decay=0).step()
    for weight in weights:
        left, _, right = torch.linalg.svd(weight.grad.flatten(1).cpu(), full_matrices=False)
        step = left.T @ weight.flatten(1).cpu() @ right.T / -0.5
        torch.testing.assert_close(step, torch.eye(len(step)), atol=0.35, rtol=0)


def test_the_rate_rises_stays_and_falls_to_nothing():
    rates = torch.tensor([rate_factor(step, 1000) for step in range(1000)])
    assert max(rates[0], rates[-1]) < 0.05
    assert (rates[:50].diff() > 0).all()
    assert (rates[50:300] == 1).all()
    assert (rates[301:].diff() < 0).all()
