"""A pytest plugin that runs cuDNN's and cuBLAS's work on the CPU, for compute-sanitizer.

Under racecheck their kernels take minutes, and if they are filtered out they fault.
"""

import pytest
import torch
import torch.nn.functional as F
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

aten = torch.ops.aten
ON_THE_CPU = {op: op for op in (aten.convolution, aten.mm, aten.addmm, aten.bmm, aten.baddbmm)} | {
    aten.cudnn_convolution_relu: lambda *arguments: F.conv2d(*arguments).relu(),
    aten.cudnn_convolution_add_relu: lambda features, weight, residual, alpha, *rest: (
        F.conv2d(features, weight, *rest) + alpha * residual
    ).relu(),
}


class LibrariesOnTheCpu(TorchDispatchMode):
    def __torch_dispatch__(self, op, _types, arguments=(), options=None):
        stand_in = ON_THE_CPU.get(op.overloadpacket)
        if stand_in is None or not arguments[0].is_cuda:
            return op(*arguments, **options or {})
        copies = tree_map_only(torch.Tensor, lambda tensor: tensor.cpu().float(), arguments)
        result = stand_in(*copies, **options or {}).to(arguments[0])
        return result.contiguous(memory_format=torch.channels_last) if result.dim() == 4 else result


@pytest.fixture(autouse=True)
def _libraries_on_the_cpu():
    torch.backends.cuda.enable_cudnn_sdp(False)
    with LibrariesOnTheCpu():
        yield
