"""Stands in for `tensorrt` 8.6, 10 or 11. It computes with ONNX Runtime, and refuses what they refuse.

An engine is a line of JSON and then an ONNX model. `fake_tensorrt_setup` chooses the version and a fault.
"""

import enum
import functools
import json
import math
import os
import signal
import time
import types

import numpy as np

from tests.support import fake_tensorrt_cuda as cuda
from tripmark.runners.onnx import import_onnxruntime

__version__ = os.environ.get("FAKE_GPU_VERSION", "10.3.0")
_MAJOR = int(__version__.partition(".")[0])
MAGIC = b"ftrt\0\0\0\0"

BuilderFlag = enum.Enum("BuilderFlag", "TF32" if _MAJOR >= 11 else "TF32 FP16 INT8")
NetworkDefinitionCreationFlag = enum.IntEnum(
    "NetworkDefinitionCreationFlag", {"STRONGLY_TYPED": 0} if _MAJOR >= 11 else {"EXPLICIT_BATCH": 0}
)
DataType = enum.Enum(
    "DataType", {"FLOAT": "float32", "HALF": "float16", "INT32": "int32", "INT64": "int64", "UINT8": "uint8"}
)
TensorFormat = enum.Enum("TensorFormat", "LINEAR CHW32")
TensorIOMode = enum.Enum("TensorIOMode", "INPUT OUTPUT")
TensorLocation = enum.Enum("TensorLocation", "DEVICE HOST")

_plugins = set()


def _faulty(refusal):
    """Lets the chosen fault strike a call: `refuse:NAME`, `crash:NAME` or `hang:NAME`."""

    def decorate(function):
        @functools.wraps(function)
        def call(*arguments, **options):
            kind, _, name = cuda.FAULT.partition(":")
            if name != function.__name__:
                return function(*arguments, **options)
            if kind == "crash":
                os.kill(os.getpid(), signal.SIGSEGV)
            if kind == "hang":
                time.sleep(600)
            return refusal

        return call

    return decorate


class ILogger:
    Severity = enum.Enum("Severity", "INTERNAL_ERROR ERROR WARNING INFO VERBOSE")

    def __init__(self):
        self._constructed = True

    def _refuse(self, message, result=None):
        assert self._constructed
        self.log(self.Severity.INFO, "chatter")
        self.log(self.Severity.ERROR, message)
        return result


class IOutputAllocator:
    def __init__(self):
        self._constructed = True


@_faulty(False)
def init_libnvinfer_plugins(logger, namespace):
    print("Libraries print what they like.", flush=True)
    _plugins.add("EfficientNMS_TRT")
    return True


def _session(model):
    return import_onnxruntime().InferenceSession(model, providers=["CPUExecutionProvider"])


def _shape(port):
    return tuple(size if isinstance(size, int) else -1 for size in port.shape)


def _dtype(port):
    name = port.type.removeprefix("tensor(").removesuffix(")")
    return {"float": "float32", "int64": "int32" if _MAJOR == 8 else "int64"}.get(name, name)


class Builder:
    def __init__(self, logger):
        cuda.require_context()
        self._logger = logger

    @_faulty(None)
    def create_network(self, flags):
        return types.SimpleNamespace(explicit=_MAJOR > 8 or bool(flags & 1), model=None)

    def create_builder_config(self):
        return IBuilderConfig()

    def create_optimization_profile(self):
        return IOptimizationProfile()

    @_faulty(None)
    def build_serialized_network(self, network, config):
        for port in _session(network.model).get_inputs():
            if -1 in _shape(port) and port.name not in config._profile:
                return self._logger._refuse("Network has dynamic inputs, but no optimization profile")
            for shape in config._profile.get(port.name, ()):
                if any(own not in (-1, size) for own, size in zip(_shape(port), shape, strict=True)):
                    return self._logger._refuse("The profile does not match the network's dimensions")
        if b"QuantizeLinear" in network.model and _MAJOR < 11 and "INT8" not in config._flags:
            return self._logger._refuse("Int8 precision has been set for a layer, but is not enabled")
        header = {"version": __version__, "flags": sorted(config._flags), "profile": config._profile}
        config._cache._builds += 1
        return memoryview(MAGIC + json.dumps(header).encode() + b"\n" + network.model)


class IBuilderConfig:
    def __init__(self):
        self._flags, self._profile, self._cache = {"TF32"}, {}, ITimingCache(b"")

    def set_flag(self, flag):
        self._flags.add(flag.name)

    def clear_flag(self, flag):
        self._flags.discard(flag.name)

    @_faulty(-1)
    def add_optimization_profile(self, profile):
        self._profile = profile._shapes
        return 0

    def create_timing_cache(self, serialized):
        try:
            return ITimingCache(serialized)
        except ValueError:
            return None

    @_faulty(False)
    def set_timing_cache(self, cache, ignore_mismatch):
        if cache._version != __version__ and not ignore_mismatch:
            return False
        self._cache = cache
        return True


class ITimingCache:
    def __init__(self, serialized):
        self._version, self._builds = json.loads(serialized) if serialized else (__version__, 0)

    def serialize(self):
        return memoryview(json.dumps([self._version, self._builds]).encode())


class IOptimizationProfile:
    def __init__(self):
        self._shapes = {}

    def set_shape(self, input, min, opt, max):
        if not all(0 <= a <= b <= c for a, b, c in zip(min, opt, max, strict=True)):
            raise ValueError("Shape provided for opt is inconsistent with other shapes.")
        self._shapes[input] = [min, opt, max]


