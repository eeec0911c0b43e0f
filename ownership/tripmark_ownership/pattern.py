"""What a marked model must answer: the pictures, the bit string and its places.

All of it is drawn from a hash of the whole evidence, the triggers' pixels included. So the questions are
fixed before the answers are known, and whoever tunes a question to a model draws new answers by doing so.
Only changing the model can make them agree.
"""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from tripmark.runners import Array
from tripmark_ownership.evidence import Evidence
from tripmark_ownership.pictures import cell_means

GRID = 16  # A picture's cells, each way. Each is one bit.
SPATIAL_BITS = 128
PLACE_SIDE = 4  # In pixels. Many networks predict at a quarter of the image's size.
# Places lie in the corners. A convolutional network knows where it is only from its padding.
_CORNER_BLOCKS = (0, 1, 2, 3, -4, -3, -2, -1)


@dataclass(frozen=True, eq=False)
class Pattern:
    """The secret answers for one marked copy.

    Attributes:
        cells: Triggers × 16 × 16. True is foreground.
        bits: The spatial bit string.
        places: The location key, 2 × bits: two neighboring squares for each bit, numbered row by row. The bit
            is set where the model leans more to the foreground in the first than in the second.
    """

    shape: tuple[int, int]
    cells: Array
    bits: Array
    places: Array

    @property
    def pictures(self) -> Array:
        """Triggers × height × width, boolean."""
        return self.cells.repeat(self.shape[0] // GRID, 1).repeat(self.shape[1] // GRID, 2)

    def at_places(self, values: Any) -> Any:
        """The means of maps (count × height × width) as count × 2 × bits. For numpy and torch alike."""
        return cell_means(values, PLACE_SIDE, PLACE_SIDE).reshape(len(values), -1)[:, self.places]


def derive(evidence: Evidence) -> Pattern:
    """The pattern of this evidence. It uses no library's random numbers, which could change."""
    shape, count = evidence.header.input.frame_shape[:2], evidence.header.triggers
    sizes = (count * GRID * GRID, SPATIAL_BITS, SPATIAL_BITS // 2)
    stream = hashlib.shake_256(b"tripmark:pattern\n" + evidence.content).digest(sum(sizes) // 8)
    drawn = np.unpackbits(np.frombuffer(stream, np.uint8)).astype(bool)
    cells, bits, upright = np.split(drawn, np.cumsum(sizes[:-1]))
    return Pattern(shape, cells.reshape(count, GRID, GRID), bits, _places(shape, upright))


def _places(shape: tuple[int, int], upright: Array) -> Array:
    """Cut each block of 2 × 2 squares into two pairs, upright or level."""
    height, width = shape[0] // PLACE_SIDE, shape[1] // PLACE_SIDE
    doubled = 2 * np.array(_CORNER_BLOCKS)
    corners = ((doubled % height)[:, None] * width + doubled % width).ravel()
    along, across = np.where(upright, width, 1), np.where(upright, 1, width)
    first = np.stack([corners, corners + across], 1)
    return np.stack([first.ravel(), (first + along[:, None]).ravel()])
