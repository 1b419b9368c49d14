"""Finds the network in the Lua objects that MC-CNN and ResMatch save.

Their tree of modules is flattened into words, and a pattern tells the architecture from those.
"""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from stereo.errors import InputError
from stereo.io.torch7 import TorchObject

_SHORTCUT = r"\| (scale|identity) > sum "
_INNER = f"< conv relu conv {_SHORTCUT}"
# The second form is that of `-outer none`.
_TOWER = f"((conv relu < {_INNER}{_INNER}{_SHORTCUT})+|(conv relu {_INNER}{_INNER})+)"
_HEAD = "(linear relu )+linear sigmoid "
_STRUCTURES = {
    "mc-cnn-fast": "(conv relu )*conv normalize dot ",
    "mc-cnn-accurate": f"(conv relu )+{_HEAD}",
    "resmatch-fast": f"(conv relu {_INNER})+normalize dot ",
    "resmatch-accurate": f"{_TOWER}{_HEAD}",
    "resmatch-hybrid": rf"{_TOWER}< {_HEAD}\| normalize dot > ",
    "gdn": r"(conv relu ){6}conv < softmax \| linear relu linear sigmoid > ",
}
_WORDS = {
    "SpatialConvolution": "conv",
    "Linear": "linear",
    "SpatialConvolution1_fw": "linear",
    "ReLU": "relu",
    "Sigmoid": "sigmoid",
    "SpatialLogSoftMax": "softmax",
    "Normalize2": "normalize",
    "StereoJoin": "dot",
    "DotProduct2": "dot",
    "Mul": "scale",
    "Identity": "identity",
    "CAddTable": "sum",
}
_ONLY_RESHAPE = ("Reshape", "Squeeze")


class Layer(NamedTuple):
    word: str
    fields: Any = None


_UNKNOWN = Layer("?")
Imported = tuple[str, dict[str, int], dict[str, Tensor]]
"""The architecture, its sizes and its weights."""


class _MissingTensorError(Exception):
    pass


def import_network(root: Any, source: object) -> Imported:
    """The architecture is told from the modules, never from the names or flags beside them."""
    layers = flatten(*_parts(root if isinstance(root, dict) else {}, source))
    architecture = _recognize(layers, source)
    try:
        if architecture == "gdn":
            return _import_gdn(layers, source)
        return _import_patch_network(architecture, layers)
    except _MissingTensorError as error:
        raise InputError(f"{source} lacks a layer's {error}. Download or copy it again.") from error


def _parts(root: dict[Any, Any], source: object) -> list[Any]:
    if isinstance(path := root.get("modelPath"), str):
        raise InputError(
            f"{source} holds no weights: it only points to {PurePosixPath(path).name}, which "
            "ResMatch saves beside it. Give that file."
        )
    if "net" in root:
        return [root["net"]]
    if "description" in root:
        return [root["description"], root.get("decision")]
    # MC-CNN's table ends with its flags.
    return [root.get(1), root.get(2)] if 3 in root else [root.get(1)]


def _recognize(layers: Sequence[Layer], source: object) -> str:
    words = "".join(f"{layer.word} " for layer in layers)
    for architecture, structure in _STRUCTURES.items():
        if re.fullmatch(structure, words):
            return architecture
    if re.search(r"\| conv (scale )?> sum", words):
        raise InputError(
            f"{source} has convolutions as shortcuts (ResMatch's C or D), which stereo lacks. "
            "Give a network with the shortcuts L, A, B or none."
        )
    raise InputError(
        f"{source} is a Torch7 file, but no network of MC-CNN or ResMatch. Their names look like "
        "net_kitti_fast_-a_train_all.t7 and kitti_resmatch_hybrid_LL_rgb_net.t7."
    )


def _import_patch_network(architecture: str, layers: Sequence[Layer]) -> Imported:
    convs, linears = _only(layers, "conv"), _only(layers, "linear")
    channels, inputs, kernel, _ = _tensor(convs[0], "weight", 4).shape
    config = {"inputs": inputs, "channels": channels}
    if architecture.startswith("mc-cnn"):
        config |= {"layers": len(convs), "kernel": kernel}
        tensors = _tensors({f"tower.convs.{i}": conv for i, conv in enumerate(convs)})
    else:
        inner_blocks = [""] if architecture == "resmatch-fast" else [".first", ".second"]
        config["layers"] = len(convs) // (1 + 2 * len(inner_blocks))
        tensors = _highway_tower(layers, config["layers"], inner_blocks)
    if linears:
        first, *hidden, last = linears
        config |= {"head_layers": 1 + len(hidden), "head_width": len(_tensor(first, "weight", 2))}
        named = {f"head.hidden.{i}": layer for i, layer in enumerate(hidden)}
        tensors |= _tensors(named | {"head.first": first, "head.last": last})
    return architecture, config, tensors


