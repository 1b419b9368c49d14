import enum
import gc
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch

from stereo import StereoError, ops
from stereo.runtime.cuda import compiler, gpu
from stereo.runtime.cuda.bindings import Library
from stereo.runtime.cuda.kernel import Kernel
from tests.ops import test_contract as contract

MAP = torch.zeros(4, 8)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((MAP, MAP, 32, 4), "takes 5 arguments, not 4"),
        ((MAP.double(), MAP, 32, 4, 8), r"disparity must be torch\.float32, not torch\.float64"),
        ((MAP, 1.5, 32, 4, 8), r"output must be torch\.float32, not float"),
        ((MAP, MAP.T, 32, 4, 8), "output must be contiguous"),
        ((MAP.flatten()[1:], MAP, 32, 4, 8), "disparity must be contiguous and aligned"),
        ((MAP, MAP, 32, 2**31, 8), "height = 2147483648 does not fit"),
        ((MAP, MAP, 32, 4, 8), "must be on one GPU, not on cpu"),
    ],
)
def test_arguments_are_held_against_the_kernels_parameters(arguments, message):
    with pytest.raises(StereoError, match=message):
        Kernel("maps/median").elementwise(32, *arguments)


def test_each_size_of_a_kernel_knows_what_it_only_samples():
    kernel = Kernel("learned/guided_sgm", "guided_sgm_rows", samples=["checkpoints"])
    assert {tuple(build._samples) for build in kernel.sizes.values()} == {("checkpoints",)}


def test_the_tensors_select_the_element_type():
    arguments = MAP.half(), MAP, MAP, 2**40, 0, 8
    scalar, values = Kernel("sgm/winner").pack(arguments)
    assert (scalar, values[3].value) == ("half", 2**40)


def test_a_failed_call_raises_with_its_name_and_status(monkeypatch):
    status = enum.IntEnum("CUresult", {"SUCCESS": 0, "CUDA_ERROR_NO_BINARY_FOR_GPU": 209})
    module = SimpleNamespace(good=lambda: (status(0), 7), bad=lambda: (status(209), None))
    monkeypatch.setitem(sys.modules, "cuda.bindings.mock", module)
    library = Library("mock", "")
    assert library.good() == 7
    with pytest.raises(StereoError, match="bad failed with CUDA_ERROR_NO_BINARY_FOR_GPU"):
        library.bad()


def test_missing_bindings_name_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings.nvrtc", None)
    with pytest.raises(StereoError, match=r"cuda-bindings is missing.*cuda13"):
        Library("nvrtc", "").nvrtcVersion()


@pytest.fixture
def reopen(monkeypatch):
    """Forget the opened GPUs, and optionally force a target."""

    def with_target(target=""):
        monkeypatch.setattr(gpu, "_opened", {})
        monkeypatch.setenv("STEREO_CUDA_TARGET", target)

    return with_target


@pytest.mark.gpu
@pytest.mark.parametrize("target", ["compute_75", "compute_{arch}", "sm_{arch}/75", "sm_{arch}/70"])
def test_ptx_and_the_code_for_older_cards_give_the_same_results(target, reopen):
    def results():
        return [contract.call(name, contract.inputs(name, "cuda")) for name in ops.__all__]

    expected = results()
    reopen(target := target.format(arch=gpu.open_gpu(0).target.arch))
    torch.testing.assert_close(results(), expected, equal_nan=True)
    assert str(gpu.open_gpu(0).target) == target


@pytest.mark.gpu
def test_code_for_another_gpu_is_an_error_not_garbage(reopen):
    reopen("sm_75" if torch.cuda.get_device_capability()[0] != 7 else "sm_80")
    with pytest.raises(StereoError, match=r"NVRTC .* driver\) refused .*NO_BINARY_FOR_GPU"):
        ops.median(MAP[None].cuda())


@pytest.mark.gpu
def test_a_wrong_known_answer_stops_the_first_use(reopen, monkeypatch):
    def miscompile(source, scalar, target):
        wrong = type(source)(source.name, source.text.replace("- pair.y", "+ pair.y"))
        return compiler.compile_source(wrong, scalar, target)

    reopen()
    monkeypatch.setattr(compiler, "build", miscompile)
    with pytest.raises(StereoError, match="wrong answer in the self-test"):
        ops.median(MAP[None].cuda())


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_first_use_during_capture_is_refused(reopen):
    reopen()
    disparity = MAP[None].cuda()
    gc.collect()  # Freeing an earlier test's graph would break this capture.
    with pytest.raises(StereoError, match="once before"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        ops.median(disparity)


@pytest.mark.gpu
def test_a_thread_without_a_context_can_launch():
    disparity, output = torch.rand(2, 1, 4, 8, device="cuda")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(Kernel("maps/median").elementwise, 32, disparity, output, 1, 4, 8).result()
    assert torch.equal(output, ops.median(disparity))
