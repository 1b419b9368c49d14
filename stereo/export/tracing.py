"""Traces the model's `forward` for one size and range, and makes an ONNX file of that.

The file stands alone, is small, and holds no path.
"""

import logging
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
import onnx_ir.passes.common as passes
import torch
from onnxscript.optimizer import fold_constants
from torch import Tensor, nn

from stereo.errors import InputError
from stereo.export.sgm import expand_scans, op
from stereo.export.translation import Translating
from stereo.inference.search_range import SearchRange
from stereo.models.learned.model import Learned
from stereo.ops._checks import check_whole

_log = logging.getLogger(__name__)
_LEAST_SIDE, _MOST_SIDE = 16, 8192
_IR_VERSION = 8  # The oldest that has this opset, so that older runtimes load the file.
_LARGEST_FOLDED = 1024  # Elements. Larger tables are left for the runtime to compute on loading.


class _Maps(nn.Module):
    def __init__(self, model: Learned, disparities: range, names: Sequence[str]) -> None:
        super().__init__()
        self.model, self._disparities, self._names = deepcopy(model), disparities, names

    def forward(self, left: Tensor, right: Tensor) -> list[Tensor]:
        limits = {"disp_min": self._disparities.start, "disp_max": self._disparities.stop}
        with Translating():
            result = self.model(left, right, **limits)
        return [getattr(result, name)[:, None] for name in self._names]


def to_onnx(
    model: Any,
    size: tuple[int, int],
    disp_min: int,
    disp_max: int,
    colour: bool = False,
    uncertainty: bool = False,
) -> bytes:
    """The file for a learned model, and for images of this width and height."""
    for name, side in zip(("The width", "The height"), size, strict=True):
        check_whole(name, side, _LEAST_SIDE, _MOST_SIDE)
    if model.settings.runs > 1:
        raise InputError("Only a single run can be exported. Leave out runs.")
    if uncertainty and not model.layout.uncertainty:
        raise InputError(
            "These weights give no uncertainty. Take the default ones, or leave it out."
        )
    disparities = SearchRange(disp_min, disp_max, 0).within(width=size[0])
    _log.info("Tracing the model, which takes up to a minute.")
    views = {name: torch.empty(1, 3 if colour else 1, *size[::-1]) for name in ("left", "right")}
    names = ["disparity", "confidence", *["uncertainty"] * uncertainty]
    converted = convert(_Maps(model, disparities, names), views, names)
    stated = {"disp_min": disparities.start, "disp_max": disparities.stop}
    stated |= {name: getattr(model.provenance, name) for name in ("training_data", "licence")}
    for key, value in stated.items():
        converted.metadata_props.add(key=key, value=str(value))
    return converted.SerializeToString()


def convert(
    module: nn.Module, inputs: Mapping[str, Tensor], outputs: Sequence[str] | None = None
) -> onnx.ModelProto:
    """For inputs of these names, shapes and types. `outputs` names the results."""
    program: Any = torch.onnx.export(
        module.eval().requires_grad_(False),
        tuple(inputs.values()),
        input_names=list(inputs),
        output_names=outputs,
        opset_version=op.version,
        optimize=False,  # That would double the time, for what a runtime does anyway.
        verbose=False,
    )
    model = program.model
    expand_scans(model)
    passes.InlinePass()(model)
    limits = dict.fromkeys(("input_size_limit", "output_size_limit"), _LARGEST_FOLDED)
    fold_constants(model, onnx_shape_inference=True, **limits)
    # Each pass of the refiner builds the same tables of indices, which a runtime keeps in memory.
    passes.DeduplicateInitializersPass()(model)
    passes.CommonSubexpressionEliminationPass(size_limit=_LARGEST_FOLDED)(model)
    passes.RemoveUnusedNodesPass()(model)
    _store_in_16_bits(model.graph)
    ir.passes.Sequential(
        passes.RemoveUnusedOpsetsPass(),
        passes.ClearMetadataAndDocStringPass(),
        passes.NameFixPass(),
    )(model)
    model.ir_version = _IR_VERSION
    return ir.to_proto(model)


def _store_in_16_bits(graph: ir.Graph) -> None:
    """Where that is exact, as it is for a weights file. The runtime widens them on loading."""
    for stored in list(graph.initializers.values()):
        values = stored.const_value.numpy()  # type: ignore[union-attr]
        if values.dtype != np.float32 or values.size <= _LARGEST_FOLDED:
            continue
        if np.array_equal(halves := values.astype(np.float16), values):
            cast = ir.node("Cast", [None], {"to": ir.DataType.FLOAT})
            stored.replace_all_uses_with(cast.outputs[0])
            stored.const_value, stored.dtype = ir.tensor(halves), ir.DataType.FLOAT16
            cast.replace_input_with(0, stored)
            graph.insert_before(graph[0], cast)
