"""A child process that owns CUDA.

TensorRT can crash on a damaged engine, a kernel can hang, and a CUDA error spoils its whole process. Here
each of those is an exception.
"""

import os
import pickle
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, NoReturn, TypeVar

from tripmark import children
from tripmark.errors import CannotCheckError, describe

Result = TypeVar("Result")


class GpuProcess:
    """Keeps one object of the class `kind` in a child process, which starts with the first call."""

    def __init__(self, kind: type) -> None:
        self._kind = kind
        self._child: subprocess.Popen[bytes] | None = None

    @property
    def running(self) -> bool:
        """Whether the object of the last call is still there."""
        return self._child is not None and self._child.poll() is None

    def call(
        self, method: Callable[..., Result], *arguments: object, doing: str, cause: str, seconds: float
    ) -> Result:
        """Call one of the object's methods. Any failure ends the child and raises `CannotCheckError`.

        Args:
            doing: What the call is for, as in "loading the engine".
            cause: That of a failure which does not bring its own.
        """
        child = self._child if self._child is not None and self.running else self._start()
        assert child.stdin is not None and child.stdout is not None
        overdue = threading.Event()

        def give_up() -> None:
            overdue.set()
            child.kill()

        timer = threading.Timer(seconds, give_up)
        timer.start()
        try:
            _send(child.stdin, (self._kind, method, arguments))
            reply: tuple[Result, tuple[str | None, str] | None] = pickle.load(child.stdout)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            code = child.wait()
            self.close()
            ending = (
                f"took more than {seconds:g} seconds"
                if overdue.is_set()
                else f"crashed ({children.ending(code)})"
            )
            raise CannotCheckError(cause, f"TensorRT {ending} while {doing}") from error
        except BaseException:
            self.close()  # Its late reply would be taken for the answer to the next call.
            raise
        finally:
            timer.cancel()
        result, failure = reply
        if failure is not None:
            self.close()
            own_cause, reason = failure
            raise CannotCheckError(own_cause or cause, reason if own_cause else f"{doing} failed: {reason}")
        return result

    def close(self) -> None:
        """End the child, if there is one."""
        if self._child is not None:
            self._child = None
            self._stop()

    def _start(self) -> "subprocess.Popen[bytes]":
        self.close()
        self._child = subprocess.Popen(
            children.command(__name__),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self._stop = weakref.finalize(self, _stop, self._child)
        return self._child


def serve() -> NoReturn:
    """The child's side: answer calls until the parent goes."""
    replies = children.take_stdout()
    held = None
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        reply: tuple[Any, tuple[str | None, str] | None]
        try:
            kind, method, arguments = pickle.load(sys.stdin.buffer)
            held = held or kind()
            reply = method(held, *arguments), None
        except Exception as error:
            reply = None, (error.cause if isinstance(error, CannotCheckError) else None, describe(error))
        _send(replies, reply)
    os._exit(0)  # pycuda aborts an orderly exit while its context is current.


def _send(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _stop(child: "subprocess.Popen[bytes]") -> None:
    child.kill()
    with suppress(OSError):  # From a request that it never read.
        child.__exit__(None, None, None)
    child.wait()
