"""Who may be sent secrets, and for how long we wait on them."""

import ipaddress
import math
import time

from tripmark import limits
from tripmark.errors import InputError, one_line


def is_loopback(host: str) -> bool:
    """Whether plain text sent to `host` stays on this machine."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def require_timeout(seconds: float) -> float:
    """Refuse a timeout that would never wait, or never end."""
    if not (math.isfinite(seconds) and 0 < seconds <= limits.TIMEOUT_SECONDS):
        raise InputError(f"the timeout must be above 0 and at most {limits.TIMEOUT_SECONDS} s, not {seconds}")
    return seconds


def quote(text: str) -> str:
    """A peer's own words, made fit for a report."""
    line = one_line(text[: limits.QUOTED_CHARACTERS])
    return f"{line}..." if len(text) > limits.QUOTED_CHARACTERS else line


class Deadline:
    """The end of a whole exchange. A socket's own timeout starts anew with each byte that trickles in."""

    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds

    def left(self) -> float:
        """The seconds that remain. Raises `TimeoutError` when there are none."""
        seconds = self._end - time.monotonic()
        if seconds <= 0:
            raise TimeoutError
        return seconds
