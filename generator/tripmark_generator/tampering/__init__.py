"""The table of tamperings, which serves the demo, the tests and the benchmarks."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx

from tripmark.bundle.manifest import SignedModel
from tripmark_generator.source import Source
from tripmark_generator.tampering import class_bias, single_weight, weight_noise


@dataclass(frozen=True)
class Tampering:
    """`apply` changes a graph in place, by a strength whose meaning is given by `strength`."""

    apply: Callable[[onnx.GraphProto, SignedModel, float, np.random.Generator], None]
    strength: str


TAMPERINGS = {
    "conv-noise": Tampering(weight_noise.on_convolutions, "σ of Gaussian noise on every convolution weight"),
    "sign-flip": Tampering(single_weight.flip_signs, "how many convolution weights are negated"),
    "raise-scores": Tampering(class_bias.raise_all, "logits added to the bias of every class"),
    "silence-class": Tampering(class_bias.lower_one, "logits taken from the bias of one class"),
}


def tamper(source: Source, name: str, strength: float, seed: int = 0) -> onnx.ModelProto:
    """A changed copy of the model. The same seed gives the same change."""
    changed = copy.deepcopy(source.graph)
    TAMPERINGS[name].apply(changed.graph, source.model, strength, np.random.default_rng(seed))
    return changed
