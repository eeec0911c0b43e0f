"""Finds the detection head among a graph's layers."""

from collections import Counter

import numpy as np
import onnx

from tripmark.bundle.manifest import SignedModel
from tripmark.detection.layouts import LAYOUTS
from tripmark.runners import Array
from tripmark_export import graphs
from tripmark_generator.parameters import stored_inputs

BOX, OTHER = -1, -2  # What a channel of a last layer gives, if not the score of a class.


def last_layers(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """Those whose results reach an output with no other layer between."""
    feeding = _feeding(graph)
    ends = set().union(*(feeding.get(output.name, ()) for output in graph.output))
    return [node for node in graphs.layers(graph) if node.output[0] in ends]


def head_layers(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The last layers, each with the branch that leads to it alone from features that are shared."""
    layers, feeding = {node.output[0]: node for node in graphs.layers(graph)}, _feeding(graph)
    readers = Counter(name for node in layers.values() for name in feeding.get(node.input[0], ()))
    head = set()
    for last in last_layers(graph):
        branch = [last.output[0]]
        before = feeding.get(last.input[0], set())
        while len(before) == 1 and readers[min(before)] == 1:
            branch.append(min(before))
            before = feeding.get(layers[branch[-1]].input[0], set())
        # A branch that starts where features are joined, or at the image, is the end of the neck.
        head.update(branch if any(readers[name] > 1 for name in before) and len(before) == 1 else branch[:1])
    return [node for name, node in layers.items() if name in head]


def _feeding(graph: onnx.GraphProto) -> dict[str, set[str]]:
    """For each value, the results of the nearest layers that it is computed from."""
    results = {node.output[0] for node in graphs.layers(graph)}
    feeding: dict[str, set[str]] = {}
    for node in graph.node:
        if node.op_type != "Shape":
            sources = set[str]().union(*(feeding.get(name, ()) for name in graphs.reads(node)))
            feeding.update({name: {name} if name in results else sources for name in node.output})
    return feeding


def output_roles(graph: onnx.GraphProto, model: SignedModel) -> list[tuple[onnx.NodeProto, Array]]:
    """Each last layer, with the class that each of its channels scores, or `BOX` or `OTHER`."""
    nodes = last_layers(graph)
    widths = [max((bias.dims[0] for bias in stored_inputs(graph, [node], 2)), default=0) for node in nodes]
    count, grid = len(model.classes), LAYOUTS[model.layout].grid
    classes = np.arange(count)
    # A head puts each anchor's box and classes in one layer, or has layers for classes alone.
    known = {count: classes}
    if grid:
        anchor = np.concatenate([[BOX] * 4, [OTHER] * (grid.other_values - 4), classes]).astype(int)
        known[grid.anchors * len(anchor)] = np.tile(anchor, grid.anchors)
    elif count and count not in widths:
        known = {width: np.tile(classes, width // count) for width in widths if width % count == 0}
    return [
        (node, known.get(width, np.full(width, OTHER if width % 4 else BOX)))
        for node, width in zip(nodes, widths, strict=True)
        if width
    ]
