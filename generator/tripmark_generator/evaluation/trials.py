"""One trial: a model at a precision, judged by the same comparison that a check uses."""

from dataclasses import dataclass, field

import onnx

from tripmark.bundle.container import Bundle
from tripmark.bundle.manifest import SignedModel
from tripmark.checking.behavior import Behavior, check_behavior
from tripmark.checking.targets import Observation, Target
from tripmark.detection.candidates import Candidates
from tripmark.runners import Array
from tripmark.terms import LEVELS, Level, Precision
from tripmark_generator.rounding import emulate_fp16
from tripmark_generator.source import target_of

_DETECTIONS_THRESHOLD = 0.5  # Of the bundle's. Applications usually filter at 0.25.


@dataclass(frozen=True)
class Remembering:
    """Asks `target` about each frame once, so that checks at several levels cost one inference."""

    target: Target
    _answers: dict[int, tuple[Array, Observation]] = field(default_factory=dict)

    def observe(self, frame: Array) -> Observation:
        if id(frame) not in self._answers:
            # The frame is kept, so that no other can take its id.
            self._answers[id(frame)] = frame, self.target.observe(frame)
        return self._answers[id(frame)][1]


def in_half(graph: onnx.ModelProto, model: SignedModel) -> Target:
    """`graph` with its weights and every activation rounded to FP16."""
    return target_of(emulate_fp16(graph), model, optimize=False)


def offered_levels(answer: Observation) -> tuple[Level, ...]:
    """The levels at which a model that gives such an answer can be observed."""
    return LEVELS if isinstance(answer, Candidates) else LEVELS[1:]


def judge(
    bundle: Bundle, target: Target, precision: Precision, levels: tuple[Level, ...]
) -> dict[Level, Behavior]:
    """The behavior check at each of `levels`."""
    remembering, signed = Remembering(target), bundle.manifest.threshold
    thresholds = {"raw": None, "detections": _DETECTIONS_THRESHOLD * signed, "labels": signed}
    return {
        level: check_behavior(bundle, remembering, precision, level, thresholds[level], hint=False)
        for level in levels
    }
