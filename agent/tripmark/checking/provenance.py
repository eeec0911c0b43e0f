"""Export records: which file was made from which, signed with the device key."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from tripmark import limits
from tripmark.bundle.manifest import Record
from tripmark.errors import InputError
from tripmark.files import PathLike, read_file, write_secret
from tripmark.keys import device_key, state_folder
from tripmark.signing import open_signed, sign
from tripmark.terms import PRECISIONS, Precision


class Export(Record, frozen=True):
    """One conversion, between two files that are named by their digests."""

    source_sha256: str
    result_sha256: str
    precision: Precision


def record_export(
    state_dir: PathLike | None, *, source_sha256: str, result_sha256: str, precision: Precision
) -> None:
    """Note that this machine made one file from another. None is the user's own state folder."""
    document = msgspec.json.encode(Export(source_sha256, result_sha256, precision))
    signed = sign("export", document, device_key(state_dir))
    write_secret(_folder(state_dir) / f"{result_sha256}-{source_sha256}.json", signed)


def descends_from(state_dir: PathLike | None, sha256: str, signed_sha256: str) -> bool:
    """Whether a file is the signed one, or was made from it by a chain of recorded exports."""
    return exported_precision(state_dir, sha256, signed_sha256) is not None


def exported_precision(state_dir: PathLike | None, sha256: str, signed_sha256: str) -> Precision | None:
    """The coarsest precision on the way from the signed file to this one, or None if there is no way."""
    reached = {sha256: PRECISIONS[0]}
    waiting = [sha256]
    while waiting and signed_sha256 not in reached:
        result = waiting.pop(0)
        for export in _exports(state_dir, result):
            if export.source_sha256 not in reached:
                reached[export.source_sha256] = max(reached[result], export.precision, key=PRECISIONS.index)
                waiting.append(export.source_sha256)
    return reached.get(signed_sha256)


def _exports(state_dir: PathLike | None, result_sha256: str) -> Iterator[Export]:
    """The records of how one file was made. A record that this device did not sign counts for nothing."""
    for path in sorted(_folder(state_dir).glob(f"{result_sha256}-*.json")):
        key = device_key(state_dir, create=False).public_key()
        try:
            document = open_signed("export", read_file(path, "export record", limits.KIB), key)
            export = msgspec.json.decode(document, type=Export)
        except (InputError, msgspec.DecodeError):
            continue
        if export.result_sha256 == result_sha256:  # The file's name is not signed.
            yield export


def _folder(state_dir: PathLike | None) -> Path:
    return state_folder(state_dir) / "exports"
