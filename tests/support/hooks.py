"""Applications with hooks, and what every hook must withstand."""

import os
import socket
import struct
import threading
from contextlib import contextmanager
from pathlib import Path

from tests.conftest import _require
from tripmark.hook import Hook

NOBODY = 65534


@contextmanager
def repeating(step):
    """Calls `step` on a thread, about every two milliseconds."""
    stopped = threading.Event()

    def loop():
        while not stopped.wait(0.002):
            step()

    thread = threading.Thread(target=loop)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


@contextmanager
def application(path, detect, **options):
    with Hook(path, detect, **options) as hook, repeating(hook.poll):
        yield hook


@contextmanager
def as_user(number):
    _require(os.geteuid() == 0, "acting as a second user needs root")
    os.seteuid(number)
    try:
        yield
    finally:
        os.seteuid(0)


def message(kind, body=b"", size=None):
    """Written from the manual, apart from the package's own code."""
    return b"TMK1" + struct.pack("<II", kind, len(body) if size is None else size) + body


FRAME = message(2, struct.pack("<II", 128, 160) + bytes(128 * 160 * 3))
# What a faulty agent sends before it falls silent, and reads no more.
FAULTY_AGENTS = {
    "nothing": b"",
    "half a frame": FRAME[:1000],
    "a frame": FRAME,
    "nonsense": b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n",
    "a huge size": message(2, struct.pack("<II", 2**16, 2**16), size=2**32 - 1),
    "a wrong size": message(2, struct.pack("<II", 9, 9) + bytes(3)),
}


@contextmanager
def faulty_agent(path, name):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(10)
        connection.connect(str(path))
        connection.recv(1)
        connection.sendall(FAULTY_AGENTS[name])
        yield


def faked_clock(file, time):
    """The environment in which a process reads its wall clock from `file`, in libfaketime's words."""
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
    _require(library, "libfaketime is not installed")
    file.write_text(time)
    return {
        "LD_PRELOAD": str(library),
        "FAKETIME_TIMESTAMP_FILE": str(file),
        "FAKETIME_CACHE_DURATION": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "NO_FAKE_STAT": "1",
    }
