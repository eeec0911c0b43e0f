"""The signed description of a release. Reading it needs no numpy."""

from datetime import datetime
from pathlib import Path

import msgspec

from tripmark import limits
from tripmark.errors import InputError, SignatureError
from tripmark.files import PathLike, read_file
from tripmark.keys import load_public_key
from tripmark.messaging.documents import Name, Number
from tripmark.signing import open_signed

FORMAT = 1
DESCRIPTION = "release.json"
BUNDLE = "bundle.tripmark"
MODEL = "model.onnx"


class Release(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Gives one bundle, which signs its model in turn, a place in the order of a detector's releases."""

    format: int = msgspec.field(name="release")
    detector: Name
    version: Number
    created: datetime
    bundle: str
    model_sha256: str


class _Addressee(msgspec.Struct):
    detector: Name


def open_release(folder: PathLike, pub: PathLike) -> Release:
    """The description in a release folder, which the public key in the file `pub` must have signed."""
    key, signed = load_public_key(pub), _read(folder)
    try:
        release = msgspec.json.decode(open_signed("release", signed, key), type=Release)
    except SignatureError as error:
        raise SignatureError(f"release {folder} was altered, or is not signed for {pub}: {error}") from error
    except msgspec.DecodeError as error:
        raise InputError(f"release {folder} cannot be read ({error}); upgrade Tripmark") from error
    if release.format != FORMAT:
        raise InputError(f"release {folder} has format {release.format}; upgrade Tripmark")
    return release


def claimed_detector(folder: PathLike) -> str:
    """The detector that a release says it is for. It only chooses the key for `open_release`."""
    try:
        return msgspec.json.decode(_read(folder), type=_Addressee).detector
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"release {folder} has a damaged {DESCRIPTION}; copy it again") from error


def _read(folder: PathLike) -> bytes:
    if Path(folder).is_file():
        raise InputError(f"{folder} is a file; give the folder that `tripmark release` wrote")
    # Editors and transfers in text mode add these.
    content = read_file(Path(folder, DESCRIPTION), "release", limits.RELEASE_BYTES)
    return content.removeprefix(b"\xef\xbb\xbf").strip()
