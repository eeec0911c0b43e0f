"""What the operating system says of this machine, this boot and the time since."""

import hashlib
import secrets
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

# Jetsons have the first. Elsewhere systemd's name serves, if the disk image left it empty.
_MACHINE_FILES = ("/sys/firmware/devicetree/base/serial-number", "/etc/machine-id")
_ID_DIGITS = 12
EARLIEST_TIME = 1_767_225_600  # The start of 2026. Tripmark is younger, so a clock before it is not set.


@cache
def boot_id() -> str:
    """Differs from boot to boot. Where the system keeps none, it differs from process to process."""
    return _digest("/proc/sys/kernel/random/boot_id") or secrets.token_hex(_ID_DIGITS // 2)


def machine_id() -> str | None:
    """Differs between machines that were cloned from one disk image."""
    return next(filter(None, map(_digest, _MACHINE_FILES)), None)


def uptime() -> float:
    """Seconds since the boot, time asleep included. Setting the clock does not move them."""
    return time.clock_gettime(time.CLOCK_BOOTTIME) if sys.platform == "linux" else time.monotonic()


def _digest(path: str) -> str | None:
    with suppress(OSError):
        if content := Path(path).read_bytes().strip(b"\0\n "):
            return hashlib.sha256(b"tripmark:" + content).hexdigest()[:_ID_DIGITS]
    return None
