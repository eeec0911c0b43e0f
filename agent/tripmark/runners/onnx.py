"""ONNX Runtime on the CPU."""

import os
from types import ModuleType

from tripmark.errors import BadAnswerError, CannotCheckError, one_line
from tripmark.runners import Array

_FLOAT_TYPES = {"tensor(float)": "float32", "tensor(float16)": "float16", "tensor(double)": "float64"}
_LOG_FATAL_ONLY = 4  # Errors reach us as exceptions; the native log would print them a second time.


def import_onnxruntime() -> ModuleType:
    """Import ONNX Runtime with its telemetry off, or say how to install it."""
    try:
        import onnxruntime
    except ImportError as error:
        reason = f"ONNX Runtime cannot be imported ({one_line(error)}); install Tripmark's `onnx` extra"
        raise CannotCheckError("runtime-missing", reason) from error
    onnxruntime.disable_telemetry_events()  # Windows builds ignore the variable that `tripmark` sets.
    module: ModuleType = onnxruntime
    return module


class OnnxRunner:
    """Runs a model from its bytes, so that what runs is what the caller hashed."""

    def __init__(self, model: bytes, *, optimize: bool = True) -> None:
        ort = import_onnxruntime()
        options = ort.SessionOptions()
        options.log_severity_level = _LOG_FATAL_ONLY
        # Idle threads would otherwise spin on cores that the application needs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # Left alone, it would read unhashed weights from the current folder. No file lies in this one.
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
        if not optimize:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        try:
            # Without `enable_fallback=False`, a failed load is retried with a banner on standard output.
            self._session = ort.InferenceSession(
                model, options, providers=["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:  # ONNX Runtime's exceptions share no base class.
            reason = f"not an ONNX model that ONNX Runtime can load: {one_line(error)}"
            raise CannotCheckError("model-unloadable", reason) from error
        self._inputs = self._session.get_inputs()

    def run(self, tensor: Array) -> list[Array]:
        """Return every output for a floating-point `tensor`, which is cast to the input's type."""
        if len(self._inputs) != 1 or self._inputs[0].type not in _FLOAT_TYPES:
            raise BadAnswerError("the model does not take one floating-point input")
        (port,) = self._inputs
        if port.shape and not _fits(port.shape, tensor.shape):
            raise BadAnswerError(f"the model takes an input of shape {port.shape}, not {list(tensor.shape)}")
        feed = {port.name: tensor.astype(_FLOAT_TYPES[port.type], copy=False)}
        outputs: list[Array] = self._session.run(None, feed)
        return outputs


def _fits(declared: list[int | str | None], shape: tuple[int, ...]) -> bool:
    return len(declared) == len(shape) and all(
        size == actual for size, actual in zip(declared, shape, strict=True) if isinstance(size, int)
    )
