"""Everything random in a hash file follows from its salt and, if there is one, the secret."""

import hashlib
import hmac
import math
from codecs import BOM_UTF8
from dataclasses import dataclass, field

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from tripmark import limits
from tripmark.errors import InputError
from tripmark.files import PathLike, read_file
from tripmark.runners import Array

SALT_BYTES = 16


@dataclass(frozen=True)
class Keying:
    """Draws come from SHAKE-256, since numpy's generators may change from release to release."""

    key: bytes = field(repr=False)

    @classmethod
    def derive(cls, salt: bytes, secret: PathLike | None) -> "Keying":
        if secret is None:
            return cls(salt)
        # A hash file lets its holder try secrets, so each try is made dear.
        return cls(hashlib.scrypt(_read_secret(secret), salt=salt, n=1 << 14, r=8, p=1, dklen=32))

    def draw(self, purpose: str, count: int) -> bytes:
        return hashlib.shake_256(hmac.digest(self.key, purpose.encode(), "sha256")).digest(count)

    def uniform(self, purpose: str, *shape: int) -> Array:
        """Numbers of mean 0 and variance 1."""
        numbers = np.frombuffer(self.draw(purpose, 2 * math.prod(shape)), "<i2").reshape(shape)
        scaled: Array = (numbers + 0.5) * (math.sqrt(3) / 32768)
        return scaled

    def signs(self, purpose: str, *shape: int) -> Array:
        signs: Array = np.sign(self.uniform(purpose, *shape)).astype(np.float32)
        return signs

    def cipher(self, scene: str, codes: bytes) -> bytes:
        """AES-256 in counter mode, which both encrypts and decrypts. The signature is the authentication."""
        key = algorithms.AES(self.draw(f"cipher {scene}", 32))
        return Cipher(key, modes.CTR(bytes(16))).encryptor().update(codes)


def _read_secret(path: PathLike) -> bytes:
    least, most = limits.SECRET_BYTES
    # An editor or another system may add a line end or a byte order mark.
    secret = read_file(path, "secret", most).removeprefix(BOM_UTF8).strip()
    if len(secret) < least:
        raise InputError(f"secret {path} must hold at least {least} random characters")
    return secret
