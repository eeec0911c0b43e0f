"""YOLOv8 and YOLO11: 1 × (center x, center y, width, height, classes...) × candidates."""

from collections.abc import Sequence
from typing import Any

from tripmark.detection.candidates import Candidates
from tripmark.detection.inputs import InputSpec
from tripmark.detection.layouts.grid import Grid
from tripmark.detection.layouts.layout import Layout

_GRID = Grid(candidate_axis=2, other_values=4)


def _decode(outputs: Sequence[Any], _: InputSpec) -> Candidates:
    rows = outputs[0][0].T
    return Candidates(rows[:, :4], rows[:, 4:])


LAYOUT = Layout(_decode, _GRID.fits, _GRID)
