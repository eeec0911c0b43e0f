"""Numbers kept modulo a small range: enough to tell whether they moved, too little to tell what they were."""

from functools import cache
from statistics import NormalDist

import numpy as np

from tripmark.runners import Array

# Values are in units of their honest noise. Four bits of this step wrap around every 20 units.
STEP = 1.25
_LEVELS = 16
_ROUNDING_VARIANCE = STEP**2 / 12


def pack(digits: Array) -> bytes:
    """Whole numbers, modulo 16, two to a byte."""
    small = digits.ravel().astype(np.int64).astype(np.uint8) & 15
    return bytes((small[::2] << 4 | small[1::2]).data)


def unpack(code: bytes) -> Array:
    pairs = np.frombuffer(code, np.uint8)
    return np.column_stack([pairs >> 4, pairs & 15]).ravel()


def encode(values: Array) -> bytes:
    return pack(np.rint(values / STEP))


def moved(values: Array, code: bytes) -> Array:
    """How far `values` lie from those that were encoded, the short way round. NaN is as far as can be."""
    turns = (values / STEP - unpack(code).reshape(values.shape)) / _LEVELS
    # A value too large to keep its fraction would otherwise seem not to have moved.
    distance: Array = np.where(
        np.abs(turns) < 1 / np.finfo(turns.dtype).resolution, turns - np.rint(turns), 0.5
    )
    return distance * (_LEVELS * STEP)


@cache
def limit(count: int, chance: float) -> float:
    """The sum of `count` squares that honest noise passes with this chance (Wilson and Hilferty)."""
    spread = 2 / (9 * count)
    root = 1 - spread - NormalDist().inv_cdf(chance) * spread**0.5
    return float(count * root**3 * (1 + _ROUNDING_VARIANCE))
