"""One thing that the doctor looked at."""

import shlex
from typing import Literal

import msgspec


class Finding(msgspec.Struct, frozen=True, omit_defaults=True):
    """A `problem` keeps checks or reports from working, or gives a secret away. A `warning` might."""

    status: Literal["ok", "warning", "problem"]
    topic: str
    text: str
    fix: str | None = None


def shell(*words: object) -> str:
    """A command that can be pasted, whatever its paths hold."""
    return shlex.join(map(str, words))
