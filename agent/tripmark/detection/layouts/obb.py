"""Oriented boxes: YOLOv8's layout and then an angle. A box is held by the upright one that encloses it."""

from collections.abc import Sequence
from typing import Any

from tripmark.detection.boxes import upright
from tripmark.detection.candidates import Candidates
from tripmark.detection.inputs import InputSpec
from tripmark.detection.layouts.grid import Grid
from tripmark.detection.layouts.layout import Layout

_GRID = Grid(candidate_axis=2, other_values=5)


def _decode(outputs: Sequence[Any], _: InputSpec) -> Candidates:
    rows = outputs[0][0].T
    return Candidates(upright(rows[:, :4], rows[:, -1]), rows[:, 4:-1])


LAYOUT = Layout(_decode, _GRID.fits, _GRID)
