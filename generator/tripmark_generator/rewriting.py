"""Rewrites an ONNX graph, without changing its meaning, into the form that onnx2pytorch runs best."""

import copy
from collections import Counter

import onnx

_LAYERS = {"BatchNormalization", "Conv", "ConvTranspose"}


def rewrite(original: onnx.ModelProto, *, double: bool) -> onnx.ModelProto:
    """A copy for the converter. With `double`, its casts to float32 become casts to float64."""
    model = copy.deepcopy(original)
    _store_weights(model.graph)
    _join_silu(model.graph)
    for node in model.graph.node:
        for attribute in list(node.attribute):
            if attribute.name == "training_mode" and not attribute.i:  # The converter refuses it.
                node.attribute.remove(attribute)
            elif double and attribute.name == "to" and attribute.i == onnx.TensorProto.FLOAT:
                attribute.i = onnx.TensorProto.DOUBLE
    return model


def _store_weights(graph: onnx.GraphProto) -> None:
    """Layers must find their weights among the initializers. Exporters pass equal ones through Identity."""
    stored = {tensor.name: tensor for tensor in graph.initializer}
    wanted = {name for node in graph.node if node.op_type in _LAYERS for name in node.input[1:]}
    moved = set()
    for node in graph.node:
        if node.op_type == "Identity" and node.input[0] in stored:
            stored[node.output[0]] = stored[node.input[0]]
        elif node.op_type == "Constant" and node.attribute[0].name == "value":
            stored[node.output[0]] = node.attribute[0].t
        else:
            continue
        if node.output[0] in wanted:
            tensor = graph.initializer.add()
            tensor.CopyFrom(stored[node.output[0]])
            tensor.name = node.output[0]
            moved.add(tensor.name)
    _remove_producers(graph, moved)


def _join_silu(graph: onnx.GraphProto) -> None:
    """One operator for x · sigmoid(x) saves two passes over every activation."""
    readers = Counter(
        [name for node in graph.node for name in node.input] + [out.name for out in graph.output]
    )
    sigmoids = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "Sigmoid"}
    joined = set()
    for node in graph.node:
        if (
            node.op_type == "Mul"
            and sigmoids.get(node.input[1]) == node.input[0]
            and readers[node.input[1]] == 1
        ):
            node.op_type = "Swish"
            joined.add(node.input.pop())
    _remove_producers(graph, joined)


def _remove_producers(graph: onnx.GraphProto, values: set[str]) -> None:
    for position in reversed(range(len(graph.node))):
        if graph.node[position].output[0] in values:
            del graph.node[position]
