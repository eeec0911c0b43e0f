"""The frame of a challenge. Both sides derive it in whole numbers, so they agree on every machine."""

import hashlib
from collections.abc import Sequence

import numpy as np

from tripmark.bundle.container import Frame
from tripmark.runners import Array
from tripmark.terms import PRECISIONS

_BLOCK = 128  # Pixels that share one blend of the twins.
_STRIDE = 32  # Moved by a multiple of a detector's stride, a trigger stays one.
_NOISE = 8  # Levels either way.


def secret(frames: Sequence[Frame], seed: bytes, purpose: str, size: int) -> bytes:
    """Random bytes. The seed travels, so they also depend on what only the holders of the bundle know."""
    known = hashlib.sha256(frames[0].pixels.data).digest()
    return hashlib.shake_256(f"tripmark:{purpose}\n".encode() + known + seed).digest(size)


def vary(frames: Sequence[Frame], seed: bytes) -> Array:
    """Blend two of a bundle's frames block by block, add noise, and roll the whole to a new place.

    The twins of the coarsest precision lie furthest apart, so their blends spread the scores most widely.
    """
    coarsest = max((frame.precision for frame in frames), key=PRECISIONS.index)
    sources = [frame.pixels for frame in frames if frame.precision == coarsest]
    height, width, _ = shape = sources[0].shape
    rows, columns = -(-height // _BLOCK), -(-width // _BLOCK)
    draws = np.frombuffer(secret(frames, seed, "frame", 3 + rows * columns + sources[0].size), np.uint8)
    (choice, down, right), blends, noise = np.split(draws.astype(np.int32), [3, 3 + rows * columns])
    first = 2 * choice % len(sources)
    one, other = sources[first], sources[(first + 1) % len(sources)]
    weights = blends.reshape(rows, columns, 1).repeat(_BLOCK, 0).repeat(_BLOCK, 1)[:height, :width]
    # At most half of the second twin, in which nothing is detected.
    pixels = one + (other.astype(np.int32) - one) * weights // 512
    pixels += noise.reshape(shape) % (2 * _NOISE + 1) - _NOISE
    rolled: Array = np.roll(pixels.clip(0, 255).astype(np.uint8), (down * _STRIDE, right * _STRIDE), (0, 1))
    return rolled
