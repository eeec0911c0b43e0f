"""A second record of the last report's number, which outlives a full disk and a damaged outbox."""

import os
import re
from pathlib import Path

_WIDTH = 64


def read_counter(folder: Path) -> tuple[str, int] | None:
    """The series and the number, or None if the file is missing or damaged."""
    try:
        with (folder / "counter").open("rb") as file:
            match = re.fullmatch(rb"([0-9a-f]{1,32}) (\d{1,15}) *\n", file.read(_WIDTH))
    except OSError:
        return None
    return (match[1].decode(), int(match[2])) if match else None


def write_counter(folder: Path, series: str, sequence: int) -> bool:
    """Say whether it worked. The file is overwritten within one sector, which needs no free space."""
    line = f"{series} {sequence}".ljust(_WIDTH - 1).encode() + b"\n"
    try:
        with os.fdopen(os.open(folder / "counter", os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(line)
            file.flush()
            os.fsync(file.fileno())
    except OSError:
        return False
    return True
