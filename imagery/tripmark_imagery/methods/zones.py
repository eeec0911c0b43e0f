"""A cell as 16 × 16 zones, each measured in units of the noise that an honest copy may add to it."""

import numpy as np

from tripmark.runners import Array
from tripmark_imagery.fusion import LUMA
from tripmark_imagery.grid import SIDE
from tripmark_imagery.keying import Keying
from tripmark_imagery.scene import Form

ZONE = 16  # Pixels a side: one unit of a JPEG at 4:2:0.
ZONES = SIDE // ZONE  # To a side of a cell.
LAYERS = 2  # Coarse and fine.
VALUES = 16  # In each layer of a zone.

_BLOCK = 8
_YCBCR = np.array([LUMA, (-0.168736, -0.331264, 0.5), (0.5, -0.418688, -0.081312)])

# The noise of JPEG 95, with a margin, in orthonormal cosine coefficients: of a block's mean, of its three
# slopes, and as a factor on `_fine_noise`. A mean has room for the bias that rounding gives flat ground.
_NOISE = (4.5, 0.7, 0.9)
_CHROMA_NOISE = (4.5, 3.6, 2.0)

# Floats have no step of their own, so they are measured by ratio: one level is 1 part in 100,000.
_FLOAT_LEVELS, _FLOAT_ZERO, _FLOAT_BEYOND = 1e5, 1e-20, 1000


def has_color(form: Form) -> bool:
    """Whether JPEG would treat the scene's color apart from its brightness."""
    return form.values == "byte" and form.colors == 3


class Zones:
    """Measures the cells of scenes of one form. With color, the first three planes are Y, Cb and Cr."""

    def __init__(self, keying: Keying, form: Form, tolerance: float) -> None:
        self._floats = form.values in ("float", "complex")
        self._type = np.float32 if form.values == "byte" else np.float64
        self._basis = _basis(keying).astype(self._type)
        self._planes = np.eye(form.bands, dtype=self._type)
        noise = np.array([_NOISE] * form.bands)
        if has_color(form):
            self._planes[:3, :3], noise[1:3] = _YCBCR, _CHROMA_NOISE
        self._weights = np.repeat(1 / noise / tolerance, (4, 12, VALUES), axis=1)[:, None].astype(self._type)

    def measure(self, pixels: Array) -> tuple[Array, Array]:
        """For bands × height × width: the values (planes × zones × 32), and the means (planes × zones)."""
        raw = np.stack([self._levels(_by_zone(band)) @ self._basis for band in pixels])
        planes = (self._planes @ raw.reshape(len(raw), -1)).reshape(raw.shape)
        return planes * self._weights, planes[..., :4] @ np.full(4, 1 / 4 / _BLOCK, self._type)

    def _levels(self, zones: Array) -> Array:
        levels: Array = zones.astype(self._type)
        if self._floats:
            logs = np.arcsinh(levels / _FLOAT_ZERO).clip(-_FLOAT_BEYOND, _FLOAT_BEYOND)
            levels = np.nan_to_num(logs, nan=2 * _FLOAT_BEYOND) * _FLOAT_LEVELS
        return levels


def _by_zone(band: Array) -> Array:
    """Zones × their pixels. A cell at the scene's edge is filled with zeros."""
    if band.shape != (SIDE, SIDE):
        whole = np.zeros((SIDE, SIDE), band.dtype)
        whole[: band.shape[0], : band.shape[1]] = band
        band = whole
    # Moving a zone's row as one item is several times faster than moving its pixels.
    rows = np.ascontiguousarray(band).view(f"V{ZONE * band.itemsize}").reshape(ZONES, ZONE, ZONES)
    return rows.transpose(0, 2, 1).copy().view(band.dtype).reshape(ZONES**2, ZONE**2)


def _basis(keying: Keying) -> Array:
    """A zone's pixels × 32: the means and slopes of its four blocks, then keyed sums of all finer detail.

    Between them they span every pattern, so no edit is safe from a key that its maker does not know.
    """
    steps = np.arange(_BLOCK)
    cosines = np.cos(np.pi * np.outer(steps + 0.5, steps) / _BLOCK) * np.where(steps, 0.5, _BLOCK**-0.5)
    blocks = np.kron(np.eye(ZONE // _BLOCK), cosines)
    patterns = np.kron(blocks, blocks)
    down, across = (np.ravel(index % _BLOCK) for index in np.indices((ZONE, ZONE)))
    coarse, mean = np.maximum(down, across) < 2, down + across == 0
    fine = patterns[:, ~coarse] / _fine_noise(down + across)[~coarse]
    sums = fine @ keying.uniform("detail", fine.shape[1], VALUES) / np.sqrt(fine.shape[1])
    return np.hstack([patterns[:, mean], patterns[:, coarse & ~mean], sums])


def _fine_noise(frequency: Array) -> Array:
    """JPEG's steps grow with frequency, and level off."""
    noise: Array = np.clip(0.35 * frequency - 0.3, 0.6, 3)
    return noise
