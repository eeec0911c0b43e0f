"""A device's answer to a challenge, sealed so that only the holders of the bundle can read it."""

import os
from dataclasses import dataclass

import msgspec
import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from tripmark import limits
from tripmark.bundle.container import Bundle
from tripmark.checking.targets import Target
from tripmark.checking.variation import secret, vary
from tripmark.detection.candidates import Candidates
from tripmark.detection.detections import Detections
from tripmark.detection.nms import suppress
from tripmark.errors import BadAnswerError, InputError
from tripmark.terms import Precision

FLOOR = 0.6  # Of the bundle's threshold. Lower scores take no part in a challenge.
_NONCE_BYTES = 12


@dataclass(frozen=True)
class Answer:
    """What the detector found, the precision that it runs at, and the score under which it shows nothing."""

    found: Detections
    precision: Precision
    threshold: float


class _Packed(msgspec.Struct, array_like=True):
    precision: Precision
    threshold: float
    scored: bool
    rows: bytes  # float32: four corners, the class, and the score if there is one.


def answer(
    bundle: Bundle, target: Target, seed: bytes, precision: Precision, threshold: float | None
) -> bytes:
    """Show `target` the frame of this seed, and seal what it finds. `threshold` is as for a check."""
    found = target.observe(vary(bundle.frames, seed))
    if isinstance(found, Candidates):
        shown = FLOOR * bundle.manifest.threshold
        found = suppress(found, shown)
    else:
        declared = getattr(target, "threshold", None) if threshold is None else threshold
        shown = bundle.manifest.threshold if declared is None else declared
    return seal(bundle, seed, Answer(found, precision, shown))


def seal(bundle: Bundle, seed: bytes, given: Answer) -> bytes:
    """Of many detections, the best are kept."""
    found, threshold = given.found, given.threshold
    rows = np.column_stack([found.boxes, found.classes, *([] if found.scores is None else [found.scores])])
    if found.scores is not None and len(rows) > limits.CHALLENGE_DETECTIONS:
        rows = rows[np.argsort(-found.scores)]
        threshold = max(threshold, rows[limits.CHALLENGE_DETECTIONS, -1])
    content = rows[: limits.CHALLENGE_DETECTIONS].astype("<f4").tobytes()
    packed = msgspec.msgpack.encode(
        _Packed(given.precision, float(threshold), found.scores is not None, content)
    )
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + _cipher(bundle, seed).encrypt(nonce, packed, None)


def unseal(bundle: Bundle, seed: bytes, sealed: bytes) -> Answer:
    """Raises `BadAnswerError`."""
    try:
        opened = _cipher(bundle, seed).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)
        packed = msgspec.msgpack.decode(opened, type=_Packed)
        rows = np.frombuffer(packed.rows, "<f4").reshape(-1, 5 + packed.scored)
        if not (np.isfinite(rows).all() and 0 <= packed.threshold <= 1):
            raise ValueError
        found = Detections(rows[:, :4], rows[:, 4], rows[:, 5] if packed.scored else None)
    except (InvalidTag, ValueError, RecursionError, msgspec.DecodeError, InputError):
        raise BadAnswerError("the answer is not one to this challenge") from None
    return Answer(found, packed.precision, packed.threshold)


def _cipher(bundle: Bundle, seed: bytes) -> ChaCha20Poly1305:
    return ChaCha20Poly1305(secret(bundle.frames, seed, "answer", 32))
