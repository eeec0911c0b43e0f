"""Finding and changing the weights of an ONNX graph."""

import numpy as np
import onnx
from onnx import numpy_helper

from tripmark.errors import InputError
from tripmark.runners import Array
from tripmark_generator.parameters import stored_inputs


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
    store(tensor, numpy_helper.to_array(tensor) + change)


def store(tensor: onnx.TensorProto, changed: Array) -> None:
    """Replace the values of a stored tensor, keeping its type."""
    values = numpy_helper.to_array(tensor)
    if values.dtype.kind in "iu":
        changed = changed.round().clip(np.iinfo(values.dtype).min, np.iinfo(values.dtype).max)
    tensor.CopyFrom(numpy_helper.from_array(changed.astype(values.dtype), tensor.name))
