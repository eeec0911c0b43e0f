"""What the worker tells the service of one check."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from tripmark.checking.report import Report
from tripmark.files import PathLike

Stamps = dict[str, tuple[int, ...] | None]
"""For each path, numbers that change whenever its file does. None is a file that is not there."""


@dataclass(frozen=True)
class Outcome:
    """A report, and the state of every file that it rests on, from before they were read.

    Attributes:
        release: The version of the installed release whose bundle was used.
        install: The id of the current install. A running copy restarts when that changes.
    """

    report: Report
    stamps: Stamps
    release: int | None = None
    install: str | None = None


def stamp(paths: Iterable[PathLike | None]) -> Stamps:
    """The present state of those of `paths` that are given."""
    return {os.fspath(path): _stamp(path) for path in paths if path is not None}


def _stamp(path: PathLike) -> tuple[int, ...] | None:
    try:
        info = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    # The time of modification can be set back; that of the last change of status cannot.
    return info.st_dev, info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns
