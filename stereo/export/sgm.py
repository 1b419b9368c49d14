"""SGM as ONNX's Scan, with the step written in ONNX Script. Tracing would unroll its paths."""

from typing import TYPE_CHECKING, Any, Union

import onnx_ir as ir
import onnxscript
import torch
import torch.nn.functional as F
from torch import Tensor

from stereo.ops.guided_sgm import COST_OUT_OF_FRAME, DIRECTIONS

op: Any = onnxscript.opset18
if TYPE_CHECKING:
    Value = Any
else:  # ONNX Script reads the annotations, and knows only this spelling.
    Value = Union[onnxscript.FLOAT, onnxscript.INT32, onnxscript.INT64]  # noqa: UP007

_OURS = onnxscript.values.Opset("stereo", 1)
_script = onnxscript.script(_OURS, default_opset=op)  # Reads a function's source as ONNX Script.
_GAIN_OF_NO_COST = 3.0
_GAIN_OUT_OF_FRAME = _GAIN_OF_NO_COST - COST_OUT_OF_FRAME


def guided_sgm(
    correlations: Tensor, image: Tensor, penalties: Tensor, count: int, paths: int
) -> Tensor:
    _, height, width, pitch = correlations.shape
    cells, (p1, p2, edge) = correlations[..., :count].reshape(-1, count), penalties[0]
    y, x, totals = torch.arange(height)[:, None], torch.arange(width), []
    for dx, dy in DIRECTIONS[: paths // 2]:
        # (steps, lines). A diagonal that leaves the frame goes on at the other side, afresh.
        columns = (x + dx * y) % width if dx and dy else x
        pixels = y * width + columns if dy else (y * width + x).T
        shades = image.flatten().gather(0, pixels.flatten()).view(pixels.shape)
        jumps = (p2 * edge / (edge + (shades[1:] - shades[:-1]).abs())).maximum(p1)
        if dx and dy:
            jumps = jumps * (columns[1:] - columns[:-1] == dx)
        jumps = F.pad(jumps, (0, 0, 1, 1))[:, None, None, :, None]

        fronts, start = pixels[:, None, None], cells.new_zeros(1, 1, pixels.shape[1], count)
        there = _scan(_step_there, start, [fronts, jumps[:-1]], [cells, p1])
        offsets = jumps[:-1] + jumps[1:] + 2 * _GAIN_OF_NO_COST
        rows, shared = [fronts, jumps[1:], there, offsets], [cells, p1, torch.tensor(1 / paths)]
        sums = _scan(_step_back, start, rows, shared, backwards=True)
        if dx and dy:
            sums = sums.view(-1, count)[y * width + (x - dx * y) % width]
        sums = sums.view(*pixels.shape, count)
        totals.append(sums if dy else sums.transpose(0, 1))
    total = sum(totals[1:], totals[0])[None]
    return F.pad(total, (0, pitch - count), value=torch.inf) if pitch > count else total


@_script
def _step(path: Value, correlations: Value, jump: Value, p1: Value) -> Value:
    """SGM's step on 3 + jump minus the path cost, since ONNX has a MaxPool but no MinPool."""
    # The first term is 2, unless the cell is +inf. Where would take longer than the whole step.
    gain = op.Clip(correlations, 2.0, _GAIN_OUT_OF_FRAME) - op.Clip(correlations, -1.0, 0.0)
    lead = op.Relu(path - (op.ReduceMax(path, [3]) - jump))
    beside = op.MaxPool(lead, kernel_shape=[1, 3], pads=[0, 1, 0, 1])
    return gain + op.Max(lead, beside - p1)


@_script
def _step_there(
    last: Value, front: Value, jump: Value, cells: Value, p1: Value
) -> tuple[Value, Value]:
    path = _step(last, op.Gather(cells, front), jump, p1)
    return path, op.Identity(path)


@_script
def _step_back(
    last: Value,
    front: Value,
    jump: Value,
    there: Value,
    offset: Value,
    cells: Value,
    p1: Value,
    share: Value,
) -> tuple[Value, Value]:
    path = _step(last, op.Gather(cells, front), jump, p1)
    return path, share * (offset - (there + path))


def _scan(
    body: Any, start: Tensor, rows: list[Tensor], shared: list[Tensor], backwards: bool = False
) -> Tensor:
    """`body(path, *row, *shared)` gives the next path and a result like it. Stack those results.

    While torch traces, this is one node named after the body. `expand_scans` completes it.
    """
    return torch.onnx.ops.symbolic_multi_out(
        f"{_OURS.domain}::{body.name}",
        [start, *rows, *shared],
        {"rows": len(rows), "backwards": int(backwards)},
        dtypes=[start.dtype, start.dtype],
        shapes=[start.shape, (len(rows[0]), *start.shape)],
        version=_OURS.version,
    )[1]


def expand_scans(model: ir.Model) -> None:
    """Give each of those nodes its loop. The bodies become functions of the model."""
    for script in (_step, _step_there, _step_back):
        function: Any = ir.from_proto(script.to_function_proto())
        model.functions[function.identifier()] = function
    for node in list(model.graph):
        if node.domain == _OURS.domain:
            loop = _as_scan(node)
            ir.convenience.replace_nodes_and_values(
                model.graph, node, [node], [loop], node.outputs, loop.outputs
            )


def _as_scan(node: Any) -> ir.Node:
    rows, backwards = node.attributes["rows"].value, node.attributes["backwards"].value
    looped, shared = node.inputs[: 1 + rows], node.inputs[1 + rows :]
    # The body sees the path whole, and of all other values one row.
    inputs, outputs = (
        [
            ir.val(f"{node.name}_{side}{i}", value.dtype, value.shape[1 if i else 0 :])
            for i, value in enumerate(values)
        ]
        for side, values in (("in", looped), ("out", node.outputs))
    )
    step = ir.node(node.op_type, [*inputs, *shared], domain=node.domain, outputs=outputs)
    attributes: Any = {
        "body": ir.Graph(inputs, outputs, nodes=[step], name=node.op_type.lstrip("_")),
        "num_scan_inputs": rows,
        "scan_input_directions": [backwards] * rows,
        "scan_output_directions": [backwards],
    }
    return ir.node("Scan", looped, attributes, num_outputs=len(outputs))
