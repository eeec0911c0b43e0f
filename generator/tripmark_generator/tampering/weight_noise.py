"""Random changes to many weights at once."""

import numpy as np
import onnx

from tripmark.bundle.manifest import SignedModel
from tripmark.errors import InputError
from tripmark_generator.tampering.weights import add, stored_inputs


def on_convolutions(graph: onnx.GraphProto, _: SignedModel, sigma: float, rng: np.random.Generator) -> None:
    """Add Gaussian noise to every convolution's weights."""
    tensors = stored_inputs(graph, (node for node in graph.node if node.op_type == "Conv"), 1)
    if not tensors:
        raise InputError("the model has no stored convolution weights to change")
    for tensor in tensors:
        add(tensor, rng.normal(0, sigma, tuple(tensor.dims)))
