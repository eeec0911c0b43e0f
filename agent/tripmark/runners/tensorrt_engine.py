"""One engine on the GPU, through the calls that TensorRT 8.6, 10 and 11 share."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tripmark.errors import TripmarkError
from tripmark.runners import Array, Port
from tripmark.runners.tensorrt_gpu import Gpu

# TensorRT's own `nptype` breaks on some releases of numpy.
_TYPES = {
    "FLOAT": "float32",
    "HALF": "float16",
    "INT8": "int8",
    "INT32": "int32",
    "INT64": "int64",
    "UINT8": "uint8",
    "BOOL": "bool",
}
_POISON = 0xFF  # In every byte, NaN or -1. An output that a run leaves unwritten cannot pass for an answer.


class Engine:
    """What a `TensorRtRunner` keeps in its child process."""

    def __init__(self) -> None:
        self._gpu = Gpu()

    def load(self, plan: bytes) -> tuple[str, list[Port]]:
        """Load an engine, and return the name of the runtime and the engine's inputs."""
        gpu, trt = self._gpu, self._gpu.trt
        self._runtime = trt.Runtime(gpu.logger)  # It must outlive the engine.
        self._engine = engine = gpu.require(
            self._runtime.deserialize_cuda_engine(plan),
            f"it is damaged, or was not built by {gpu.runtime}; export it here and enroll again",
        )
        self._context = gpu.require(engine.create_execution_context(), "no execution context could be made")
        self._stream = gpu.cuda.Stream()
        names = [engine.get_tensor_name(number) for number in range(engine.num_io_tensors)]
        self._buffers = {name: _Buffer(gpu.cuda, self._dtype(name)) for name in names}
        self._outputs = [name for name in names if engine.get_tensor_mode(name) == trt.TensorIOMode.OUTPUT]
        self._allocator = _allocator(trt, self._buffers)
        return gpu.runtime, [self._port(name) for name in names if name not in self._outputs]

    def run(self, feed: Mapping[str, Array]) -> dict[str, Array]:
        """The outputs by name, for inputs that fit the engine's ports."""
        for name, tensor in feed.items():
            self._bind_input(name, tensor)
        self._gpu.require(not self._context.infer_shapes(), "the shapes of the inputs are not all known")
        for name in self._outputs:
            self._bind_output(name)
        self._gpu.require(self._context.execute_async_v3(self._stream.handle), "TensorRT refused to start it")
        self._stream.synchronize()
        return {name: self._buffers[name].read() for name in self._outputs}

    def _dtype(self, name: str) -> str:
        kind, layout = self._engine.get_tensor_dtype(name).name, self._engine.get_tensor_format(name).name
        if kind not in _TYPES or layout != "LINEAR":
            raise TripmarkError(f"`{name}` is {kind} in the format {layout}, which Tripmark cannot exchange")
        return _TYPES[kind]

    def _port(self, name: str) -> Port:
        sizes: list[int | None] = list(self._engine.get_tensor_shape(name))
        if -1 in sizes:
            lowest, _, highest = map(list, self._engine.get_tensor_profile_shape(name, 0))
            sizes = [low if low == high else None for low, high in zip(lowest, highest, strict=True)]
            if lowest[0] > 1:  # A free batch would be sent a single frame.
                sizes[0] = lowest[0]
        return Port(name, self._buffers[name].dtype, tuple(sizes))

    def _bind_input(self, name: str, tensor: Array) -> None:
        accepted = self._context.set_input_shape(name, tensor.shape)
        self._gpu.require(accepted, f"it was not built for the shape {list(tensor.shape)}")
        if self._engine.get_tensor_location(name).name == "HOST":  # Where its values decide a shape.
            address = tensor.ctypes.data
        else:
            address = self._buffers[name].write(tensor)
        self._gpu.require(self._context.set_tensor_address(name, address), f"`{name}` could not be bound")

    def _bind_output(self, name: str) -> None:
        buffer, shape = self._buffers[name], tuple(self._context.get_tensor_shape(name))
        if -1 in shape:  # It depends on the data, as after NMS.
            buffer.shape = None
            buffer.reserve(0)
            bound = self._context.set_output_allocator(name, self._allocator)
        else:
            buffer.shape = shape
            address = buffer.reserve(math.prod(shape) * np.dtype(buffer.dtype).itemsize)
            bound = self._context.set_tensor_address(name, address)
        self._gpu.require(bound, f"`{name}` could not be bound")


class _Buffer:
    """The GPU's memory for one tensor. pycuda raises when a call fails."""

    def __init__(self, cuda: Any, dtype: str) -> None:
        self.dtype = dtype
        self.shape: tuple[int, ...] | None = None
        self._cuda = cuda
        self._memory: Any = None
        self._size = 0

    def reserve(self, size: int) -> int:
        """The address of at least `size` bytes, with nothing left in them of an earlier run."""
        size = max(size, 1)  # Even an empty tensor needs an address.
        if size > self._size:
            self._memory, self._size = self._cuda.mem_alloc(size), size
        self._cuda.memset_d8(self._memory, _POISON, self._size)
        return int(self._memory)

    def write(self, tensor: Array) -> int:
        address = self.reserve(tensor.nbytes)
        self._cuda.memcpy_htod(self._memory, tensor)
        return address

    def read(self) -> Array:
        if self.shape is None or -1 in self.shape:
            raise TripmarkError("TensorRT did not tell the shape of an output")
        tensor = np.empty(self.shape, self.dtype)
        if tensor.size:
            self._cuda.memcpy_dtoh(tensor, self._memory)
        return tensor


def _allocator(trt: Any, buffers: Mapping[str, _Buffer]) -> Any:
    class Allocator(trt.IOutputAllocator):  # type: ignore[misc]
        def __init__(self) -> None:
            trt.IOutputAllocator.__init__(self)

        def reallocate_output(
            self, name: str, memory: object, size: int, *alignment_and_stream: object
        ) -> int:
            return buffers[name].reserve(size)

        reallocate_output_async = reallocate_output  # What TensorRT calls from version 10 on.

        def notify_shape(self, name: str, shape: Sequence[int]) -> None:
            buffers[name].shape = tuple(shape)

    return Allocator()
