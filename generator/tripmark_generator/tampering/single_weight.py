"""Changes to single weights."""

from collections.abc import Iterator

import numpy as np
import onnx
from onnx import numpy_helper

from tripmark.bundle.manifest import SignedModel
from tripmark.errors import InputError
from tripmark.runners import Array
from tripmark_generator.tampering.weights import add, convolution_weights, store


def flip_signs(graph: onnx.GraphProto, _: SignedModel, count: float, rng: np.random.Generator) -> None:
    """Negate `count` convolution weights, drawn evenly from all that are not zero."""
    for tensor, values, place in _draw(graph, int(count), rng):
        change = np.zeros(values.shape)
        change.flat[place] = -2 * float(values.flat[place])
        add(tensor, change)


def flip_bit(graph: onnx.GraphProto, _: SignedModel, bit: float, rng: np.random.Generator) -> None:
    """Flip one bit, counted from the lowest, in a weight drawn in the same way."""
    for tensor, values, place in _draw(graph, 1, rng):
        if not 0 <= bit < 8 * values.itemsize:
            raise InputError(f"a weight of this model has no bit {bit:g}")
        values.view(f"u{values.itemsize}").flat[place] ^= 1 << int(bit)
        store(tensor, values)


def _draw(
    graph: onnx.GraphProto, count: int, rng: np.random.Generator
) -> Iterator[tuple[onnx.TensorProto, Array, int]]:
    """Each weight's tensor, a copy of its values, and its place among them."""
    tensors = convolution_weights(graph)
    sizes = np.array([np.count_nonzero(numpy_helper.to_array(tensor)) for tensor in tensors])
    for number in rng.choice(len(tensors), count, p=sizes / sizes.sum()):
        values = numpy_helper.to_array(tensors[number]).copy()
        yield tensors[number], values, rng.choice(np.flatnonzero(values))
