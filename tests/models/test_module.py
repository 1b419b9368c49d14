"""Every method as a torch module, as a researcher would use it."""

import copy
import subprocess
import sys

import pytest
import torch

import stereo
from stereo import StereoError
from tests.conftest import REPOSITORY
from tests.models.small import small_network
from tests.pairs import SHIPPED_METHODS, shifted_noise

SHORT = {"passes": 1, "coarse_passes": 1}  # Tracing is slow, and further passes repeat these.


def views(shift=5, height=23, width=61, device="cpu"):
    return [torch.from_numpy(v)[None, None].to(device) for v in shifted_noise(shift, height, width)]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_on_the_cpu_learned_names_the_type_that_it_needs(dtype):
    model = stereo.load_model()
    with pytest.raises(StereoError, match="float32"):
        copy.deepcopy(model).to(dtype)(*views(), disp_max=12)
    torch.set_default_dtype(dtype)
    try:
        with pytest.raises(StereoError, match="float32"):
            model(*views(), disp_max=12)
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("method", SHIPPED_METHODS)
def test_it_gives_what_a_matcher_gives(method, device):
    model, pair = stereo.load_model(method).to(device), views(height=12, device=device)
    result = model(*pair, disp_min=-2, disp_max=12)
    expected = stereo.predict(*pair, method=method, disp_min=-2, disp_max=12, device=device)
    assert isinstance(model, torch.nn.Module)
    assert result.disparities == expected.disparities
    assert ((result.disparity - expected.disparity)[..., 8:].abs() < 0.02).float().mean() > 0.99


@pytest.mark.parametrize("autocast", [False, True])
def test_it_is_tuned_in_a_plain_loop_then_saved_and_matched_with(autocast, device, tmp_path):
    model, pair = stereo.load_model().to(device).train(), views(device=device)
    optimizer = torch.optim.Adam(model.parameters(), 1e-4)
    for _ in range(12):
        with torch.autocast(device, torch.bfloat16, enabled=autocast):
            result = model(*pair, disp_max=12)
        optimizer.zero_grad()
        ((result.disparity - 6).abs().mean() + result.confidence.mean()).backward()
        optimizer.step()

    stereo.save_model(model, path := tmp_path / "tuned.safetensors", training_data="noise")
    assert stereo.load_model(weights=path).provenance[:2] == ("noise", "MIT")
    before = copy.deepcopy(model.state_dict())
    shipped, of_module, of_file = (
        stereo.predict(*pair, weights=weights, disp_max=12, device=device).disparity.median()
        for weights in (None, model, path)
    )
    assert of_module > shipped + 0.02
    assert of_module.item() == pytest.approx(of_file.item(), abs=0.01)
    assert model.training
    torch.testing.assert_close(model.state_dict(), before, atol=0, rtol=0)


@pytest.mark.parametrize("method", ["learned", "census"])
def test_it_exports_and_the_program_can_be_stored(method, device, tmp_path, monkeypatch):
    model = stereo.load_model(method, settings=SHORT if method == "learned" else {}).to(device)
    program = torch.export.export(model, tuple(views(3, device=device)), {"disp_max": 12})
    torch.export.save(program, tmp_path / "model.pt2")
    pair = views(7, device=device)
    result = torch.export.load(tmp_path / "model.pt2").module()(*pair, disp_max=12)
    expected = model(*pair, disp_max=12)
    # On a GPU the descriptors run in float16, and only the eager ones through fused convolutions.
    rounding = {"atol": 0.02, "rtol": 0} if (method, device) == ("learned", "cuda") else {}
    # Where the range leaves the right view, guessing magnifies that rounding. An eager run that
    # rounds as the program does must agree there too, and far more closely.
    guessed = 12 if rounding else 0
    monkeypatch.setattr(torch.compiler, "is_compiling", lambda: True)
    unfused = model(*pair, disp_max=12)
    for name in ("disparity", "confidence", "status"):
        found, eager = getattr(result, name), getattr(expected, name)
        torch.testing.assert_close(found[..., guessed:], eager[..., guessed:], **rounding)
        torch.testing.assert_close(found, getattr(unfused, name))
    assert result.disparities == range(12)


def test_it_compiles_into_one_graph_with_its_gradient(device):
    model = stereo.load_model(settings=SHORT).to(device)
    pair = [view.float() for view in views(device=device)]
    outcomes = []
    for form in (model, torch.compile(model, fullgraph=True, backend="aot_eager")):
        disparity = form(*pair, disp_max=12).disparity
        outcomes.append(
            (disparity, torch.autograd.grad(disparity.mean(), model.fine_refiner.head.bias))
        )
    torch.testing.assert_close(*outcomes, atol=1e-3, rtol=1e-2)


def test_loading_does_not_import_torchs_compiler():
    code = "import stereo, sys; stereo.load_model(); sys.exit('torch._dynamo' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=REPOSITORY)


def test_a_module_brings_its_method_and_settings():
    model = stereo.load_model("mc-cnn-fast", preset="middlebury")
    assert stereo.Matcher(weights=model, settings={"p1": 1}).settings.p2 == 24.3
    assert model.settings.p1 == 2.3
    with pytest.raises(StereoError, match="of the method mc-cnn-fast, not census"):
        stereo.Matcher(method="census", weights=model)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, a, b: m(a[0], b[0], disp_max=8), r"left must have shape \(B, C, H, W\)"),
        (lambda m, a, b: m(a, b[..., 1:], disp_max=8), "right must have shape .* W = 61"),
        (lambda m, a, b: m(a.expand(1, 2, -1, -1), b, disp_max=8), "C 1, 3 or 4"),
        (lambda m, a, b: m(a, b, disp_max=0), "is empty"),
        (lambda m, a, b: stereo.save_model(m.tower, "w"), "must come from load_model"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(StereoError, match=message):
        call(small_network("mc-cnn-fast"), *views())
