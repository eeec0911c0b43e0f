"""Noise, quantization and pruning, on the arrays of any network's weights."""

import math
from collections.abc import Sequence

import numpy as np

from tripmark.runners import Array


def noise(shape: Sequence[int], sigma: float, rng: np.random.Generator, share: float = 1.0) -> Array:
    """Gaussian noise to add to a tensor of this shape, on a random `share` of its values."""
    drawn = rng.normal(0, sigma, tuple(shape))
    return drawn if share >= 1 else drawn * (rng.random(drawn.shape) < share)


def quantized(values: Array, bits: int) -> Array:
    """`values` rounded to `bits`, in even steps from their lowest to their highest."""
    exact = values.astype(np.float64)
    step = (exact.max() - exact.min()) / (2**bits - 1)
    rounded: Array = exact.min() + ((exact - exact.min()) / step).round() * step if step else exact
    return rounded


def weakest_channels(kernels: Sequence[Array], fraction: float) -> list[Array]:
    """For each kernel, a mask of its output channels among the `fraction` of all with the least L1 norm.

    The norm is taken per weight, or the layer with the smallest filters would take every cut.
    At least one is chosen. A channel that is all zeros is pruned already, and does not count.
    """
    norms = [np.abs(kernel.astype(np.float64)).reshape(len(kernel), -1).mean(axis=1) for kernel in kernels]
    joined = np.concatenate(norms)
    alive = np.flatnonzero(joined)
    chosen = np.zeros(len(joined), bool)
    chosen[alive[np.argsort(joined[alive], kind="stable")[: math.ceil(fraction * len(alive))]]] = True
    return np.split(chosen, np.cumsum([len(part) for part in norms])[:-1])
