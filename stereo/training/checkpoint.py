"""Stopping a run of `train` or `adapt` at a checkpoint, and going on from there.

torch is imported only to save or load one, so that a command refuses a bad name without that wait.
"""

import hashlib
import json
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stereo.errors import InputError
from stereo.io.files import check_outputs, read_bytes, write_files

if TYPE_CHECKING:
    from torch import Tensor

_SECONDS_BETWEEN_CHECKPOINTS = 300


def checkpoint_beside(out: Path, resume: bool, inputs: Iterable[Path | None]) -> Path:
    """Where the run that writes the weights `out` stops. Refuses what would lose earlier work."""
    if out.suffix != ".safetensors":
        raise InputError(f"The weights' name must end with .safetensors, unlike {out}.")
    checkpoint = out.with_suffix(".checkpoint")
    check_outputs([out, checkpoint], inputs)
    if checkpoint.exists() and not resume:
        raise InputError(
            f"{checkpoint} holds a stopped run. Continue it with --resume, or delete it."
        )
    if resume and out.exists() and not checkpoint.exists():
        raise InputError(
            f"{out} is there and {checkpoint} is not, so that run is complete. "
            "To train anew, leave out --resume."
        )
    return checkpoint


def file_digest(path: Path) -> str:
    """A run names its starting weights by their content, so that they may be moved."""
    return f"a file with SHA-256 {hashlib.sha256(read_bytes(path)).hexdigest()[:12]}"


class Clock:
    """Says when a run is out of time, and when it should save a checkpoint in passing."""

    def __init__(self, time_limit: float | None) -> None:
        self._time_limit = time_limit
        self._started = self._saved = time.monotonic()

    def seconds(self) -> float:
        return time.monotonic() - self._started

    def is_late(self) -> bool:
        return self._time_limit is not None and self.seconds() >= self._time_limit

    def is_time_to_save(self) -> bool:
        """True once in each interval."""
        if is_due := time.monotonic() - self._saved >= _SECONDS_BETWEEN_CHECKPOINTS:
            self._saved = time.monotonic()
        return is_due


@dataclass(frozen=True)
class Checkpoint:
    """float32 weights, the optimisers' state and the step, as one safetensors file."""

    run: Mapping[str, Any]
    """The plan, which a resumed run must repeat."""
    inputs: str
    """A digest of what else decides the batches: the data and the number of processes."""
    step: int
    """How many steps are done, over all phases."""
    network: Mapping[str, "Tensor"]
    optimizers: Mapping[str, "Tensor"]
    version: int
    """The format version, which is that of the network's weights files."""
    config: Mapping[str, Any] | None = None
    """The network's configuration. Checkpoints before version 3 have none."""

    def save(self, path: Path) -> None:
        import safetensors.torch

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
        """Refuses one that differs from this `run` in anything but the `ignored` names."""
        from stereo.models.weights import decode_safetensors, read_version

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
