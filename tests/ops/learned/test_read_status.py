from contextlib import nullcontext

import pytest
import torch

from stereo import Status
from stereo.ops._registration import direct_calls
from stereo.ops.learned.read_status import read_status
from tests.ops.inputs import on


@pytest.mark.parametrize("mode", [direct_calls, nullcontext])
def test_geometry_goes_before_confidence(mode, device):
    disparity = torch.tensor([[[1.0, 1, 1, 0, 2, 2, -1]]])
    confidence = torch.tensor([[[0.1, 0.9, 0.4, 0.1, 0.5, 0.9, 0.9]]])
    with mode():
        status = read_status(*on(device, disparity, confidence))
    names = "OUT_OF_FRAME OK MISMATCHED OCCLUDED OK OK OUT_OF_FRAME"
    assert [Status(value).name for value in status.flatten().tolist()] == names.split()
