"""Finding and changing the weights of an ONNX graph."""

from collections.abc import Iterable

import onnx
from onnx import numpy_helper

from tripmark.errors import InputError
from tripmark.runners import Array


def stored_inputs(
    graph: onnx.GraphProto, nodes: Iterable[onnx.NodeProto], position: int
) -> list[onnx.TensorProto]:
    """The weights that `nodes` take as their input at `position`, each once."""
    names = {node.input[position] for node in nodes if len(node.input) > position}
    return [tensor for tensor in graph.initializer if tensor.name in names]


def convolution_weights(graph: onnx.GraphProto) -> list[onnx.TensorProto]:
    """The stored kernel of every convolution."""
    tensors = stored_inputs(
        graph, (node for node in graph.node if node.op_type in ("Conv", "ConvInteger")), 1
    )
    if not tensors:
        raise InputError("the model has no stored convolution weights to change")
    return tensors


def add(tensor: onnx.TensorProto, change: Array) -> None:
    """Add `change` to a stored tensor, keeping its type."""
    values = numpy_helper.to_array(tensor)
    tensor.CopyFrom(numpy_helper.from_array((values + change).astype(values.dtype), tensor.name))
