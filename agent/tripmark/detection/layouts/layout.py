"""What Tripmark needs to know of a family of detectors."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from tripmark.detection.candidates import Candidates
from tripmark.detection.inputs import InputSpec

_STRIDES = (4, 8, 16, 32, 64)
_COARSEST_START = 32  # Grids that are all coarser have so few cells that a count of classes could match one.


@dataclass(frozen=True)
class Scale:
    """One output scale: the `count` consecutive candidates that lie on a grid of `stride` pixels."""

    stride: int
    count: int


@dataclass(frozen=True)
class Layout:
    """How one output of shape 1 × A × B holds a grid of candidates for each scale.

    Attributes:
        decode: Turns the outputs into candidates. It serves numpy arrays and torch tensors alike.
        candidate_axis: The axis of the output that counts candidates. The other holds their values.
        leading_values: How many of a candidate's values come before its class scores.
        anchors: Candidates in each cell of a grid.
    """

    decode: Callable[[Sequence[Any]], Candidates]
    candidate_axis: int
    leading_values: int
    anchors: int

    def class_count(self, shape: Sequence[int]) -> int:
        """The number of classes in an output of this shape."""
        return shape[3 - self.candidate_axis] - self.leading_values

    def scales(self, shape: Sequence[int], frame: InputSpec) -> tuple[Scale, ...]:
        """The scales, finest first, that add up to an output of this shape. Empty if none do."""
        grids = [
            Scale(stride, self.anchors * math.ceil(frame.height / stride) * math.ceil(frame.width / stride))
            for stride in _STRIDES
        ]
        for first, last in combinations(range(len(grids) + 1), 2):
            total = sum(grid.count for grid in grids[first:last])
            if total == shape[self.candidate_axis] and grids[first].stride <= _COARSEST_START:
                return tuple(grids[first:last])
        return ()
