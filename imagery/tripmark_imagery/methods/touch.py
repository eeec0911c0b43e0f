"""Whether a change touches the subject: it altered the subject's map, or it lies on the subject."""

import numpy as np

from tripmark.runners import Array
from tripmark_imagery.keying import Keying
from tripmark_imagery.methods import residues
from tripmark_imagery.methods.folding import GROUPS, Folding
from tripmark_imagery.methods.zones import VALUES, ZONE, ZONES
from tripmark_imagery.scene import Form
from tripmark_imagery.subject import Subject

# Chances from this range count in part. Where the network is unsure, they waver with any edit nearby.
_UNSURE = (0.375, 0.625)

# The map itself would be a picture, so it too is kept as keyed sums, of its means over 8 × 8 pixels.
_MAP_SIDE, _MAP_SUMS = 32, 64
_MAP_UNIT = 0.5
_MAP_CHANGE = 1.5  # The root of the summed squares of those means' changes.

_STRAY = 1e-4  # The chance that honest noise marks a row or a column.
_ON_SUBJECT = 0.5  # The share of a changed zone that the subject must cover.


class Touch:
    """The rows and the columns of zones are sketched too. Where changed ones cross is where a change lies."""

    def __init__(self, keying: Keying, form: Form, subject: Subject) -> None:
        self._subject = subject
        self._strips = Folding(keying, form, "rows"), Folding(keying, form, "columns")
        self._sums = keying.uniform("map", _MAP_SIDE**2, _MAP_SUMS) / _MAP_UNIT

    def encode(self, pixels: Array, zones: Array, gains: Array) -> bytes:
        sums = self._map_sums(self._map(pixels))
        return residues.encode(sums) + residues.encode(self._fold(zones, gains))

    def judge(self, pixels: Array, zones: Array, gains: Array, code: bytes) -> bool:
        area = self._map(pixels)
        moved = residues.moved(self._map_sums(area), code[: _MAP_SUMS // 2])
        strips = residues.moved(self._fold(zones, gains), code[_MAP_SUMS // 2 :])
        energy = np.square(strips).sum(axis=-1).reshape(2, -1, GROUPS).max(axis=1)
        # A change too faint to mark any row, or any column, could lie in all of them.
        rows, columns = (marked | ~marked.any() for marked in energy > residues.limit(VALUES, _STRAY))
        cover = area.reshape(ZONES, ZONE, ZONES, ZONE).mean(axis=(1, 3))[rows][:, columns]
        return bool(np.sqrt(np.square(moved).mean()) * _MAP_UNIT >= _MAP_CHANGE or cover.max() >= _ON_SUBJECT)

    def _map(self, pixels: Array) -> Array:
        low, high = _UNSURE
        return ((self._subject.area(pixels) - low) / (high - low)).clip(0, 1)

    def _fold(self, zones: Array, gains: Array) -> Array:
        return np.stack([strips.fold(zones, gains) for strips in self._strips])

    def _map_sums(self, area: Array) -> Array:
        block = len(area) // _MAP_SIDE
        sums: Array = area.reshape(_MAP_SIDE, block, _MAP_SIDE, block).mean(axis=(1, 3)).ravel() @ self._sums
        return sums
