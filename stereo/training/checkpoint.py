"""A stopped run: float32 weights, the optimisers' state and the step, as one safetensors file."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from stereo.errors import InputError
from stereo.io.files import read_bytes, write_files
from stereo.models.weights import decode_safetensors, read_version


@dataclass(frozen=True)
class Checkpoint:
    run: Mapping[str, Any]
    """The plan, which a resumed run must repeat."""
    inputs: str
    """A digest of what else decides the batches: the data and the number of processes."""
    step: int
    """How many steps are done, over all phases."""
    network: Mapping[str, Tensor]
    optimizers: Mapping[str, Tensor]
    version: int
    """The format version, which is that of the network's weights files."""
    config: Mapping[str, Any] | None = None
    """The network's configuration. Checkpoints before version 3 have none."""

    def save(self, path: Path) -> None:
        tensors = {
            f"{part}.{name}": tensor.cpu().contiguous()
            for part in ("network", "optimizers")
            for name, tensor in getattr(self, part).items()
        }
        metadata = {
            "format_version": str(self.version),
            "run": json.dumps(self.run),
            "inputs": self.inputs,
            "step": str(self.step),
            "config": json.dumps(self.config),
        }
        write_files({path: safetensors.torch.save(tensors, metadata)})

    @classmethod
    def load(cls, path: Path, run: Mapping[str, Any], ignored: Sequence[str] = ()) -> "Checkpoint":
        tensors, metadata = decode_safetensors(read_bytes(path), path)
        try:
            stored, step = dict(json.loads(metadata["run"])), int(metadata["step"])
            config = json.loads(metadata.get("config", "null"))
        except (KeyError, ValueError, TypeError) as error:
            raise InputError(f"{path} is not a checkpoint of `stereo train`.") from error
        version = read_version(metadata, path)
        for name in [name for name in {**run, **stored} if name not in ignored]:
            if stored.get(name) != (value := run.get(name)):
                raise InputError(
                    f"{path} comes from a run with {name} = {stored.get(name)}, but this one has "
                    f"{value}. Resume with the options that started it."
                )
        network, optimizers = (
            {name.removeprefix(part): t for name, t in tensors.items() if name.startswith(part)}
            for part in ("network.", "optimizers.")
        )
        return cls(stored, metadata.get("inputs", ""), step, network, optimizers, version, config)
