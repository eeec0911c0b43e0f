"""YOLOv5: 1 × candidates × (center x, center y, width, height, objectness, classes...)."""

from collections.abc import Sequence
from typing import Any

from tripmark.detection.candidates import Candidates
from tripmark.detection.inputs import InputSpec
from tripmark.detection.layouts.grid import Grid
from tripmark.detection.layouts.layout import Layout

_GRID = Grid(candidate_axis=1, other_values=5, anchors=3)


def _decode(outputs: Sequence[Any], _: InputSpec) -> Candidates:
    rows = outputs[0][0]
    return Candidates(rows[:, :4], rows[:, 5:] * rows[:, 4:5], objectness=rows[:, 4])


LAYOUT = Layout(_decode, _GRID.fits, _GRID)
