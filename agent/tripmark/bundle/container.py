"""The bundle file: a fixed header, the signed manifest, then the pixels of each frame."""

import hashlib
import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec
import numpy as np
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from tripmark import limits
from tripmark.bundle.expected import Expected
from tripmark.bundle.manifest import FORMAT, Manifest
from tripmark.detection.layouts import LAYOUTS
from tripmark.errors import InputError, SignatureError
from tripmark.files import PathLike, read_file
from tripmark.keys import KEY_ID_BYTES, key_id, load_public_key
from tripmark.runners import Array
from tripmark.signing import open_signed, sign
from tripmark.terms import Precision

MAGIC = b"TRIPMARK"
_HEADER = struct.Struct(f">8s{KEY_ID_BYTES}sI")
_UPGRADE = "upgrade Tripmark to open it"


@dataclass(frozen=True, eq=False)
class Frame:
    """A secret image (height × width × 3, RGB, uint8) and the answers to it."""

    precision: Precision
    pixels: Array = field(repr=False)
    expected: Expected = field(repr=False)


@dataclass(frozen=True, eq=False)
class Bundle:
    """A bundle whose signature and digests have been checked. `id` names it and gives nothing away."""

    id: str
    manifest: Manifest = field(repr=False)
    frames: tuple[Frame, ...] = field(repr=False)

    def frames_for(self, precision: Precision) -> list[Frame]:
        """The frames that a check at this precision sends."""
        return [frame for frame in self.frames if frame.precision == precision]


class _Version(msgspec.Struct):
    format: int


def pack(manifest: Manifest, pixels: Sequence[Array], key: Ed25519PrivateKey) -> bytes:
    """Sign `manifest` and join it with the pixels of its frames, in their order."""
    signed = sign("bundle", msgspec.json.encode(manifest), key)
    header = _HEADER.pack(MAGIC, key_id(key.public_key()), len(signed))
    return b"".join([header, signed, *(frame.tobytes() for frame in pixels)])


def open_bundle(path: PathLike, pub: PathLike) -> Bundle:
    """Read the bundle at `path`, which must be whole and signed by the public key in the file `pub`."""
    key = load_public_key(pub)
    data = read_file(path, "bundle", limits.BUNDLE_BYTES)
    try:
        return unpack(data, key)
    except InputError as error:
        raise type(error)(f"bundle {path} {error}") from error


def unpack(data: bytes, key: Ed25519PublicKey) -> Bundle:
    """Check and decode the bytes of a bundle. Error messages continue a sentence that names the file."""
    if not data.startswith(MAGIC):
        raise InputError("is not a Tripmark bundle" if data else "is empty")
    if len(data) < _HEADER.size:
        raise InputError("is truncated")
    _, signer, length = _HEADER.unpack_from(data)
    if signer != key_id(key):
        raise SignatureError(f"was signed with another key: {signer.hex()}, not {key_id(key).hex()}")
    end = _HEADER.size + length
    if len(data) < end:
        raise InputError("is truncated")
    try:
        document = open_signed("bundle", data[_HEADER.size : end], key)
    except SignatureError as error:
        raise SignatureError(f"was altered: {error}") from error
    manifest = _decode_manifest(document)
    frames = _decode_frames(manifest, memoryview(data)[end:])
    return Bundle(hashlib.sha256(document).hexdigest()[:16], manifest, frames)


def _decode_manifest(document: bytes) -> Manifest:
    try:
        version = msgspec.json.decode(document, type=_Version).format
        if version != FORMAT:
            raise InputError(f"has format {version}; {_UPGRADE}")
        manifest = msgspec.json.decode(document, type=Manifest)
    except msgspec.DecodeError as error:
        raise InputError(f"has a manifest that this release cannot read ({error}); {_UPGRADE}") from error
    if manifest.model.layout not in LAYOUTS:
        raise InputError(f"uses the layout {manifest.model.layout}; {_UPGRADE}")
    if not manifest.frames or not all(record.expected.triggers for record in manifest.frames):
        raise InputError("has no triggers to check")
    return manifest


def _decode_frames(manifest: Manifest, body: memoryview) -> tuple[Frame, ...]:
    shape = manifest.model.input.frame_shape
    size = math.prod(shape)
    if len(body) < size * len(manifest.frames):
        raise InputError("is truncated")
    if len(body) > size * len(manifest.frames):
        raise SignatureError("was altered: it has bytes after its last frame")
    frames = []
    for number, record in enumerate(manifest.frames):
        pixels = body[number * size : (number + 1) * size]
        if hashlib.sha256(pixels).hexdigest() != record.sha256:
            raise SignatureError(f"was altered: frame {number + 1} does not match its signed digest")
        frames.append(
            Frame(record.precision, np.frombuffer(pixels, np.uint8).reshape(shape), record.expected)
        )
    return tuple(frames)
