"""Weights files: float16 safetensors that describe themselves. Nothing is ever unpickled."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from stereo._utils.spelling import option
from stereo.errors import InputError
from stereo.io.files import NETS, AnyPath, read_bytes, write_files
from stereo.io.torch7 import decode_torch7, is_torch7
from stereo.models.mc_cnn.torch7_import import import_network
from stereo.models.model import AnyNetwork, Network, Provenance

NEWEST_VERSION = 3
OTHER_NETWORKS = "A network of your own runs as `--model`, or as Matcher's model."


def save_network(
    network: Network, path: AnyPath, *, training_data: str, licence: str, costs_of: str = ""
) -> None:
    tensors = {
        name: tensor.to("cpu", torch.float16).contiguous()
        for name, tensor in network.state_dict().items()
    }
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InputError("Training diverged: some weights do not fit float16. Lower the rate.")
    metadata = {
        "format_version": str(network.format_version),
        "architecture": network.architecture,
        "config": json.dumps(network.config),
        "training_data": training_data,
        "licence": licence,
        **({"costs_of": costs_of} if costs_of else {}),
    }
    write_files({Path(path): safetensors.torch.save(tensors, metadata)})


def load_network(kind: type[AnyNetwork], path: AnyPath | None = None) -> AnyNetwork:
    """The network in a file, or the shipped one, as float32 on the CPU."""
    if path is None and not kind.is_shipped:
        raise InputError(
            f"No weights are shipped for {kind.architecture}. Give them as {option('weights')}, "
            f"after `stereo train --method {kind.architecture} "
            f"--out {kind.architecture}.safetensors`."
        )
    path = NETS / f"{kind.architecture}.safetensors" if path is None else path
    content = read_bytes(path)
    if is_torch7(content) and not _looks_like_safetensors(content):
        architecture, config, tensors = import_network(decode_torch7(content, path), path)
        _check_architecture(architecture, kind, path)
        return _build(kind, config, tensors, path)

    tensors, metadata = decode_safetensors(content, path)
    if "run" in metadata:
        raise InputError(f"{path} is a checkpoint. Finish its run with `stereo train --resume`.")
    if "architecture" not in metadata:
        raise InputError(
            f"{path} holds no weights of ours. `stereo train` writes such files. {OTHER_NETWORKS}"
        )
    version = read_version(metadata, path)
    _check_architecture(metadata["architecture"], kind, path)
    try:
        config, tensors = kind.migrated(version, json.loads(metadata["config"]), tensors)
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise _damaged(path, "its description is unreadable") from error
    network = _build(kind, config, tensors, path)
    network.provenance = Provenance(**{k: metadata[k] for k in Provenance._fields if k in metadata})
    return network


def decode_safetensors(content: bytes, source: object) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The tensors and the metadata of a safetensors file."""
    if not _looks_like_safetensors(content):
        raise InputError(
            f"{source} is neither a safetensors nor a Torch7 file. Give weights that "
            "`stereo train`, MC-CNN or ResMatch wrote; PyTorch's pickles are never opened. "
            f"{OTHER_NETWORKS}"
        )
    try:
        tensors = safetensors.torch.load(content)
    except (safetensors.SafetensorError, KeyError) as error:
        raise _damaged(source, str(error)) from error
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return tensors, header.get("__metadata__") or {}


def read_version(metadata: Mapping[str, str], source: object) -> int:
    version = metadata.get("format_version", "")
    if version not in map(str, range(1, NEWEST_VERSION + 1)):
        raise InputError(
            f"{source} has format version {version}, but this release reads up to "
            f"{NEWEST_VERSION}. Upgrade stereo."
        )
    return int(version)


def _looks_like_safetensors(content: bytes) -> bool:
    return content[8:10] == b'{"'


def _check_architecture(found: str, kind: type[Network], source: object) -> None:
    if found != kind.architecture and "gdn" in (found, kind.architecture):
        proper = option("gdn" if found == "gdn" else "weights")
        raise InputError(
            f"{source} holds the network {found}, not {kind.architecture}. Give it as {proper}. "
            "`stereo train --network gdn` trains a global disparity network."
        )
    if found != kind.architecture:
        raise InputError(
            f"{source} holds weights for the method {found}, not for {kind.architecture}. "
            f"Choose the method {found}, or other weights."
        )


def _build(
    kind: type[AnyNetwork], config: Any, tensors: Mapping[str, Tensor], source: object
) -> AnyNetwork:
    if not all(
        tensor.is_floating_point() and tensor.isfinite().all() for tensor in tensors.values()
    ):
        raise _damaged(source, "some weights are not finite numbers")
    try:
        # On the meta device no parameter can keep a random value, and no claimed size costs memory.
        with torch.device("meta"):
            network = kind(**config)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{source} describes a network that this release cannot build ({error})."
        ) from error
    shapes, found = ({k: t.shape for k, t in d.items()} for d in (network.state_dict(), tensors))
    if unlike := sorted(name for name in shapes | found if shapes.get(name) != found.get(name)):
        raise InputError(
            f"{source} does not fit the configuration that it states: {len(unlike)} tensors "
            f"differ, such as {unlike[0]}. If the module's layers were changed before saving, "
            "change a module in the same way and give it the tensors with `load_state_dict`. "
            "A Matcher takes that module as its weights."
        )
    network.load_state_dict({name: t.float() for name, t in tensors.items()}, assign=True)
    return network


def _damaged(source: object, reason: str) -> InputError:
    return InputError(f"{source} is damaged or incomplete ({reason}). Download or copy it again.")
