import pytest
import torch

from stereo.models.intensity import to_grey


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_bytes_give_the_grey_of_floats_to_the_bit(layout, device, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    images = torch.randint(256, (2, 3, 37, 53), dtype=torch.uint8).contiguous(memory_format=layout)
    assert torch.equal(to_grey(images), to_grey(images.to(device).float()).cpu())