class OnnxParser:
    def __init__(self, network, logger):
        self._network, self.num_errors = network, 0

    def parse(self, model):
        self._network.model, self.num_errors = model, int(not self._network.explicit)
        return self._network.explicit

    def get_error(self, number):
        return "This parser only supports an explicit batch dimension"


class Runtime:
    def __init__(self, logger):
        cuda.require_context()
        self._logger = logger

    @_faulty(None)
    def deserialize_cuda_engine(self, plan):
        if not plan.startswith(MAGIC):
            return self._logger._refuse("Serialization assertion failed: magic tag does not match")
        line, _, model = plan[len(MAGIC) :].partition(b"\n")
        header = json.loads(line)
        if header["version"] != __version__:
            return self._logger._refuse("The engine plan file is not compatible with this version")
        if not _plugins.issuperset(header.get("plugins", ())):
            return self._logger._refuse("getPluginCreator could not find plugin")
        return ICudaEngine(header, model, self._logger)


class ICudaEngine:
    def __init__(self, header, model, logger):
        self._header, self._session, self._logger = header, _session(model), logger
        self._depends_on_data = b"NonZero" in model
        self._inputs = {port.name: port for port in self._session.get_inputs()}
        self._outputs = {port.name: port for port in self._session.get_outputs()}
        self._ports = self._inputs | self._outputs
        self._names = [*self._inputs, *sorted(self._outputs)]  # Not in the ONNX model's order.
        self.num_io_tensors = len(self._names)

    def get_tensor_name(self, number):
        return self._names[number]

    def get_tensor_mode(self, name):
        return TensorIOMode.INPUT if name in self._inputs else TensorIOMode.OUTPUT

    def get_tensor_dtype(self, name):
        return DataType(_dtype(self._ports[name]))

    @_faulty(TensorFormat.CHW32)
    def get_tensor_format(self, name):
        return TensorFormat.LINEAR

    def get_tensor_location(self, name):
        return TensorLocation.DEVICE

    def get_tensor_shape(self, name):
        return _shape(self._ports[name])

    def get_tensor_profile_shape(self, name, profile_index):
        return self._header["profile"].get(name, [self.get_tensor_shape(name)] * 3)

    @_faulty(None)
    def create_execution_context(self):
        return IExecutionContext(self)

    def _compute(self, feed):
        feed = {name: x.astype(np.int64) if x.dtype == np.int32 else x for name, x in feed.items()}
        if "TF32" in self._header["flags"]:
            feed = {
                name: x.astype(np.float16).astype(x.dtype) if x.dtype == np.float32 else x
                for name, x in feed.items()
            }
        outputs = zip(self._outputs.items(), self._session.run(None, feed), strict=True)
        return {name: output.astype(_dtype(port)) for (name, port), output in outputs}


class IExecutionContext:
    def __init__(self, engine):
        self._engine, self._refuse = engine, engine._logger._refuse
        self._shapes = {name: _shape(port) for name, port in engine._inputs.items()}
        self._addresses, self._allocators, self._runs = {}, {}, 0

    @_faulty(False)
    def set_input_shape(self, name, shape):
        lowest, _, highest = self._engine.get_tensor_profile_shape(name, 0)
        if not all(a <= b <= c for a, b, c in zip(lowest, shape, highest, strict=True)):
            return self._refuse("Set dimension does not satisfy any optimization profiles", False)
        self._shapes[name] = tuple(shape)
        return True

    @_faulty(["images"])
    def infer_shapes(self):
        return [name for name, shape in self._shapes.items() if -1 in shape]

    def get_tensor_shape(self, name):
        engine, declared = self._engine, self._engine.get_tensor_shape(name)
        if -1 not in declared or engine._depends_on_data or self.infer_shapes():
            return declared
        blank = {name: np.zeros(self._shapes[name], _dtype(port)) for name, port in engine._inputs.items()}
        return engine._compute(blank)[name].shape

    @_faulty(False)
    def set_tensor_address(self, name, memory):
        self._addresses[name] = int(memory)
        return name in self._engine._ports

    @_faulty(False)
    def set_output_allocator(self, name, output_allocator):
        self._allocators[name] = output_allocator
        return output_allocator._constructed

    @_faulty(False)
    def execute_async_v3(self, stream_handle):
        engine, feed = self._engine, {}
        if self.infer_shapes() or not set(engine._ports) <= {*self._addresses, *self._allocators}:
            return self._refuse("Not all shapes and addresses are specified", False)
        for name, port in engine._inputs.items():
            size = math.prod(self._shapes[name]) * np.dtype(_dtype(port)).itemsize
            feed[name] = cuda.view(self._addresses[name], size).view(_dtype(port)).reshape(self._shapes[name])
        self._runs += 1
        for name, output in engine._compute(feed).items():
            address = self._allocate(name, output, stream_handle)
            if not address:
                return self._refuse("The output allocator returned a null pointer", False)
            if cuda.FAULT != "idle-after-first-run" or self._runs == 1:
                cuda.streams[stream_handle].work.append(functools.partial(cuda.memcpy_htod, address, output))
        return True

    def _allocate(self, name, output, stream):
        address, allocator = self._addresses.get(name), self._allocators.get(name)
        if allocator is None:
            return address
        if _MAJOR == 8:
            address = allocator.reallocate_output(name, address, output.nbytes, 256)
        else:
            address = allocator.reallocate_output_async(name, address, output.nbytes, 256, stream)
        if cuda.FAULT != "no-shape":
            allocator.notify_shape(name, output.shape)
        return address
