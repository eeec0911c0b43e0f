"""Cuts a model that chooses its own detections where it still holds every candidate.

Exporters write NMS and top-k in many ways, so the place is found by value: the tensors that hold the very
scores and boxes that come out at the end, and that no choice has reordered yet.
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tripmark.detection.boxes import clip, to_corners
from tripmark.detection.detections import Detections
from tripmark.detection.inputs import InputSpec
from tripmark.detection.layouts import LAYOUTS
from tripmark.runners import Array
from tripmark.runners.model_file import ModelFile
from tripmark.runners.onnx import OnnxRunner
from tripmark_export import graphs
from tripmark_generator.source import Source

_CHOOSING = {"TopK", "NonMaxSuppression", "NonZero", "ArgMax"}
_SAME_SCORE, _SAME_PIXEL = 1e-6, 1e-2


@dataclass(frozen=True, eq=False)
class _Table:
    """A tensor of the graph, read as candidates × values. `across` if it holds them the other way round."""

    name: str
    values: Array
    across: bool


def cut_before_choice(
    source: Source, graph: onnx.ModelProto, frame: InputSpec, probe: Array
) -> onnx.ModelProto | None:
    """`graph` up to its candidates, in YOLOv8's layout. The model must detect something in `probe`."""
    exposed = onnx.shape_inference.infer_shapes(graph)
    kept, names = len(exposed.graph.output), _unchosen_tail(exposed.graph)
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    runner = OnnxRunner(ModelFile(exposed.SerializeToString()), optimize=False)
    batch = (runner.inputs[0].shape[0] or 1) if frame.batched else 1
    outputs = runner.run([tensor.repeat(batch, axis=0) for tensor in frame.prepare(probe)])
    layout = LAYOUTS[source.model.layout]
    found = layout.decode([output[:1] if batch > 1 else output for output in outputs[:kept]], frame)
    assert isinstance(found, Detections) and found.scores is not None
    tables = list(_tables(names, outputs[kept:], batch))
    for scores in tables:
        if len(found) and scores.values.shape[1] > found.classes.max():
            fitting = (
                np.abs(scores.values[:, found.classes.astype(int)] - found.scores)
                <= _SAME_SCORE * found.scores
            )
            if fitting.any(axis=0).all() and (boxes := _find_boxes(tables, fitting, found, frame)):
                return _join(graph, *boxes, scores, batch, layout.background)
    return None


def _unchosen_tail(graph: onnx.GraphProto) -> list[str]:
    """Float values that follow the last layers, and precede any choice."""
    floats = {
        value.name for value in graph.value_info if value.type.tensor_type.elem_type == TensorProto.FLOAT
    }
    early = graphs.needed_for(graph, [node.input[0] for node in graphs.layers(graph)])
    chosen: set[str] = set()
    for node in graph.node:
        if node.op_type in _CHOOSING or not chosen.isdisjoint(graphs.reads(node)):
            chosen.update(node.output)
    return [name for node in graph.node for name in node.output if name in floats - early - chosen]


def _tables(names: list[str], tensors: list[Array], batch: int) -> Iterator[_Table]:
    for name, tensor in zip(names, tensors, strict=True):
        if tensor.ndim == 3 and len(tensor) == batch:
            yield from (_Table(name, tensor[0], False), _Table(name, tensor[0].T, True))
        elif tensor.ndim == 2 and batch == 1:
            yield from (_Table(name, tensor, False), _Table(name, tensor.T, True))


def _find_boxes(
    tables: list[_Table], fitting: Array, found: Detections, frame: InputSpec
) -> tuple[_Table, bool] | None:
    """The table in which each detection has its box at a row where its score is, and whether in corners."""
    rows, detections = np.nonzero(fitting)
    for table in (table for table in tables if table.values.shape == (len(fitting), 4)):
        for corners in (True, False):
            boxes = clip(table.values[rows] if corners else to_corners(table.values[rows]), frame)
            same = np.abs(boxes - clip(found.boxes[detections], frame)).max(axis=1) <= _SAME_PIXEL
            if len(np.unique(detections[same])) == len(found):
                return table, corners
    return None


def _join(
    original: onnx.ModelProto, boxes: _Table, corners: bool, scores: _Table, batch: int, background: bool
) -> onnx.ModelProto:
    model = copy.deepcopy(original)
    graph = model.graph

    def add(kind: str, *inputs: str | Array, **attributes: object) -> str:
        name = f"candidates/{len(graph.node)}"
        names = [value if isinstance(value, str) else f"{name}/{place}" for place, value in enumerate(inputs)]
        graph.initializer.extend(
            numpy_helper.from_array(value, label)
            for value, label in zip(inputs, names, strict=True)
            if not isinstance(value, str)
        )
        graph.node.append(helper.make_node(kind, names, [name], **attributes))  # type: ignore[arg-type]
        return name

    def by_value(table: _Table) -> str:
        shape = table.values.T.shape if table.across else table.values.shape
        shaped = add("Reshape", table.name, np.array([batch, *shape], np.int64))
        return shaped if table.across else add("Transpose", shaped, perm=[0, 2, 1])

    centered, by_class = by_value(boxes), by_value(scores)
    if corners:
        low, high = (
            add("Slice", centered, *np.array([[first], [first + 2], [1]], np.int64)) for first in (0, 2)
        )
        center = add("Mul", add("Add", low, high), np.array(0.5, np.float32))
        centered = add("Concat", center, add("Sub", high, low), axis=1)
    if background:
        by_class = add("Mul", by_class, (np.arange(scores.values.shape[1]) > 0).astype(np.float32)[:, None])
    output = add("Concat", centered, by_class, axis=1)

    needed = graphs.needed_for(graph, [output])
    nodes = [node for node in graph.node if not needed.isdisjoint(node.output)]
    weights = [tensor for tensor in graph.initializer if tensor.name in needed]
    shape = [batch, 4 + scores.values.shape[1], len(scores.values)]
    outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, shape)]
    taken = {port.name for port in graphs.inputs(graph)}
    graph.CopyFrom(
        helper.make_graph(nodes, graph.name, [i for i in graph.input if i.name in taken], outputs, weights)
    )
    return model
