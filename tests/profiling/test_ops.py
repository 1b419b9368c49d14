import pytest
import torch

from stereo.profiling.ops import WORKLOADS, training_step


@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda workload: workload.name)
def test_the_usual_code_gives_our_values_and_gradients(workload, device):
    with torch.device(device):
        inputs = workload.make_inputs((1, workload.shape[1], 3, 52))

    def results(function):
        outputs = function(*inputs)
        torch.manual_seed(1)
        gradients = training_step(function, inputs)()
        return [*(outputs if isinstance(outputs, list) else [outputs]), *gradients]

    # The usual code sums in the inputs' type, and rounds the positions that it samples at.
    is_half = any(tensor.dtype == torch.float16 for tensor in inputs)
    for ours, usual in zip(results(workload.ours), results(workload.usual), strict=True):
        assert (ours.shape, ours.dtype) == (usual.shape, usual.dtype)
        assert (ours - usual).norm() < (5e-3 if is_half else 1e-4) * usual.norm()
