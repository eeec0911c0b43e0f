"""Random changes to many weights at once."""

import numpy as np
import onnx

from tripmark.bundle.manifest import SignedModel
from tripmark_generator.tampering.weights import add, convolution_weights


def on_convolutions(graph: onnx.GraphProto, _: SignedModel, sigma: float, rng: np.random.Generator) -> None:
    """Add Gaussian noise to every convolution's weights."""
    for tensor in convolution_weights(graph):
        add(tensor, rng.normal(0, sigma, tuple(tensor.dims)))
