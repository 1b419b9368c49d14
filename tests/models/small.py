"""Narrow, untrained networks of every kind."""

import torch

from stereo.models.loading import find_model
from stereo.models.model import Provenance
from stereo.models.weights import decode_safetensors, save_network

SIZES = {"layers": 2, "channels": 16, "head_layers": 2, "head_width": 16}
PATCH_METHODS = [
    "mc-cnn-fast",
    "mc-cnn-accurate",
    "resmatch-fast",
    "resmatch-accurate",
    "resmatch-hybrid",
]


def small_sizes(method):
    accepted = find_model(method).size_types()
    return {name: size for name, size in SIZES.items() if name in accepted}


def lively(network):
    """With weights under which no layer fades out and no shortcut is 1, exact in float16."""
    for name, parameter in network.named_parameters():
        if parameter.dim() > 1:
            torch.nn.init.kaiming_normal_(
                parameter, nonlinearity="relu" if parameter.dim() == 2 else "linear"
            )
        elif name.endswith("shortcut"):
            torch.nn.init.uniform_(parameter, 0.3, 0.8)
    return network.half().float()


def small_network(method, **sizes):
    return lively(find_model(method)(**small_sizes(method) | sizes))


def saved(network, folder):
    path = folder / f"{network.architecture}.safetensors"
    save_network(network, path, training_data="nothing", licence="MIT")
    return path


def read_provenance(path):
    metadata = decode_safetensors(path.read_bytes(), path)[1]
    return Provenance(**{name: metadata[name] for name in Provenance._fields if name in metadata})
