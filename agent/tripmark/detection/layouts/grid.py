"""Candidates that lie on a grid for each output scale, as in the YOLO families."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from tripmark.detection.inputs import InputSpec
from tripmark.runners import Array

_STRIDES = (4, 8, 16, 32, 64)
_COARSEST_START = 32  # Grids that are all coarser have so few cells that a count of classes could match one.


@dataclass(frozen=True)
class Scale:
    """One output scale: the `count` consecutive candidates that lie on a grid of `stride` pixels."""

    stride: int
    count: int


@dataclass(frozen=True)
class Grid:
    """One output of shape 1 × A × B.

    Attributes:
        candidate_axis: The axis that counts candidates. The other holds their values.
        other_values: How many of a candidate's values are not class scores.
        anchors: Candidates in each cell.
    """

    candidate_axis: int
    other_values: int
    anchors: int = 1

    def fits(self, outputs: Sequence[Array], frame: InputSpec) -> bool:
        shape = outputs[0].shape
        return (
            len(outputs) == 1
            and len(shape) == 3
            and shape[3 - self.candidate_axis] > self.other_values
            and bool(self.scales(shape[self.candidate_axis], frame))
        )

    def scales(self, candidates: int, frame: InputSpec) -> tuple[Scale, ...]:
        """The scales, finest first, that add up to this many candidates. Empty if none do."""
        grids = [
            Scale(stride, self.anchors * math.ceil(frame.height / stride) * math.ceil(frame.width / stride))
            for stride in _STRIDES
        ]
        for first, last in combinations(range(len(grids) + 1), 2):
            total = sum(grid.count for grid in grids[first:last])
            if total == candidates and grids[first].stride <= _COARSEST_START:
                return tuple(grids[first:last])
        return ()
