"""An exact check of a cell, so that a lossless copy passes whatever was written into its last bits."""

import numpy as np
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from tripmark.runners import Array
from tripmark_imagery.keying import Keying
from tripmark_imagery.scene import Form


class Tag:
    """GMAC, which is five times as fast as SHA-256. One nonce serves all, as tags are stored encrypted."""

    BYTES = 16

    def __init__(self, keying: Keying, form: Form, *, last_bit: bool) -> None:
        self._cipher = AESGCM(keying.draw("tag", 32))
        self._values, self._last_bit = form.values, last_bit

    def of(self, pixels: Array) -> bytes:
        """The same for the same numbers in any type."""
        if self._values == "byte" and (pixels.dtype == np.uint8 or (pixels == pixels.astype(np.uint8)).all()):
            plain = pixels.astype(np.uint8, copy=False) & (255 if self._last_bit else 254)
        elif self._values == "integer" and (pixels.dtype.kind != "f" or (pixels % 1 == 0).all()):
            plain = pixels.astype("<i8") & (-1 if self._last_bit else -2)
        else:
            plain = np.where(np.isnan(pixels), np.nan, pixels.astype("<f8") + 0.0)
        kind = plain.dtype.kind.encode().ljust(12)
        return self._cipher.encrypt(kind, b"", np.ascontiguousarray(plain).data.cast("B"))
