"""TensorRT engines on the GPU."""

import json
from collections.abc import Sequence

from tripmark import limits
from tripmark.errors import CannotCheckError
from tripmark.runners import Array, Port, fit
from tripmark.runners.model_file import ModelFile
from tripmark.runners.tensorrt_engine import Engine
from tripmark.runners.tensorrt_process import GpuProcess

_LENGTH_BYTES = 4


class TensorRtRunner:
    """Runs an engine from its bytes. That amounts to running native code, so check their digest first.

    The engine lives in a child process. After a crash, a hang or a CUDA error, the next run starts another.

    Args:
        file: A plain engine, or one that Ultralytics wrote.
        output_names: Those of the ONNX model that it was built from, whose order TensorRT need not keep.
    """

    def __init__(self, file: ModelFile, output_names: Sequence[str] = ()) -> None:
        self._content = file.content
        self._output_names = tuple(output_names)
        self._process = GpuProcess(Engine)
        self.runtime: str
        self.inputs: Sequence[Port]
        self.runtime, self.inputs = self._load()

    def run(self, tensors: Sequence[Array]) -> list[Array]:
        feed = fit(self.inputs, tensors)
        if not self._process.running and self._load()[0] != self.runtime:
            self.close()
            raise CannotCheckError("runtime-changed", f"this is no longer {self.runtime}; restart the check")
        outputs: dict[str, Array] = self._process.call(
            Engine.run,
            feed,
            doing="running the engine",
            cause="query-failed",
            seconds=limits.ENGINE_RUN_SECONDS,
        )
        same = set(self._output_names) == set(outputs)
        return [outputs[name] for name in (self._output_names if same else outputs)]

    def close(self) -> None:
        """Give the GPU's memory back."""
        self._process.close()

    def _load(self) -> tuple[str, list[Port]]:
        return self._process.call(
            Engine.load,
            _plan(self._content),
            doing="loading the engine",
            cause="model-unloadable",
            seconds=limits.ENGINE_LOAD_SECONDS,
        )


def _plan(content: bytes) -> bytes:
    """The engine itself. Ultralytics puts the length of its metadata first, and then that much JSON."""
    end = _LENGTH_BYTES + int.from_bytes(content[:_LENGTH_BYTES], "little")
    if end < len(content):
        try:
            if isinstance(json.loads(content[_LENGTH_BYTES:end]), dict):
                return content[end:]
        except (ValueError, RecursionError):
            pass
    return content
