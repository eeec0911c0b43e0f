"""The default method: keyed sums of a cell's cosine coefficients, kept modulo a small range."""

from dataclasses import replace

import numpy as np

from tripmark.runners import Array
from tripmark_imagery.grid import square_cells
from tripmark_imagery.keying import Keying
from tripmark_imagery.methods import Finding, residues
from tripmark_imagery.methods.folding import GROUPS, Folding
from tripmark_imagery.methods.tag import Tag
from tripmark_imagery.methods.touch import Touch
from tripmark_imagery.methods.trial import GAIN, is_vivid, needed_powers
from tripmark_imagery.methods.wear import Wear
from tripmark_imagery.methods.zones import LAYERS, VALUES, Zones, has_color
from tripmark_imagery.scene import Form
from tripmark_imagery.subject import Subject

FALSE_ALARMS = 1e-3  # For a whole scene, were all of it as noisy as is allowed.


class Sketch:
    """A code holds the tag, the gains, the groups' residues, the wear and, with a subject, the touch."""

    def __init__(self, keying: Keying, form: Form, tolerance: float, subject: Subject | None = None) -> None:
        self.cells = square_cells(form.width, form.height)
        self._form, self._exact = form, tolerance == 0
        self._tag = Tag(keying, form, last_bit=self._exact)
        self._zones = Zones(keying, form, max(tolerance, 1))
        self._folding = Folding(keying, form, "scattered")
        self._wear = Wear(keying, form)
        self._touch = subject and Touch(keying, form, subject)
        self._chance = FALSE_ALARMS / (len(self.cells) * form.bands * LAYERS * 2 * GROUPS)
        lengths = Tag.BYTES, form.bands, form.bands * LAYERS * GROUPS * VALUES // 2, self._wear.bytes
        self._ends = np.cumsum(lengths).tolist()

    def encode(self, pixels: Array) -> bytes:
        zones, means = self._zones.measure(pixels)
        powers = np.zeros((len(zones), LAYERS), np.float32)
        groups = self._folding.fold(zones, GAIN**powers)
        if has_color(self._form) and is_vivid(groups):
            powers = needed_powers(pixels, zones, self._zones, self._folding)
            groups = self._folding.fold(zones, GAIN**powers)
        gains = GAIN**powers
        parts = [self._tag.of(pixels), residues.pack(powers), residues.encode(groups)]
        parts += [self._wear.encode(zones, means, gains, pixels.shape)]
        return b"".join(parts) + (self._touch.encode(pixels, zones, gains) if self._touch else b"")

    def compare(self, pixels: Array, code: bytes) -> Finding:
        tag, powers, groups, wear, touch = (
            code[start:end] for start, end in zip([0, *self._ends], [*self._ends, None], strict=True)
        )
        if tag == self._tag.of(pixels):
            return Finding(0, worn=False if np.ptp(pixels[0]) > 1 else None, alike=True)
        zones, means = self._zones.measure(pixels)
        gains = GAIN ** residues.unpack(powers).reshape(-1, LAYERS).astype(np.float32)
        distance = self._distance(residues.moved(self._folding.fold(zones, gains), groups))
        finding = self._wear.judge(Finding(distance), zones, means, gains, pixels.shape, wear)
        if self._exact and not finding.changed:
            finding = replace(
                finding, distance=1 + max(distance, 0.01), worn=finding.worn is not None or None
            )
        if self._touch and finding.changed:
            return replace(finding, subject=self._touch.judge(pixels, zones, gains, touch))
        return finding

    def _distance(self, moved: Array) -> float:
        """The worst of each group alone, and of each square of four, which holds an edit across zones."""
        alone = np.square(moved).sum(axis=-1).reshape(-1, 4, 4)
        pairs = alone + alone[:, [1, 2, 3, 0]]
        squares = pairs + pairs[:, :, [1, 2, 3, 0]]
        sums = (alone, VALUES), (squares, 4 * VALUES)
        return max(float(energy.max()) / residues.limit(count, self._chance) for energy, count in sums)
