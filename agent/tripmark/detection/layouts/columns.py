"""Exports with three outputs in any order: corner boxes, whole-number labels, and scores."""

from collections.abc import Sequence

import numpy as np

from tripmark.detection.detections import Detections
from tripmark.detection.inputs import InputSpec
from tripmark.detection.layouts.layout import Layout
from tripmark.runners import Array


def _decode(outputs: Sequence[Array], _: InputSpec) -> Detections:
    boxes = max(outputs, key=np.ndim)
    first, second = (output for output in outputs if output is not boxes)
    # Labels may have become floats on their way here. Scores are never all whole, unless there are none.
    labels, scores = (second, first) if (first % 1).any() or second.dtype.kind == "i" else (first, second)
    return Detections(boxes.reshape(-1, 4), labels, scores)


def _fits(outputs: Sequence[Array], rank: int) -> bool:
    return (
        sorted(map(np.ndim, outputs)) == [rank, rank, rank + 1] and max(outputs, key=np.ndim).shape[-1] == 4
    )


TORCHVISION = Layout(_decode, lambda outputs, _: _fits(outputs, 1), varies=True, background=True)
D_FINE = Layout(_decode, lambda outputs, _: _fits(outputs, 2))
