"""Reading files of bounded size, and writing secrets whole or not at all."""

import os
import stat
import tempfile
from pathlib import Path

from tripmark.errors import InputError

PathLike = str | os.PathLike[str]


def read_file(path: PathLike, what: str, limit: int) -> bytes:
    """Read a regular file of at most `limit` bytes. `what` names it in errors, as in "bundle"."""
    path = Path(path)
    try:
        info = path.stat()
        # A pipe or a device could block for ever.
        if not stat.S_ISREG(info.st_mode):
            raise InputError(f"{what} {path} is not a file")
        if info.st_size > limit:
            raise InputError(f"{what} {path} has {info.st_size:,} bytes; the limit is {limit:,}")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {what} {path}: {error.strerror}") from error


def write_secret(path: PathLike, data: bytes) -> None:
    """Replace `path` atomically with a file that only its owner can read, making its folder if needed."""
    path = Path(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        handle, temporary = tempfile.mkstemp(dir=path.parent, prefix=".tripmark-")
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(handle)
            Path(temporary).replace(path)
        finally:
            Path(temporary).unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
