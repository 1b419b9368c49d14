"""What a frozen DINOv2-small (Oquab and others, 2023) knows of the things in the left view.

It has seen far more of the world than our scenes show, and so tells which blank areas are one
surface. Its weights are under Apache 2.0. They are not shipped, but downloaded on first use.
"""

from functools import cache

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

from stereo.errors import FileError
from stereo.models.layers import ResidualBlock, compute_dtype, conv_relu
from stereo.models.learned.features import channels_first, to_rgb
from stereo.runtime.cache import cache_folder

REPOSITORY, REVISION = "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"
_CHANNELS, _HEADS, _PATCH, _TRAINED_PATCHES = 384, 6, 14, 37
_READ_LAYERS = 6, 12
_TOKEN_PIXELS, _CONTEXT_PIXELS = 16, 8  # Of the level with the volume, along each side.
_TRAINED_SHARE = 0.5  # The other crops go without, so that one refiner serves all presets.


class Prior(nn.Module):
    """Turns DINOv2's tokens into what the refiner's U-Net adds to its third scale."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.read = nn.Conv2d(len(_READ_LAYERS) * _CHANNELS, channels, 1)
        self.block = ResidualBlock(channels)
        self.write = nn.Conv2d(channels, channels, 1, bias=False)
        nn.init.zeros_(self.write.weight)

    def forward(self, views: Tensor) -> Tensor:
        rows, columns = (-(-side // _TOKEN_PIXELS) for side in views.shape[2:])
        with torch.no_grad(), torch.autocast(views.device.type, enabled=False):
            tokens = _tokens(to_rgb(views[:3]), rows, columns)
        context = self.write(self.block(conv_relu(self.read, tokens)))
        if self.training:
            context = context * (torch.rand_like(context[:, :1, :1, :1]) < _TRAINED_SHARE)
        size = [-(-side // _CONTEXT_PIXELS) for side in views.shape[2:]]
        enlarged = F.interpolate(context, size, mode="bilinear")
        return enlarged.to(compute_dtype(self.write.weight), memory_format=torch.channels_last)


@cache
def dinov2_weights(device: torch.device) -> dict[str, Tensor]:
    """With each layer's query, key and value joined, so that one product makes them."""
    by_hand = cache_folder() / "dinov2-small.safetensors"
    try:
        from huggingface_hub import hf_hub_download

        name = "model.safetensors"
        path = by_hand if by_hand.exists() else hf_hub_download(REPOSITORY, name, revision=REVISION)
    except OSError as error:
        raise FileError(
            f"The preset best needs DINOv2-small (88 MB), which could not be downloaded. Fetch "
            f"https://huggingface.co/{REPOSITORY}/resolve/{REVISION}/{name} elsewhere and save it "
            f"as {by_hand}, or choose the preset balanced."
        ) from error
    dtype = torch.float16 if device.type == "cuda" else torch.float32
    weights = {name: tensor.to(device, dtype) for name, tensor in load_file(path).items()}
    for name in [name for name in weights if ".query." in name]:
        parts = (weights.pop(name.replace("query", each)) for each in ("query", "key", "value"))
        weights[name.replace("attention.query", "joined")] = torch.cat(list(parts))
    return weights


def _tokens(images: Tensor, rows: int, columns: int) -> Tensor:
    """The normalised tokens of the layers that are read, (B, 768, rows, columns)."""
    weights = dinov2_weights(images.device)

    def linear(name: str, tokens: Tensor) -> Tensor:
        return F.linear(tokens, weights[f"{name}.weight"].flatten(1), weights[f"{name}.bias"])

    def norm(name: str, tokens: Tensor) -> Tensor:
        affine = weights[f"{name}.weight"], weights[f"{name}.bias"]
        return F.layer_norm(tokens, (_CHANNELS,), *affine, eps=1e-6)

    own_place, places = weights["embeddings.position_embeddings"].tensor_split([1], 1)
    places = channels_first(places.unflatten(1, (_TRAINED_PATCHES, -1)))
    places = F.interpolate(places, (rows, columns), mode="bilinear").flatten(2).mT
    images = F.interpolate(images, (rows * _PATCH, columns * _PATCH), mode="bilinear")
    patches = F.pixel_unshuffle(images.to(places.dtype), _PATCH).flatten(2).mT
    tokens = linear("embeddings.patch_embeddings.projection", patches) + places
    of_image = (weights["embeddings.cls_token"] + own_place).expand(len(images), -1, -1)
    tokens, read = torch.cat([of_image, tokens], 1), []

    for index in range(max(_READ_LAYERS)):
        layer = f"encoder.layer.{index}"
        joined = linear(f"{layer}.attention.joined", norm(f"{layer}.norm1", tokens))
        by_head = joined.unflatten(2, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(*by_head).transpose(1, 2).flatten(2)
        change = linear(f"{layer}.attention.output.dense", attended)
        tokens = tokens.addcmul(change, weights[f"{layer}.layer_scale1.lambda1"])
        hidden = F.gelu(linear(f"{layer}.mlp.fc1", norm(f"{layer}.norm2", tokens)))
        change = linear(f"{layer}.mlp.fc2", hidden)
        tokens = tokens.addcmul(change, weights[f"{layer}.layer_scale2.lambda1"])
        if index + 1 in _READ_LAYERS:
            read.append(F.layer_norm(tokens[:, 1:], (_CHANNELS,)))
    return channels_first(torch.cat(read, 2).unflatten(1, (rows, columns)))
