"""The cells into which a scene is cut."""

from itertools import pairwise
from typing import NamedTuple

SIDE = 256


class Cell(NamedTuple):
    """A window of the scene, in pixels from its top left corner."""

    x: int
    y: int
    width: int
    height: int


def square_cells(width: int, height: int) -> list[Cell]:
    """Cells of `SIDE`, row by row, smaller at the right and the bottom. They line up with JPEG's blocks."""
    return _cells(*([*range(0, size, SIDE), size] for size in (width, height)))


def even_cells(width: int, height: int) -> list[Cell]:
    """The paper's grid: equal cells, from `SIDE` to just under twice that."""
    counts = [(size, max(size // SIDE, 1)) for size in (width, height)]
    return _cells(*([size * step // count for step in range(count + 1)] for size, count in counts))


def _cells(columns: list[int], rows: list[int]) -> list[Cell]:
    return [
        Cell(left, top, right - left, bottom - top)
        for top, bottom in pairwise(rows)
        for left, right in pairwise(columns)
    ]
