"""Targets map a frame to an observation. Checking sees nothing else of a detector."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from tripmark import limits
from tripmark.bundle.manifest import SignedModel
from tripmark.detection.candidates import Candidates
from tripmark.detection.detections import Detections, as_array
from tripmark.detection.layouts import LAYOUTS
from tripmark.errors import BadAnswerError, CannotCheckError
from tripmark.files import PathLike, read_file
from tripmark.runners import Array, Runner

Observation = Candidates | Detections
Detect = Callable[[Array], Any]


class Target(Protocol):
    """A detector that can be asked about a frame."""

    def observe(self, frame: Array) -> Observation:
        """Answer one frame (height × width × 3, RGB, uint8) with finite numbers, or raise."""


@dataclass(frozen=True)
class ModelFile:
    """A model file as it was at one moment."""

    content: bytes
    sha256: str

    @classmethod
    def read(cls, path: PathLike) -> "ModelFile":
        content = read_file(path, "model", limits.MODEL_BYTES)
        return cls(content, hashlib.sha256(content).hexdigest())


@dataclass(frozen=True)
class RunnerTarget:
    """A model that we loaded ourselves, fed and read as the signed one is."""

    runner: Runner
    model: SignedModel

    def observe(self, frame: Array) -> Candidates:
        return _decode(self.runner.run(self.model.input.prepare(frame)), self.model)


@dataclass(frozen=True)
class CallableTarget:
    """The user's own function, which returns `Detections` or the model's raw outputs."""

    detect: Detect
    model: SignedModel

    def observe(self, frame: Array) -> Observation:
        answer = self.detect(frame.copy())  # Applications draw on their frames.
        if isinstance(answer, Detections):
            _require_finite(
                [answer.boxes, answer.classes, *([] if answer.scores is None else [answer.scores])]
            )
            _require_possible(answer, self.model)
            return answer
        outputs = list(answer) if isinstance(answer, list | tuple) else [answer]
        if all(output is None for output in outputs):
            raise BadAnswerError("the detector returned nothing, not even empty Detections")
        if not all(hasattr(output, "shape") for output in outputs):
            reason = f"the detector returned a {type(answer).__name__}, not Detections or output tensors"
            raise CannotCheckError("query-failed", reason)
        return _decode([as_array(output) for output in outputs], self.model)


def _decode(outputs: Sequence[Array], model: SignedModel) -> Candidates:
    shapes = [list(np.shape(output)) for output in outputs]
    signed = [list(shape) for shape in model.output_shapes]
    if shapes != signed:
        raise BadAnswerError(f"the outputs have the shapes {shapes}; the signed model's have {signed}")
    # Decoding in half precision would add rounding that is not the model's.
    outputs = [output.astype(np.promote_types(output.dtype, np.float32), copy=False) for output in outputs]
    _require_finite(outputs)
    return LAYOUTS[model.layout].decode(outputs)


def _require_possible(found: Detections, model: SignedModel) -> None:
    if not np.isin(found.classes, np.arange(len(model.classes))).all():
        raise BadAnswerError(f"a detection's class is not one of the model's, 0 to {len(model.classes) - 1}")
    if found.scores is not None and ((found.scores < 0) | (found.scores > 1)).any():
        raise BadAnswerError("a detection's score is not between 0 and 1")


def _require_finite(arrays: Sequence[Array]) -> None:
    if not all(np.isfinite(array).all() for array in arrays):
        raise BadAnswerError("the answer holds NaN or infinite values")
