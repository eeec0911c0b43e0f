"""The hook's thread. It does all the waiting, so that the application does none."""

import select
import socket
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from tripmark.errors import InputError
from tripmark.hook import wire
from tripmark.network import Deadline
from tripmark.peers import peer_user
from tripmark.runners import Array

Answer = tuple[wire.Kind, bytes]

_TRANSFER_SECONDS = 5  # For a frame to arrive or an answer to leave. Other agents wait meanwhile.
_GLANCE_SECONDS = 0.05


class Question:
    """A frame that waits for the application. Whoever holds it sets `answer`, then `answered`."""

    def __init__(self, frame: Array) -> None:
        self.frame = frame
        self.answer: Answer = wire.Kind.FAILED, b"the detector was interrupted"
        self.answered = threading.Event()


class Listener:
    """Serves `users` at `path`, one connection and one frame at a time. `hello` makes the greeting."""

    def __init__(self, path: Path, mode: int, users: Collection[int], hello: Callable[[], Answer]) -> None:
        self._path, self._users, self._hello = path, users, hello
        self._socket = _listen(path, mode)
        self._connection: socket.socket | None = None
        self._questions: list[Question] = []
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="tripmark-hook", daemon=True)
        self._thread.start()

    def take(self) -> Question | None:
        """The waiting question, if there is one."""
        try:
            return self._questions.pop()
        except IndexError:
            return None

    def close(self) -> None:
        if self._closed.is_set():
            return
        self._closed.set()
        self._path.unlink(missing_ok=True)
        for end in filter(None, (self._socket, self._connection)):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._socket.close()

    def _serve(self) -> None:
        while not self._closed.is_set():
            try:
                self._connection, _ = self._socket.accept()
                with self._connection as connection:
                    if not self._closed.is_set():
                        self._converse(connection)
            except (OSError, wire.WireError):
                # The agent reports its own trouble. The pause is for a process that is out of descriptors.
                self._closed.wait(_GLANCE_SECONDS)

    def _converse(self, connection: socket.socket) -> None:
        deadline = Deadline(_TRANSFER_SECONDS)
        if peer_user(connection) not in self._users:
            wire.send(connection, wire.Kind.REFUSED, b"", deadline)
            return
        kind, body = self._hello()
        wire.send(connection, kind, body, deadline)
        if kind != wire.Kind.HELLO:
            return
        question = Question(wire.unpack_frame(wire.receive(connection, [wire.Kind.FRAME], deadline)[1]))
        agent = select.poll()
        agent.register(connection, select.POLLIN)
        self._questions.append(question)
        while not question.answered.wait(_GLANCE_SECONDS):
            if agent.poll(0):  # It has given up, so the application is spared the inference.
                self._questions.clear()
                return
        wire.send(connection, *question.answer, Deadline(_TRANSFER_SECONDS))


def _listen(path: Path, mode: int) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    try:
        if path.is_socket() and _abandoned(path):
            path.unlink()
        listener.bind(str(path))
        path.chmod(mode)
        listener.listen()
    except OSError as error:
        listener.close()
        raise InputError(f"cannot listen at {path}: {error.strerror}") from error
    listener.settimeout(None)  # The application may have set a default.
    return listener


def _abandoned(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(str(path))
        except ConnectionRefusedError:
            return True
    return False
