"""What the agent keeps between runs: the device key, and the number of its last report."""

import logging
from pathlib import Path

from tripmark import limits
from tripmark.errors import InputError
from tripmark.files import read_file, write_secret
from tripmark.keys import KeyFiles, keygen, load_private_key

_log = logging.getLogger(__name__)


class State:
    """The state folder, made with its key on first use."""

    def __init__(self, folder: Path) -> None:
        files = KeyFiles.named(folder, "device")
        if not files.private.exists():
            if files.public.exists():
                raise InputError(
                    f"{files.private} is lost; delete {files.public} to give the device a new key"
                )
            keygen(folder, "device")
        self.key = load_private_key(files.private)
        self._path = folder / "sequence"
        try:
            self._sequence = int(read_file(self._path, "state", limits.KIB)) if self._path.exists() else 0
        except ValueError as error:
            raise InputError(f"{self._path} should hold the number of the last report") from error

    def next_sequence(self) -> int:
        """Count one more report. The number is stored first, so that a restart does not use it again."""
        self._sequence += 1
        try:
            write_secret(self._path, b"%d\n" % self._sequence)
        except InputError as error:  # A full disk must not keep an alert from going out.
            _log.error("%s", error)
        return self._sequence
