"""Changes to single weights."""

import numpy as np
import onnx
from onnx import numpy_helper

from tripmark.bundle.manifest import SignedModel
from tripmark_generator.tampering.weights import add, convolution_weights


def flip_signs(graph: onnx.GraphProto, _: SignedModel, count: float, rng: np.random.Generator) -> None:
    """Negate `count` convolution weights, drawn evenly from all that are not zero."""
    tensors = convolution_weights(graph)
    arrays = [numpy_helper.to_array(tensor) for tensor in tensors]
    sizes = np.array([np.count_nonzero(values) for values in arrays])
    for number in rng.choice(len(tensors), int(count), p=sizes / sizes.sum()):
        values = numpy_helper.to_array(tensors[number])
        change = np.zeros(values.shape)
        place = rng.choice(np.flatnonzero(values))
        change.flat[place] = -2 * float(values.flat[place])
        add(tensors[number], change)
