"""Another model in the place of the signed one."""

import numpy as np
import onnx
from onnx import numpy_helper

from tripmark.bundle.manifest import SignedModel
from tripmark_generator.tampering.weights import convolution_weights, store


def swap(graph: onnx.GraphProto, _: SignedModel, fraction: float, rng: np.random.Generator) -> None:
    """Deal out the weights of a `fraction` of the convolutions anew. Size and statistics stay the same."""
    tensors = convolution_weights(graph)
    for number in rng.permutation(len(tensors))[: max(round(fraction * len(tensors)), 1)]:
        values = numpy_helper.to_array(tensors[number])
        store(tensors[number], rng.permutation(values.ravel()).reshape(values.shape))
