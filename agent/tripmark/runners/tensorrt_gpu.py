"""TensorRT and pycuda, opened on the first GPU. This belongs inside a `GpuProcess`."""

import importlib
from typing import Any

from tripmark.errors import CannotCheckError, TripmarkError, one_line

_OLDEST = (8, 6)
QUOTED_CHARACTERS = 400  # Of one of its messages, which can hold a whole node.


class Gpu:
    """The two libraries, with CUDA's context current and TensorRT's plugins registered."""

    def __init__(self) -> None:
        self.trt = _import(
            "tensorrt",
            "install it (on a Jetson it comes with JetPack, and a venv needs --system-site-packages)",
        )
        if tuple(map(int, self.trt.__version__.split(".")[:2])) < _OLDEST:
            reason = f"TensorRT {self.trt.__version__} is too old; Tripmark needs 8.6 or later"
            raise CannotCheckError("runtime-missing", reason)
        self.cuda = _import("pycuda.driver", "install NVIDIA's driver and Tripmark's `tensorrt` extra")
        try:
            self.cuda.init()
            device = self.cuda.Device(0)
            self._context = device.retain_primary_context()  # The one that TensorRT itself uses.
            self._context.push()
        except self.cuda.Error as error:
            reason = f"no GPU can be used ({one_line(error)}); on a Jetson, join the groups video and render"
            raise CannotCheckError("gpu-missing", reason) from error
        self.runtime = f"TensorRT {self.trt.__version__} on {device.name()}"
        self._errors: list[str] = []
        self.logger = _logger(self.trt, self._errors)
        if hasattr(self.trt, "init_libnvinfer_plugins"):  # The lean runtime has no plugins.
            self.require(self.trt.init_libnvinfer_plugins(self.logger, ""), "its plugins did not load")

    def require(self, result: Any, complaint: str) -> Any:
        """Return `result`, unless it is the None or False by which TensorRT refuses. The log says why."""
        errors = self._errors.copy()
        self._errors.clear()
        if result is None or result is False:
            raise TripmarkError(f"{complaint} ({errors[0][:QUOTED_CHARACTERS]})" if errors else complaint)
        return result


def _import(name: str, advice: str) -> Any:
    try:
        return importlib.import_module(name)
    except (ImportError, OSError) as error:
        reason = f"{name.partition('.')[0]} cannot be imported ({one_line(error)}); {advice}"
        raise CannotCheckError("runtime-missing", reason) from error


def _logger(trt: Any, errors: list[str]) -> Any:
    class Logger(trt.ILogger):  # type: ignore[misc]
        def __init__(self) -> None:
            trt.ILogger.__init__(self)

        def log(self, severity: Any, message: str) -> None:
            if severity in (trt.ILogger.Severity.INTERNAL_ERROR, trt.ILogger.Severity.ERROR):
                errors.append(message)

    return Logger()
