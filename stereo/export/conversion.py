"""From a module to an ONNX model that stands alone, is small, and holds no path."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
import onnx_ir.passes.common as passes
import torch
from onnxscript.optimizer import fold_constants
from torch import Tensor, nn

from stereo.export.sgm import expand_scans, op

_IR_VERSION = 8  # The oldest that has this opset, so that older runtimes load the file.
_LARGEST_FOLDED = 1024  # Elements. Larger tables are left for the runtime to compute on loading.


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
