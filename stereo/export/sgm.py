"""SGM as ONNX's Scan, with the step written in ONNX Script. Tracing would unroll its paths."""

from collections.abc import Callable, Sequence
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
_scripts: list[Any] = []
_GAIN_OF_NO_COST = 3.0
_GAIN_OUT_OF_FRAME = _GAIN_OF_NO_COST - COST_OUT_OF_FRAME


def script(function: Callable[..., Any]) -> Any:
    """Read the function's source as ONNX Script."""
    _scripts.append(onnxscript.script(_OURS, default_opset=op)(function))
    return _scripts[-1]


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

        fronts, start = pixels[:, None, None], [cells.new_zeros(1, 1, pixels.shape[1], count)]
        like = [cells.new_empty(len(pixels), *start[0].shape)]
        (there,) = scan(_step_there, [fronts, jumps[:-1]], [cells, p1], like, start)
        offsets = jumps[:-1] + jumps[1:] + 2 * _GAIN_OF_NO_COST
        rows, shared = [fronts, jumps[1:], there, offsets], [cells, p1, torch.tensor(1 / paths)]
        (sums,) = scan(_step_back, rows, shared, like, start, backwards=True)
        if dx and dy:
            sums = sums.view(-1, count)[y * width + (x - dx * y) % width]
        sums = sums.view(*pixels.shape, count)
        totals.append(sums if dy else sums.transpose(0, 1))
    total = sum(totals[1:], totals[0])[None]
    return F.pad(total, (0, pitch - count), value=torch.inf) if pitch > count else total


@script
def _step(path: Value, correlations: Value, jump: Value, p1: Value) -> Value:
    """SGM's step, as 3 + jump less the usual value: there is a MaxPool, but no MinPool."""
    # The first term is 2, unless the cell is +inf. Where would take longer than the whole step.
    gain = op.Clip(correlations, 2.0, _GAIN_OUT_OF_FRAME) - op.Clip(correlations, -1.0, 0.0)
    lead = op.Relu(path - (op.ReduceMax(path, [3]) - jump))
    beside = op.MaxPool(lead, kernel_shape=[1, 3], pads=[0, 1, 0, 1])
    return gain + op.Max(lead, beside - p1)


@script
def _step_there(
    last: Value, front: Value, jump: Value, cells: Value, p1: Value
) -> tuple[Value, Value]:
    path = _step(last, op.Gather(cells, front), jump, p1)
    return path, op.Identity(path)


@script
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


def scan(
    body: Any,
    rows: Sequence[Tensor],
    shared: Sequence[Tensor],
    like: Sequence[Tensor],
    state: Sequence[Tensor],
    backwards: bool = False,
) -> Sequence[Tensor]:
    """Stack the results of `body(*state, *row, *shared)`, which gives the next state first.

    While torch traces, this is one node named after the body. `expand_scans` completes it.

    Args:
        like: tensors with the shapes and types of the stacked results.
    """
    return torch.onnx.ops.symbolic_multi_out(
        f"{_OURS.domain}::{body.name}",
        [*state, *rows, *shared],
        {"states": len(state), "rows": len(rows), "backwards": int(backwards)},
        dtypes=[tensor.dtype for tensor in (*state, *like)],
        shapes=[tensor.shape for tensor in (*state, *like)],
        version=_OURS.version,
    )[len(state) :]


def expand_scans(model: ir.Model) -> None:
    """Give each of those nodes its loop. The bodies become functions of the model."""
    for function in (ir.from_proto(each.to_function_proto()) for each in _scripts):
        model.functions[function.identifier()] = function
    for node in list(model.graph):
        if node.domain == _OURS.domain:
            loop = _as_scan(node)
            ir.convenience.replace_nodes_and_values(
                model.graph, node, [node], [loop], node.outputs, loop.outputs
            )


def _as_scan(node: Any) -> ir.Node:
    states, rows, backwards = (node.attributes[n].value for n in ("states", "rows", "backwards"))
    looped, shared = node.inputs[: states + rows], node.inputs[states + rows :]
    inputs, outputs = (
        [
            ir.val(f"{node.name}_{side}{i}", value.dtype, value.shape[0 if i < states else 1 :])
            for i, value in enumerate(values)
        ]
        for side, values in (("in", looped), ("out", node.outputs))
    )
    step = ir.node(node.op_type, [*inputs, *shared], domain=node.domain, outputs=outputs)
    attributes: Any = {
        "body": ir.Graph(inputs, outputs, nodes=[step], name=node.op_type.lstrip("_")),
        "num_scan_inputs": rows,
        "scan_input_directions": [backwards] * rows,
        "scan_output_directions": [backwards] * (len(outputs) - states),
    }
    return ir.node("Scan", looped, attributes, num_outputs=len(outputs))
