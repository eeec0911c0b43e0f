"""The paper's method: AGIM-net's features, their first principal component in 128 bits, Hamming distance."""

import numpy as np

from tripmark.runners import Array
from tripmark_imagery.grid import even_cells
from tripmark_imagery.methods import Finding
from tripmark_imagery.scene import Form
from tripmark_imagery.subject import Subject

BITS = 128
THRESHOLD = 0.05

# The paper keeps each value's two lowest bits, and does not say of what step.
STEP = 1.0


class Published:
    """Whatever passes the threshold is subject-related, as in the paper."""

    def __init__(self, form: Form, tolerance: float, subject: Subject) -> None:
        self.cells = even_cells(form.width, form.height)
        self._subject, self._threshold = subject, THRESHOLD * tolerance

    def encode(self, pixels: Array) -> bytes:
        return principal_code(self._subject.outline(pixels))

    def compare(self, pixels: Array, code: bytes) -> Finding:
        return Finding(hamming(self.encode(pixels), code) / self._threshold, subject=True)


def principal_code(features: Array, step: float = STEP) -> bytes:
    """Binarize a square map of chances, score its rows on their first component, and keep 2 bits of 64."""
    binary = (features > 0.5).astype(np.float64)
    centered = binary - binary.mean(axis=0)
    component = np.linalg.eigh(centered.T @ centered)[1][:, -1]
    scores = centered @ (component if component.sum() >= 0 else -component)
    levels = np.rint(scores.reshape(BITS // 2, -1).mean(axis=1) / step).astype(int)
    return np.packbits(np.column_stack([levels >> 1 & 1, levels & 1])).tobytes()


def hamming(first: bytes, second: bytes) -> float:
    """The share of bits that differ."""
    return (int.from_bytes(first, "big") ^ int.from_bytes(second, "big")).bit_count() / BITS
