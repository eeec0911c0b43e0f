"""A cell's 256 zones, summed under keyed signs into 16 groups."""

from typing import Literal

import numpy as np

from tripmark.runners import Array
from tripmark_imagery.keying import Keying
from tripmark_imagery.methods.zones import LAYERS, VALUES, ZONES, has_color
from tripmark_imagery.scene import Form

GROUPS = 16

Grouping = Literal["scattered", "rows", "columns"]

_ROW, _COLUMN = np.divmod(np.arange(ZONES**2), ZONES)
# Scattered, the zones of a small edit fall in groups of their own, and no group is one piece of ground.
_GROUP_OF_ZONE = {"scattered": _ROW % 4 * 4 + _COLUMN % 4, "rows": _ROW, "columns": _COLUMN}
# Color varies too little to wrap around, and would show. So some brightness, which does, is added to it.
_COVER = 0.5


class Folding:
    """Maps planes × zones × 32 to planes × layers × groups × values. Noise of 1 stays noise of 1."""

    def __init__(self, keying: Keying, form: Form, grouping: Grouping) -> None:
        self._color = has_color(form)
        members = np.equal.outer(np.arange(GROUPS), _GROUP_OF_ZONE[grouping])
        self._sums = (members / np.sqrt(ZONES**2 / GROUPS)).astype(np.float32)
        self._signs = keying.signs(f"{grouping} signs", ZONES**2, LAYERS * VALUES)
        self._cover = keying.signs(f"{grouping} cover", 2, ZONES**2, VALUES) * np.float32(_COVER)
        # Turned, a change of one value moves all 16, which cannot all wrap around to where they were.
        turn, triangle = np.linalg.qr(keying.uniform(f"{grouping} turn", VALUES, VALUES))
        self._turn = (turn * np.sign(np.diag(triangle))).astype(np.float32)

    def fold(self, zones: Array, gains: Array) -> Array:
        """`gains` (planes × layers) say how much more noise than usual this cell is allowed."""
        sums = (self._sums @ (zones * self._signs)).reshape(len(zones), GROUPS, LAYERS, VALUES)
        groups = sums.transpose(0, 2, 1, 3) / gains[..., None, None]
        if self._color:
            groups[1:3, 0] += self._sums @ (zones[0, :, :VALUES] * self._cover) / gains[0, 0]
        turned: Array = groups @ self._turn
        return turned

    def noise(self, difference: Array) -> Array:
        """The mean square that a `difference` of zones gives each group: planes × layers × groups."""
        squares = (np.square(self._sums) @ np.square(difference)).reshape(-1, GROUPS, LAYERS, VALUES)
        means: Array = squares.mean(axis=-1).transpose(0, 2, 1)
        return means
