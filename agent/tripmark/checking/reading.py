"""Settles at which level a target's answers are judged, and how it presents them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tripmark.bundle.container import Frame
from tripmark.checking.comparison import Reading
from tripmark.checking.targets import Observation
from tripmark.detection.candidates import Candidates
from tripmark.detection.detections import Detections
from tripmark.detection.nms import suppress
from tripmark.errors import BadAnswerError, CannotCheckError
from tripmark.runners import Array
from tripmark.terms import LEVELS, Level

# Coarsest first. A score of 0 or 1 is not a rounded one: it could as well be one that was raised.
_BOX_STEPS = (0.5, 0.1, 0.01, 0.001)
_SCORE_STEPS = (0.1, 0.01, 1 / 255, 1e-3, 1e-4, 1e-5, 1e-6)
_FLOAT32_ERROR = 1.2e-7  # Relative. Rounded numbers often pass through float32 on their way here.


@dataclass(frozen=True)
class View:
    """The answers to a check's frames, all at one level."""

    level: Level
    observations: Sequence[Observation]
    reading: Reading


def view(
    frames: Sequence[Frame], answers: Sequence[Observation], wanted: Level | None, threshold: float
) -> View:
    """Bring `answers` to the `wanted` level, or to the most that they offer."""
    offered = _offered(answers)
    level = wanted or offered
    if LEVELS.index(level) < LEVELS.index(offered):
        reason = f"cannot observe {level}: the detector offers only {offered}"
        raise CannotCheckError("level-unavailable", reason)
    if level == "raw":
        return View(level, answers, Reading(threshold))

    found = [suppress(answer, threshold) if isinstance(answer, Candidates) else answer for answer in answers]
    score_step = _rounding_step([d.scores for d in found if d.scores is not None], _SCORE_STEPS)
    if level == "labels":
        found, score_step = [_labels(detections, threshold - score_step) for detections in found], 0.0
    box_step = _rounding_step([detections.boxes for detections in found], _BOX_STEPS)
    if box_step == _BOX_STEPS[0]:
        box_step = 1.0  # A whole center and a whole size put the corners on half pixels.
    tolerance = min(trigger.score_tolerance for frame in frames for trigger in frame.expected.triggers)
    if score_step <= tolerance / 2:
        return View(level, found, Reading(threshold, 0.0, box_step))
    # Scores this coarse can show a large change, but only the threshold can show a small one.
    return View("labels", found, Reading(threshold, score_step, box_step))


def require_threshold(level: Level, declared: float, signed: float, why: str = "") -> None:
    """Refuse a target whose own filter would hide what this level must see."""
    if level == "raw" or math.isclose(declared, signed, rel_tol=_FLOAT32_ERROR):
        return
    if level == "labels" or declared > signed:
        need = "equal to" if level == "labels" else "no higher than"
        reason = f"{why}observing {level} needs a threshold {need} the bundle's {signed:g}, not {declared:g}"
        raise CannotCheckError("threshold-mismatch", reason)


def _labels(detections: Detections, threshold: float) -> Detections:
    shown = slice(None) if detections.scores is None else detections.scores >= threshold
    return Detections(detections.boxes[shown], detections.classes[shown])


def _offered(answers: Sequence[Observation]) -> Level:
    found = [answer for answer in answers if isinstance(answer, Detections)]
    if not found:
        return "raw"
    if len(found) < len(answers):
        raise BadAnswerError("the detector answered with tensors for one frame and Detections for another")
    # An empty answer says nothing of whether the detector has scores.
    telling = [detections for detections in found if len(detections)] or found
    return "labels" if any(detections.scores is None for detections in telling) else "detections"


def _rounding_step(arrays: Sequence[Array], steps: Sequence[float]) -> float:
    """The first of `steps` of which every value is a multiple, or 0."""
    values = np.concatenate([np.empty(0), *(array.ravel() for array in arrays)])
    for step in steps if len(values) else ():
        if (np.abs(values - (values / step).round() * step) <= np.abs(values) * _FLOAT32_ERROR).all():
            return step
    return 0.0
