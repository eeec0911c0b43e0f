"""The one way that documents are signed and opened.

A signed document is a JSON object whose last member is `signature`. That member has a fixed length, so
the signed bytes are recovered by cutting it off, with no parser and no canonical form.
"""

import base64
import re
from typing import Literal

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from tripmark.errors import SignatureError

Kind = Literal[
    "bundle",
    "export",
    "enrollment",
    "release",
    "report",
    "summary",
    "farewell",
    "order",
    "response",
    "imagery",
    "commitment",
]

# Base64 leaves four bits of the last digit unused. Only the spelling with those at zero is accepted.
_TAIL = re.compile(rb',"signature":"([A-Za-z0-9+/]{85}[AQgw]==)"\}')
_TAIL_BYTES = len(b',"signature":""}') + 88


def sign(kind: Kind, document: bytes, key: Ed25519PrivateKey) -> bytes:
    """Add a signature to `document`, a non-empty JSON object that ends in its closing brace."""
    signature = base64.b64encode(key.sign(_message(kind, document)))
    return document[:-1] + b',"signature":"' + signature + b'"}'


def open_signed(kind: Kind, signed: bytes, key: Ed25519PublicKey) -> bytes:
    """Return the document that `key` signed as this `kind`, or raise `SignatureError`."""
    tail = _TAIL.fullmatch(signed[-_TAIL_BYTES:])
    if tail is None:
        raise SignatureError("its signature is missing or damaged")
    document = signed[:-_TAIL_BYTES] + b"}"
    try:
        key.verify(base64.b64decode(tail[1]), _message(kind, document))
    except InvalidSignature:
        raise SignatureError("its signature does not match") from None
    return document


def _message(kind: Kind, document: bytes) -> bytes:
    # The kind is signed too, so that a document of one kind never opens as another.
    return f"tripmark:{kind}\n".encode() + document
