"""Tells a cell that was degraded from one that was edited. It never makes a changed cell pass.

Wear moves most of a few sampled values, and leaves the broad pattern. A small edit moves few of them, and a
large one changes the pattern.
"""

from dataclasses import replace

import numpy as np

from tripmark.runners import Array
from tripmark_imagery.keying import Keying
from tripmark_imagery.methods import Finding, residues
from tripmark_imagery.methods.zones import LAYERS, VALUES, ZONE, ZONES
from tripmark_imagery.scene import Form

_PROBES = 48  # In each layer of the first plane.
_WORN = 0.85  # The median move of the probes. JPEG 95 gives about 0.55.
_TEXTURED = 1.5

_PATTERN = 8  # Sums for each plane, of its means over 32 × 32 pixels.
_PATTERN_UNIT = 0.075  # Of the pattern's own contrast.
_ALIKE = 3.0
_LEAST_CONTRAST = {"byte": 16, "integer": 16, "float": 5000, "complex": 5000}  # In levels.


class Wear:
    """`shape` is that of a cell's pixels; zones, means and gains are the sketch's own."""

    def __init__(self, keying: Keying, form: Form) -> None:
        rows, columns, values = np.frombuffer(keying.draw("probes", 3 * LAYERS * _PROBES), np.uint8).reshape(
            3, LAYERS, _PROBES
        )
        self._rows, self._columns = rows.astype(int), columns.astype(int)
        self._values = 4 + values % 12 + VALUES * np.arange(LAYERS)[:, None]  # The first four are means.
        self._sums = keying.uniform("pattern", ZONES // 2, ZONES // 2, _PATTERN).repeat(2, 0).repeat(2, 1)
        self._contrast = _LEAST_CONTRAST[form.values]
        self.bytes = (LAYERS * _PROBES + form.bands * _PATTERN) // 2

    def encode(self, zones: Array, means: Array, gains: Array, shape: tuple[int, ...]) -> bytes:
        return residues.encode(np.append(self._probes(zones, gains, shape), self._pattern(means, shape)))

    def judge(
        self, finding: Finding, zones: Array, means: Array, gains: Array, shape: tuple[int, ...], code: bytes
    ) -> Finding:
        probes = self._probes(zones, gains, shape)
        moved = residues.moved(np.append(probes, self._pattern(means, shape)), code)
        noise = np.sort(np.abs(moved[: probes.size]).reshape(probes.shape))[:, _PROBES // 2].max()
        shows = finding.changed or np.count_nonzero(np.abs(probes[0]) > _TEXTURED) > _PROBES // 2
        alike = np.square(moved[probes.size :]).reshape(-1, _PATTERN).mean(axis=1).max() < _ALIKE**2
        return replace(finding, worn=bool(noise > _WORN) if shows and alike else None, alike=bool(alike))

    def _probes(self, zones: Array, gains: Array, shape: tuple[int, ...]) -> Array:
        rows, columns = (-(-size // ZONE) for size in shape[1:])
        places = self._rows % rows * ZONES + self._columns % columns
        probes: Array = zones[0, places, self._values] / gains[0, :, None]
        return probes

    def _pattern(self, means: Array, shape: tuple[int, ...]) -> Array:
        rows, columns = (max(size // ZONE, 1) for size in shape[1:])
        means = means.reshape(-1, ZONES, ZONES)[:, :rows, :columns].reshape(len(means), -1)
        level = means.mean(axis=1, keepdims=True)
        sums = (
            (means - level) @ self._sums[:rows, :columns].reshape(-1, _PATTERN) / np.sqrt(4 * rows * columns)
        )
        contrast = np.sqrt(np.square(means - level).mean(axis=1, keepdims=True) + self._contrast**2)
        pattern: Array = (sums / contrast + level / self._contrast) / _PATTERN_UNIT
        return pattern