def _highway_tower(
    layers: Sequence[Layer], depth: int, inner_blocks: Sequence[str]
) -> dict[str, Tensor]:
    convs, shortcuts = _only(layers, "conv"), _only(layers, "scale", "identity")
    has_outer_shortcuts = len(shortcuts) > depth * len(inner_blocks)
    named, scales = {}, {}
    for index in range(depth):
        named[f"tower.transitions.{index}"] = convs.pop(0)
        block = f"tower.blocks.{index}"
        for inner in (block + name for name in inner_blocks):
            named |= {f"{inner}.first": convs.pop(0), f"{inner}.second": convs.pop(0)}
            scales[f"{inner}.shortcut"] = _scale(shortcuts.pop(0))
        if len(inner_blocks) > 1:
            outer = _scale(shortcuts.pop(0)) if has_outer_shortcuts else torch.zeros(())
            scales[f"{block}.shortcut"] = outer
    return _tensors(named) | scales


def _import_gdn(layers: Sequence[Layer], source: object) -> Imported:
    convs, (hidden, last) = _only(layers, "conv"), _only(layers, "linear")
    if any(np.any(conv.fields.get("bias")) for conv in convs):
        raise InputError(
            f"{source} has biases in its convolutions, as ResMatch made them before cuDNN 4, and "
            "stereo has none. Train another with `stereo train --network gdn`."
        )
    tensors = {f"convs.{i}.weight": _tensor(conv, "weight", 4) for i, conv in enumerate(convs)}
    tensors |= _tensors({"reflection.0": hidden, "reflection.2": last})
    return "gdn", {"disparities": len(tensors["convs.0.weight"])}, tensors


def _only(layers: Sequence[Layer], *words: str) -> list[Layer]:
    return [layer for layer in layers if layer.word in words]


def _scale(shortcut: Layer) -> Tensor:
    return _tensor(shortcut, "weight").squeeze() if shortcut.word == "scale" else torch.ones(())


def _tensors(layers: dict[str, Layer]) -> dict[str, Tensor]:
    """The layers come by the names of our modules."""
    weights = {f"{name}.weight": _tensor(layer, "weight") for name, layer in layers.items()}
    # MC-CNN shapes the biases of its head to broadcast over an image.
    return weights | {f"{name}.bias": _tensor(at, "bias").flatten() for name, at in layers.items()}


def _tensor(layer: Layer, name: str, dimensions: int | None = None) -> Tensor:
    array = layer.fields.get(name)
    if not isinstance(array, np.ndarray) or dimensions not in (None, array.ndim):
        raise _MissingTensorError(name)
    return torch.from_numpy(array.copy()).float()


def flatten(*modules: Any) -> list[Layer]:
    """The layers in the order in which they run. Parallel branches read `< first | second >`."""
    layers, pending, entered = [], list(reversed(modules)), set()
    while pending:
        module = pending.pop()
        if isinstance(module, Layer):
            layers.append(module)
        elif not isinstance(module, TorchObject) or not isinstance(module.fields, dict):
            layers.append(_UNKNOWN)
        elif (name := module.name.rpartition(".")[2]) in _WORDS:
            layers.append(Layer(_WORDS[name], module.fields))
        elif name not in _ONLY_RESHAPE:
            # In a damaged file, a container may hold itself.
            pending += [_UNKNOWN] if module in entered else reversed(_contents(name, module.fields))
            entered.add(module)
    return layers


def _contents(name: str, fields: dict[Any, Any]) -> list[Any]:
    table = fields.get("modules")
    if isinstance(table, dict):
        children = [table.get(index + 1) for index in range(len(table))]
        if name == "Sequential":
            return children
        if name == "ConcatTable" and len(children) == 2:
            return [Layer("<"), children[0], Layer("|"), children[1], Layer(">")]
    return [_UNKNOWN]
