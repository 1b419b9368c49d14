import re

import cv2
import numpy as np
import pytest
import torch

from stereo.runtime.cuda.sources import read_headers
from stereo.training.scenes import layout
from stereo.training.scenes.render import render
from stereo.training.scenes.sampling import draw_scenes, draw_tilts
from stereo.training.scenes.textures import PLANES, make_textures

SIZE, RANGE, TEXTURES = (48, 72), range(-4, 20), 16


@pytest.fixture(scope="module")
def textures():
    return make_textures(TEXTURES, [], seed=0)


def draw(count, seed=0, size=SIZE, disparities=RANGE):
    return draw_scenes(np.random.default_rng(seed), count, size, disparities, PLANES * TEXTURES)


def records(drawn):
    return drawn.view(layout.SCENE)[:, 0]


def rendered(drawn, textures, device="cpu", size=SIZE, tilts=None):
    tilts = np.zeros((len(drawn), 3), np.float32) if tilts is None else tilts
    tensors = (torch.from_numpy(array).to(device) for array in (drawn, tilts, textures))
    return [tensor.cpu().numpy() for tensor in render(*tensors, size)]


def mismatch(light, truth, visible, across=0.0, down=0.0):
    """How much the detail of the left views differs from the right ones', warped by the truth."""
    errors, (y, x) = [], np.indices(truth.shape[1:], np.float32)
    for (left, right), disparity, mask in zip(np.log(light.mean(2)), truth, visible, strict=True):
        difference = cv2.remap(right, x - disparity - across, y + down, cv2.INTER_CUBIC) - left
        errors.append(np.abs(difference - cv2.blur(difference, (5, 5)))[mask])
    return np.concatenate(errors).mean()


def board_before_a_wall():
    """Both blank. The wall is at 4 px, and the board at 10 px, in columns 31 to 50."""
    drawn = np.zeros((1, layout.SCENE_BYTES), np.uint8)
    scene = records(drawn)[0]
    scene["camera"], scene["focal"], scene["principal_x"] = np.eye(3), 100, 40.5
    scene["low"], scene["high"], scene["count"] = -100, (100, 100, 25), 1
    scene["ambient"], scene["ambient_reach"], scene["lamp_reach"] = 1, 0.01, 1
    group, half = scene["groups"][0], np.array([1, 50, 0.001])
    scene["walls"]["albedo"] = group["materials"]["albedo"] = 1
    board = group["parts"][0]
    board["half"], board["axes"], board["tint"], group["count"] = half, np.diag(1 / half), 1, 1
    for sphere in (group, board):
        sphere["centre"], sphere["radius"] = (0, 0, 10), 51
    return drawn


@pytest.mark.parametrize("name", ["Material", "Part", "Group", "Scene"])
def test_a_record_lists_the_kernels_fields_in_order(name):
    header = read_headers('#include "training/scene.cuh"')["training/scene.cuh"]
    base, body = re.search(rf"struct .*\b{name}( : Sphere)? \{{([^}}]*)", header).groups()
    fields = ["centre", "radius"] * bool(base) + re.findall(r"(\w+)(?:\[\w+\])?[,;]", body)
    assert tuple(fields) == getattr(layout, name.upper()).names


def test_the_truth_warps_one_view_onto_the_other(textures, device):
    light, truth, visible = rendered(draw(12), textures, device)
    assert np.isfinite(light).all()
    assert 0.6 < visible.mean() < 0.95
    offsets = [-1, -0.2, 0, 0.2, 1]
    assert min(offsets, key=lambda offset: mismatch(light, truth, visible, across=offset)) == 0
    assert mismatch(light, truth, ~visible) > 2 * mismatch(light, truth, visible)


def test_a_tilt_moves_the_right_view(textures, device):
    views = rendered(draw(4), textures, device, tilts=np.float32([[1, 0, 0]] * 4))
    assert min([-2, -1, 0, 1], key=lambda down: mismatch(*views, down=down)) == -1


def test_what_is_hidden_or_out_of_frame_is_not_visible(textures, device):
    _, truth, visible = rendered(board_before_a_wall(), textures, device)
    x = np.broadcast_to(np.arange(SIZE[1]), truth.shape)
    np.testing.assert_allclose(truth, np.where((x > 30) & (x <= 50), 10, 4), atol=0.01)
    is_hidden = (x < 4) | ((x > 24) & (x <= 30))
    np.testing.assert_array_equal(visible[x != 4], ~is_hidden[x != 4])  # That one is on the edge.


def test_dots_lie_on_surfaces_and_are_shadowed(textures, device):
    drawn = board_before_a_wall()
    scene = records(drawn)[0]
    scene["projector"], scene["projector_axes"] = (1, 0, 0), np.diag([25, 25, 1])
    scene["dot_gain"], scene["dot_reach"], scene["dot_radius"] = 3, 25, 0.5
    scene["dot_share"], scene["dot_jitter"] = 0.7, 1
    left, right = rendered(drawn, textures, device)[0][0, :, 1]
    for columns, disparity in ((np.arange(4, 24), 4), (np.arange(32, 50), 10)):
        assert left[:, columns].std() > 0.3
        np.testing.assert_allclose(left[:, columns], right[:, columns - disparity], atol=0.02)
    assert np.ptp(left[:, 25:31]) < 1e-3


def test_a_hue_colours_its_material_and_stripes_repeat(textures, device):
    drawn = board_before_a_wall()
    scene = records(drawn)[0]
    scene["groups"][0]["materials"]["hue"] = np.log([2, 0.5])
    scene["walls"]["scale"], scene["walls"]["period"], scene["walls"]["contrast"] = 4, 8, 0.5
    red, green, blue = rendered(drawn, textures, device)[0][0, 0]
    np.testing.assert_allclose([red[:, 40], 4 * blue[:, 40]], [2 * green[:, 40]] * 2, rtol=1e-4)
    np.testing.assert_allclose(red[:, :16], blue[:, 8:24], rtol=0.01)
    assert red[:, :16].max() > 2 * red[:, :16].min()


def test_the_sky_has_the_disparity_of_infinity(textures, device):
    drawn = draw(60)
    drawn = drawn[records(drawn)["is_outdoor"] > 0]
    _, truth, _ = rendered(drawn, textures, device)
    beyond = truth - records(drawn)["shift"][:, None, None]
    assert beyond.min() > -1e-5
    assert (beyond[:, 0] < 1e-5).mean() > 0.3


@pytest.mark.parametrize(("size", "disparities"), [((16, 32), range(8)), ((24, 40), range(-9, 7))])
def test_nearly_all_truth_lies_in_the_range(textures, size, disparities):
    _, truth, _ = rendered(draw(40, 0, size, disparities), textures, size=size)
    assert ((truth >= disparities[0]) & (truth <= disparities[-1])).mean() > 0.99
    assert np.ptp(truth) > 0.7 * len(disparities)


def test_a_seed_repeats():
    first, again, other = draw(4), draw(4), draw(4, seed=1)
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.gpu
def test_both_devices_render_the_same_scenes(textures):
    size = (45, 70)  # Not whole blocks.
    drawn, tilts = draw(32, size=size), draw_tilts(np.random.default_rng(0), 32, size)
    results = (rendered(drawn, textures, device, size, tilts) for device in ("cuda", "cpu"))
    for on_gpu, on_cpu in zip(*results, strict=True):
        assert np.isclose(on_gpu, on_cpu, 1e-2, 1e-3).mean() > 0.995
