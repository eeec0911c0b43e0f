"""The behavior check: send a bundle's frames to a target and judge the answers."""

import re
from dataclasses import dataclass

from tripmark.bundle.container import Bundle
from tripmark.checking.comparison import compare
from tripmark.checking.explanation import explain
from tripmark.checking.reading import require_threshold, view
from tripmark.checking.report import PASSED, Check
from tripmark.checking.targets import Observation, Target
from tripmark.detection.detections import Detections
from tripmark.errors import BadAnswerError, CannotCheckError, TripmarkError, describe
from tripmark.terms import Level, Precision

_QUOTED_CHARACTERS = 300


@dataclass(frozen=True)
class Behavior:
    """The outcome, how many frames were sent for it, and the level at which the answers were judged."""

    check: Check
    queries: int = 0
    observed: Level | None = None


def check_behavior(
    bundle: Bundle,
    target: Target,
    precision: Precision,
    observe: Level | None = None,
    threshold: float | None = None,
) -> Behavior:
    """Ask `target` about the frames of one precision. Whatever goes wrong ends in `fail` or `error`."""
    frames = bundle.frames_for(precision)
    if not frames:
        return Behavior(Check("error", "precision-unavailable", f"the bundle has no frames for {precision}"))
    answers: list[Observation] = []
    queries = 0
    try:
        for frame in frames:
            queries += 1
            answers.append(target.observe(frame.pixels))
        check, level = _judge(bundle, precision, answers, observe, threshold)
    except Exception as error:
        return Behavior(check_from_error(error), queries)
    return Behavior(check, queries, level)


def check_from_error(error: Exception) -> Check:
    """What it means for a check that asking the detector raised `error`."""
    if isinstance(error, BadAnswerError):
        return Check("fail", "bad-answer", describe(error))
    if isinstance(error, CannotCheckError):
        return Check("error", error.cause, describe(error))
    text = describe(error)[:_QUOTED_CHARACTERS]
    if not isinstance(error, TripmarkError):
        text = re.sub(r"\d+", "#", text)  # Other people's messages quote boxes and pixels, which are secret.
    return Check("error", "query-failed", f"the detector could not be asked: {text}")


def _judge(
    bundle: Bundle,
    precision: Precision,
    answers: list[Observation],
    observe: Level | None,
    declared: float | None,
) -> tuple[Check, Level]:
    manifest, frames = bundle.manifest, bundle.frames_for(precision)
    threshold = manifest.threshold if declared is None else declared
    seen = view(frames, answers, observe, threshold)
    rounded = seen.reading.score_step > 0
    require_threshold("detections" if rounded else seen.level, threshold, manifest.threshold)
    comparisons = [
        compare(frame.expected, observation, manifest.model.input, seen.reading)
        for frame, observation in zip(frames, seen.observations, strict=True)
    ]
    if all(comparison.matches for comparison in comparisons):
        if rounded:
            require_threshold("labels", threshold, manifest.threshold, "the scores are rounded, and ")
        return PASSED, seen.level
    reason = explain(comparisons, manifest.model.classes)
    if declared is None and isinstance(answers[0], Detections):
        reason += f"; no threshold was declared, so the bundle's {threshold:g} was assumed"
    return Check("fail", "behavior-changed", reason), seen.level
