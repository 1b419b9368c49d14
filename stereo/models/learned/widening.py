"""Carries trained weights over into a larger configuration, to go on training from there."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from stereo.errors import InputError
from stereo.models.learned.candidates import FEATURES, MAGNITUDE_QUERY, TAIL
from stereo.models.learned.networks import QUAD, Refiner

_QUAD_AXES = {"halve.weight": 1, "double_up.weight": 0}
_GREY_INPUTS = 3  # The first of a descriptor's.
_SECOND_OPINION = 4  # The feature that differs between levels with and without a volume.
_UNLIKELY = -4.0  # The logit of a new candidate.


def renamed(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Files of versions 1 and 2 hold the U-Net's layers directly in the refiner."""
    layers = r"^refiner\.(?=encoders|downs|ups|decoders)"
    return {re.sub(layers, "refiner.u_net.", name): tensor for name, tensor in tensors.items()}


@torch.no_grad()
def widen(narrow: Any, wide: Any) -> None:
    """Both are `Learned`. New channels keep their random weights, and nothing reads them yet.

    So `wide` starts out computing the same, unless it loses candidates, or gains a plane fit or a
    refiner. A new refiner starts as a copy of the one that it takes over from.
    """
    planes = narrow.layout.planes, wide.layout.planes
    for name, new in wide.named_children():
        old = getattr(narrow, name)
        if isinstance(new, Refiner):
            old = old or narrow.fine_refiner or narrow.refiner
            is_same_kind = (old is narrow.refiner) == (new is wide.refiner)
            _copy(_with_candidates_of(new, old, *planes, is_same_kind), new)
        elif old:
            _copy(old.state_dict(), new)
    if wide.polisher and not narrow.polisher:  # With no U-Net to remake it, the state must pass.
        nn.init.dirac_(wide.polisher.recall.weight)
        for parameter in wide.polisher.halve.parameters():
            parameter.zero_()
    if narrow.inputs < wide.inputs:
        for descriptor in (wide.local, wide.wide):
            descriptor.convs[0].weight[:, _GREY_INPUTS:] = 0
    wide.provenance = narrow.provenance


def _with_candidates_of(
    new: Refiner,
    old: Refiner,
    old_planes: Sequence[str],
    new_planes: Sequence[str],
    is_same_kind: bool,
) -> dict[str, Tensor]:
    """The old weights, with stem and head in the order of the new candidates and planes."""

    def inputs(refiner: Refiner, planes: Sequence[str]) -> list[Any]:
        return [*((each, i) for each in refiner.candidates for i in range(FEATURES)), *planes]

    def outputs(refiner: Refiner) -> list[Any]:
        return [*refiner.candidates, "spare", *range(TAIL)]

    weights, had, has = dict(old.state_dict()), inputs(old, old_planes), outputs(old)
    if not is_same_kind:
        had = [None if each[1:] == (_SECOND_OPINION,) else each for each in had]
        has[MAGNITUDE_QUERY + _SECOND_OPINION - TAIL] = None
    stem = _reordered(weights["stem.weight"].transpose(0, 1), had, inputs(new, new_planes))
    bias = _reordered(weights["head.bias"], has, outputs(new))
    bias[[i for i, each in enumerate(new.candidates) if each not in has]] = _UNLIKELY
    head = _reordered(weights["head.weight"], has, outputs(new))
    return weights | {"stem.weight": stem.transpose(0, 1), "head.weight": head, "head.bias": bias}


def _reordered(rows: Tensor, names: list[Any], wanted: list[Any]) -> Tensor:
    blank = torch.zeros_like(rows[0])
    return torch.stack([rows[names.index(name)] if name in names else blank for name in wanted])


def _copy(weights: Mapping[str, Tensor], module: nn.Module) -> None:
    for name, new in module.state_dict().items():
        if (old := weights.get(name)) is None:
            continue
        if name in _QUAD_AXES:  # Each pixel of a quad has channels of its own.
            axis = _QUAD_AXES[name]
            old, new = (t.unflatten(axis, (QUAD, -1)).movedim(axis, -1) for t in (old, new))
        if isinstance(module.get_submodule(name.rpartition(".")[0]), nn.ConvTranspose2d):
            old, new = old.transpose(0, 1), new.transpose(0, 1)
        if any(before > after for before, after in zip(old.shape, new.shape, strict=True)):
            raise InputError(
                "The weights to start from are larger than that. Raise refiner_channels and inputs "
                "to at least theirs."
            )
        new[: len(old)] = 0
        new[tuple(map(slice, old.shape))] = old
