"""Whether a result may be written where the user asks."""

import os
from pathlib import Path

from tripmark.errors import InputError


def require_writable(out: Path, magic: bytes, kind: str) -> None:
    """Say before the work that `out` cannot be written, or holds a file that does not start with `magic`."""
    try:
        if out.exists() and not out.is_file():
            raise InputError(f"cannot write {out}: it is not a file")
        if out.exists():
            with out.open("rb") as file:
                if file.read(len(magic)) not in (magic, b""):
                    raise InputError(f"{out} exists and is not {kind}, so it is not overwritten")
        folder = next(parent for parent in out.absolute().parents if parent.exists())
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}") from error
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"cannot write {out}: {folder} is not a writable folder")
