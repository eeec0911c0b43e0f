"""Stands in for `pycuda.driver`. Memory is on the host, and work on a stream waits for `synchronize`."""

import os
import weakref

import numpy as np

FAULT = os.environ.get("FAKE_GPU_FAULT", "")

_state = {"initialized": False, "current": False, "next": 0x1000}
_memory = weakref.WeakValueDictionary()
streams = {}


class Error(Exception):
    pass


def init():
    if FAULT == "no-gpu":
        raise Error("cuInit failed: no CUDA-capable device is detected")
    _state["initialized"] = True


class Device:
    def __init__(self, number):
        if not _state["initialized"] or number != 0:
            raise Error("cuDeviceGet failed: invalid device ordinal")

    def name(self):
        return os.environ.get("FAKE_GPU_NAME", "Fake Orin")

    def retain_primary_context(self):
        return _Context()


class _Context:
    def push(self):
        _state["current"] = True


def require_context():
    if not _state["current"]:
        raise Error("explicit_context_dependent failed: invalid device context")


class Stream:
    def __init__(self):
        require_context()
        self.handle, self.work = id(self), []
        streams[self.handle] = self

    def synchronize(self):
        if FAULT == "illegal-address":
            raise Error("cuStreamSynchronize failed: an illegal memory access was encountered")
        while self.work:
            self.work.pop(0)()


class DeviceAllocation:
    """Freed when the last reference to it goes, as pycuda's is."""

    def __init__(self, size):
        self.address, self.data = _state["next"], np.zeros(size, np.uint8)
        _state["next"] += size + 256
        _memory[self.address] = self

    def __int__(self):
        return self.address


def mem_alloc(size):
    require_context()
    if size <= 0:
        raise Error("cuMemAlloc failed: invalid argument")
    return DeviceAllocation(size)


def view(address, size):
    allocation = _memory.get(int(address))
    if allocation is None or size > len(allocation.data):
        raise Error("an illegal memory access was encountered")
    return allocation.data[:size]


def _bytes(array):
    if not array.flags.c_contiguous:
        raise ValueError("ndarray is not contiguous")
    return array.reshape(-1).view(np.uint8)


def memset_d8(destination, value, count):
    view(destination, count)[:] = value


def memcpy_htod(destination, source):
    view(destination, source.nbytes)[:] = _bytes(source)


def memcpy_dtoh(destination, source):
    _bytes(destination)[:] = view(source, destination.nbytes)
