"""YOLOX: 1 × candidates × (offset x, offset y, log width, log height, objectness, classes...), in cells."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from tripmark.detection.arrays import library, like
from tripmark.detection.candidates import Candidates
from tripmark.detection.inputs import InputSpec, Preprocessing
from tripmark.detection.layouts.grid import Grid
from tripmark.detection.layouts.layout import Layout
from tripmark.runners import Array

_GRID = Grid(candidate_axis=1, other_values=5)
_MOST_CELLS = 20  # An offset or a log size stays well under this; a box in pixels does not.


@cache
def _cells(candidates: int, frame: InputSpec) -> Array:
    """The column, row and stride of each candidate."""
    scales = []
    for scale in _GRID.scales(candidates, frame):
        rows, columns = np.divmod(np.arange(scale.count), math.ceil(frame.width / scale.stride))
        scales.append(np.stack([columns, rows, np.full(scale.count, scale.stride)], axis=1))
    return np.concatenate(scales)


def _decode(outputs: Sequence[Any], frame: InputSpec) -> Candidates:
    rows = outputs[0][0]
    cells, functions = like(rows, _cells(len(rows), frame)), library(rows)
    centered = functions.concatenate([rows[:, :2] + cells[:, :2], functions.exp(rows[:, 2:4])], axis=1)
    return Candidates(centered * cells[:, 2:], rows[:, 5:] * rows[:, 4:5], objectness=rows[:, 4])


def _fits(outputs: Sequence[Array], frame: InputSpec) -> bool:
    return _GRID.fits(outputs, frame) and bool(np.abs(outputs[0][0, :, :4]).max() < _MOST_CELLS)


LAYOUT = Layout(_decode, _fits, _GRID, Preprocessing(channels="bgr", divisor=1))
