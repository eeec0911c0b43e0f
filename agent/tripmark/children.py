"""Child processes that run our own modules, and may crash without harm."""

import os
import signal
import sys
from typing import BinaryIO


def command(module: str) -> list[str]:
    """Runs `module.serve()`, with the modules that this process sees.

    `multiprocessing` would run the caller's script again, and `-m` would search the current folder.
    """
    program = f"import sys; sys.path[:] = sys.argv[1:]; from {module} import serve; serve()"
    return [sys.executable, "-c", program, *map(str, sys.path)]


def take_stdout() -> BinaryIO:
    """In the child: the pipe to the parent. What libraries print goes to standard error from now on."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return replies


def ending(code: int) -> str:
    """How a process with this return code ended."""
    return f"exit code {code}" if code >= 0 else signal.strsignal(-code) or f"signal {-code}"
