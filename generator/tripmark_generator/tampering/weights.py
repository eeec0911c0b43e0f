"""Finding and changing the weights of an ONNX graph."""

from collections.abc import Iterable

import numpy as np
import onnx
from onnx import numpy_helper

from tripmark.errors import InputError
from tripmark.runners import Array

_PASSING = ("Identity", "QuantizeLinear", "DequantizeLinear")  # A weight may come through these.


def stored_inputs(
    graph: onnx.GraphProto, nodes: Iterable[onnx.NodeProto], position: int
) -> list[onnx.TensorProto]:
    """The weights that `nodes` take as their input at `position`, each once."""
    names = {node.input[position] for node in nodes if len(node.input) > position}
    for node in reversed(graph.node):
        if node.op_type in _PASSING and node.output[0] in names:
            names.add(node.input[0])
    return [tensor for tensor in graph.initializer if tensor.name in names]


def convolution_weights(graph: onnx.GraphProto) -> list[onnx.TensorProto]:
    """The stored kernel of every convolution, quantized or not."""
    tensors = stored_inputs(
        graph, (node for node in graph.node if node.op_type in ("Conv", "ConvInteger")), 1
    )
    if not tensors:
        raise InputError("the model has no stored convolution weights to change")
    return tensors


def add(tensor: onnx.TensorProto, change: Array) -> None:
    """Add `change` to a stored tensor, keeping its type."""
    values = numpy_helper.to_array(tensor)
    changed = values + change
    if values.dtype.kind in "iu":
        changed = changed.round().clip(np.iinfo(values.dtype).min, np.iinfo(values.dtype).max)
    tensor.CopyFrom(numpy_helper.from_array(changed.astype(values.dtype), tensor.name))
