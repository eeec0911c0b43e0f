"""What a service owes systemd: word that it is ready and alive, and log lines with a priority."""

import logging
import os
import socket
import sys
import time
from contextlib import suppress

_PRIORITIES = {logging.ERROR: 3, logging.WARNING: 4, logging.INFO: 6}


class Notifier:
    """Does nothing unless systemd started this process with `Type=notify`."""

    def __init__(self) -> None:
        address = os.environ.pop("NOTIFY_SOCKET", "")  # Children must not speak for the service.
        self._address = f"\0{address[1:]}" if address.startswith("@") else address
        self._interval = int(os.environ.pop("WATCHDOG_USEC", 0)) / 1e6 / 2
        self._next = 0.0

    def say(self, state: str) -> None:
        if self._address:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
                line.sendto(state.encode(), socket.MSG_DONTWAIT, self._address)

    def alive(self) -> None:
        """Call this often."""
        if self._interval and time.monotonic() >= self._next:
            self._next = time.monotonic() + self._interval
            self.say("WATCHDOG=1")


class _Journal(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"<{_PRIORITIES.get(record.levelno, 3)}>{super().format(record)}"


def start_logging() -> None:
    """One line a message on standard error, without a time: the journal adds its own."""
    handler, stream = logging.StreamHandler(), os.fstat(sys.stderr.fileno())
    journal = os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
    handler.setFormatter(_Journal() if journal else logging.Formatter("%(levelname)s %(message)s"))
    logging.raiseExceptions = False  # The log may lie on the disk that is full.
    logging.basicConfig(level=logging.INFO, handlers=[handler])
