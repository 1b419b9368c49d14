import numpy as np
import pytest
import torch

from stereo.datasets import find_datasets
from stereo.io.opencv import cv2
from stereo.training.quick.batches import CropBatches
from stereo.training.quick.camera import add_borders, add_glare, compressed, draw_borders
from stereo.training.quick.crops import RealCrops
from stereo.training.recipes import make_plan
from stereo.training.scenes.render import render


def best_offset(left, right, truth, visible):
    """What must be added to the truth for the right view to match the left one best."""

    def mismatch(offset):
        y, x = np.indices(left.shape, np.float32)
        partner = x - np.nan_to_num(truth) - np.float32(offset)
        difference = cv2.remap(right, partner, y, cv2.INTER_CUBIC) - left
        return np.abs(difference - cv2.blur(difference, (5, 5)))[visible > 0].mean()

    return min([-1, -0.25, 0, 0.25, 1], key=mismatch)


def test_the_truth_of_a_real_crop_follows_its_warp(pairs_folder):
    crops = RealCrops([find_datasets(pairs_folder)[0].pairs], (64, 96), range(-4, 28))
    random = np.random.default_rng(0)
    for _ in range(10):
        assert best_offset(*crops.draw(random, tilt=np.zeros(3))[[1, 4, 6, 7]]) == 0


def test_a_generated_batch_keeps_the_rendered_outlines_and_mixes_grey_with_colour():
    plan = make_plan(
        "learned", steps=1, batch=24, crop=(48, 32), disparity_count=16, has_data=False
    )
    batches = CropBatches(plan, [], torch.device("cpu"), channels=3)
    loaded = batches.load(batches.draw(0, 0))
    batch = batches.make(loaded)
    _, truth, _ = render(loaded["scenes"], loaded["tilts"], batches._textures, plan.crop)
    assert torch.equal(batch.truth[batch.truth.isfinite()], truth[batch.truth.isfinite()])
    is_grey = (batch.left[:, 0] == batch.left[:, 2]).flatten(1).all(1)
    assert 0.1 < is_grey.float().mean() < 0.6


def test_glare_spares_most_pairs_and_differs_between_the_views():
    light = add_glare(torch.ones(200, 2, 3, 12, 16))
    is_changed = (light - 1).abs().flatten(1).amax(1) > 0.01
    assert 0.04 < is_changed.float().mean() < 0.2
    assert (light[is_changed, 0] != light[is_changed, 1]).flatten(1).any(1).all()


def test_compression_flattens_faint_blocks_and_a_step_of_zero_does_nothing():
    images = 100 + torch.rand(2, 1, 13, 20)
    images[..., 8:] += 50
    plain, flat = compressed(images, torch.tensor([0.0, 8]).view(2, 1, 1, 1))
    torch.testing.assert_close(plain, images[0], atol=0.01, rtol=0)
    assert flat[..., :8, :8].std() < 1e-3
    assert (flat - images[1]).abs().max() < 1.5


@pytest.mark.parametrize("is_black", [0, 1])
def test_a_border_is_black_or_repeats_the_last_pixel_of_the_scene(is_black):
    images, borders = 1 + torch.rand(1, 2, 12, 16), torch.zeros(1, 2, 3, 4)
    borders[0, 0, 0] = torch.tensor([3, 0, 0, 2])
    borders[:, :, 2] = is_black
    bordered, shows_scene = add_borders(images[:, :, None], borders)
    left, right = bordered[0, :, 0]
    scene = images[0, 0, :-2, 3:].numpy()
    expected = np.pad(scene, ((0, 2), (3, 0)), "constant" if is_black else "edge")
    assert np.array_equal(left, expected)
    assert torch.equal(right, images[0, 1])
    assert torch.equal(shows_scene[0], torch.stack([left, right]) == images[0])


def test_most_pairs_have_no_border():
    borders = torch.from_numpy(draw_borders(np.random.default_rng(0), 400))
    _, shows_scene = add_borders(torch.ones(400, 2, 1, 16, 16), borders)
    assert 0.8 < shows_scene.flatten(1).all(1).float().mean() < 0.95
