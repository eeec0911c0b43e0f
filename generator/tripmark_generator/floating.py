"""Lifts a half-precision, quantized or uint8 graph to plain FP32, which has gradients."""

import copy

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tripmark.runners import Array


def to_float(original: onnx.ModelProto) -> onnx.ModelProto:
    """A copy with the same weights, in which no activation is rounded."""
    model = copy.deepcopy(original)
    graph = model.graph
    del graph.value_info[:]
    for value in (*graph.input, *graph.output):
        if value.type.tensor_type.elem_type in (TensorProto.FLOAT16, TensorProto.UINT8):
            value.type.tensor_type.elem_type = TensorProto.FLOAT
    for tensor in (*graph.initializer, *(attribute.t for node in graph.node for attribute in node.attribute)):
        if tensor.data_type == TensorProto.FLOAT16:
            tensor.CopyFrom(
                numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name)
            )
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        if attribute.name == "to" and attribute.i == TensorProto.FLOAT16:
            attribute.i = TensorProto.FLOAT
    _dequantize(graph)
    return model


def _dequantize(graph: onnx.GraphProto) -> None:
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    nodes = []

    def store(name: str, values: Array) -> str:
        graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), name))
        return name

    def centered(node: onnx.NodeProto, position: int, zero: int, axis: int) -> Array:
        values = stored[node.input[position]].astype(np.float32)
        return (
            values - _along(stored[node.input[zero]], values, axis)
            if any(node.input[zero : zero + 1])
            else values
        )

    for node in map(copy.deepcopy, graph.node):
        kind, result = node.op_type, node.output[0]
        if kind == "DequantizeLinear" and node.input[0] in stored:
            axis = next((attribute.i for attribute in node.attribute if attribute.name == "axis"), 1)
            values = centered(node, 0, 2, axis)
            store(result, values * _along(stored[node.input[1]], values, axis))
        elif kind in ("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"):
            nodes.append(helper.make_node("Identity", node.input[:1], [result]))
            if kind == "DynamicQuantizeLinear":
                store(node.output[1], np.ones(()))  # The scale of an activation that is left as it is.
        elif kind in ("ConvInteger", "MatMulInteger") and node.input[1] in stored:
            weights = store(f"{result}/weights", centered(node, 1, 3, 0 if kind == "ConvInteger" else -1))
            node.op_type, node.input[1:] = kind.removesuffix("Integer"), [weights]
            nodes.append(node)
        else:
            nodes.append(node)
    del graph.node[:]
    graph.node.extend(nodes)


def _along(parameter: Array, values: Array, axis: int) -> Array:
    """A scale or zero point, for a whole tensor or for each slice, shaped to go with `values`."""
    shape = np.ones(values.ndim, int)
    if parameter.size > 1:
        shape[axis] = parameter.size
    return parameter.reshape(shape)
