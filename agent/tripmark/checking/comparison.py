"""The pure comparison of what was expected of a frame with what was observed."""

from dataclasses import dataclass, replace

import numpy as np

from tripmark import limits
from tripmark.bundle.expected import AnswerColumns, Expected
from tripmark.checking.targets import Observation
from tripmark.detection.boxes import clip, overlap
from tripmark.detection.candidates import Candidates
from tripmark.detection.detections import Detections
from tripmark.detection.inputs import InputSpec
from tripmark.detection.nms import MIN_NMS_OVERLAP
from tripmark.runners import Array

# A detection that matches nothing is still called a known answer that moved, not an extra one, from this
# overlap on. That changes the wording of a failure, never the verdict.
_SAME_OBJECT = 0.5
_PIXELS_A_SCORE = 100  # Weighs the two in finding that answer; honest noise has about this ratio.


@dataclass(frozen=True)
class Shift:
    """How far one value moved, beside how far it may."""

    size: float
    tolerance: float


@dataclass(frozen=True)
class Comparison:
    """The evidence from one frame.

    Attributes:
        triggers: How many the frame has.
        moved_triggers: The class of each trigger that is off.
        moved_witnesses: The class of each witness that is off.
        vanished: Triggers that had to be detected and were not.
        appeared: Triggers that were detected and must not be.
        extra: Detections, or high scores, where the signed model has no such candidate.
        score: The largest shift of a score past its tolerance, if one was seen.
        box: The same for a corner of a box, in pixels.
        moved_means: Each class whose scores are off on average.
    """

    triggers: int
    moved_triggers: tuple[int, ...]
    moved_witnesses: tuple[int, ...]
    vanished: int
    appeared: int
    extra: int
    score: Shift | None
    box: Shift | None
    moved_means: tuple[int, ...] = ()

    @property
    def matches(self) -> bool:
        return not (self.moved_triggers or self.moved_witnesses or self.moved_means or self.extra)


@dataclass(frozen=True)
class Reading:
    """How a target presents its detections.

    Attributes:
        threshold: It shows only those that score higher.
        score_step: It rounds scores to this step, or 0 if it does not.
        box_step: It rounds corners to this many pixels, or 0 if it does not.
    """

    threshold: float
    score_step: float = 0.0
    box_step: float = 0.0


def compare(expected: Expected, observed: Observation, frame: InputSpec, reading: Reading) -> Comparison:
    """Hold an observation against the expected answers. `reading` applies to detections only."""
    if isinstance(observed, Candidates):
        return _compare_candidates(expected, observed, frame)
    return _compare_detections(expected, observed, frame, reading)


def _compare_candidates(expected: Expected, observed: Candidates, frame: InputSpec) -> Comparison:
    known = expected.columns
    scores = observed.scores[known.candidates, known.classes]
    score_shifts = np.abs(scores - known.scores)
    box_shifts = np.abs(clip(observed.corners(known.candidates), frame) - known.boxes).max(axis=1)
    moved = ~((score_shifts <= known.score_tolerances) & (box_shifts <= known.box_tolerances))
    extra = np.count_nonzero(observed.scores > expected.ceiling) - np.count_nonzero(scores > expected.ceiling)
    comparison = _summarize(
        expected,
        moved,
        extra=int(extra),
        score=_largest(score_shifts, known.score_tolerances),
        box=_largest(box_shifts, known.box_tolerances),
    )
    moved_means = tuple(
        mean.class_id
        for mean in expected.means
        if abs(observed.mean_logit(list(mean.candidates), mean.class_id) - mean.logit) > mean.tolerance
    )
    return replace(comparison, moved_means=moved_means)


def _compare_detections(
    expected: Expected, observed: Detections, frame: InputSpec, reading: Reading
) -> Comparison:
    known = expected.columns
    is_trigger = np.arange(len(known.scores)) < len(expected.triggers)
    score_tolerances = known.score_tolerances + reading.score_step
    box_tolerances = known.box_tolerances + reading.box_step
    may_show = known.scores + known.score_tolerances >= reading.threshold
    must_show = is_trigger & (known.scores - known.score_tolerances > reading.threshold)

    # Nothing is known of candidates under the ceiling, so detections that low cannot be judged. Rounded
    # scores cannot tell which those are, but a threshold over the ceiling says that there are none.
    judged = np.arange(len(observed))
    unknown = expected.ceiling + reading.score_step
    if reading.score_step and reading.threshold > expected.ceiling:
        unknown = -np.inf
    if observed.scores is not None:
        # At int8 the ceiling can lie over a trigger, which must still be looked for.
        floor = (known.scores - score_tolerances)[must_show].min(initial=unknown)
        judged = judged[observed.scores >= floor]
    rows = judged[: limits.MATCHED_DETECTIONS]
    boxes = clip(observed.boxes[rows], frame)

    # Every pairing of a detection with a known answer of its class.
    seen, answer = np.nonzero(observed.classes[rows, None] == known.classes)
    offsets = boxes[seen] - known.boxes[answer]
    # Code that truncates a position and a size and then adds them, as is usual with OpenCV, loses two steps.
    offsets -= offsets.clip(-reading.box_step, 0)
    box_shifts = np.abs(offsets).max(axis=1)
    fits = box_shifts <= box_tolerances[answer]
    score_shifts = np.zeros(len(seen))
    if observed.scores is not None:
        score_shifts = np.abs(observed.scores[rows][seen] - known.scores[answer])
        fits &= score_shifts <= score_tolerances[answer]
    if observed.scores is None or reading.score_step:
        fits &= may_show[answer]  # No score tells the twins apart, so being shown at all must.
    unmatched = np.setdiff1d(np.arange(len(rows)), seen[fits])
    if observed.scores is not None:
        unmatched = unmatched[observed.scores[rows][unmatched] > unknown]
    missing = must_show.copy()
    missing[answer[fits]] = False
    missing[missing] = ~_could_suppress(known, answer[fits], np.flatnonzero(missing))

    # Blame each unmatched detection on the known answer nearest to it, if one is near.
    near = np.flatnonzero(np.isin(seen, unmatched))
    near = near[overlap(boxes[seen[near]], known.boxes[answer[near]]) > _SAME_OBJECT]
    distances = box_shifts + _PIXELS_A_SCORE * score_shifts
    near = near[np.argsort(distances[near], kind="stable")]
    near = near[np.unique(seen[near], return_index=True)[1]]
    strayed = np.zeros_like(missing)
    strayed[answer[near]] = True

    return _summarize(
        expected,
        missing | strayed,
        vanished=int((missing & ~strayed).sum()),
        appeared=int((strayed & is_trigger & ~may_show).sum()),
        extra=len(unmatched) - len(near) + len(judged) - len(rows),
        score=_largest(score_shifts[near], score_tolerances[answer[near]]),
        box=_largest(box_shifts[near], box_tolerances[answer[near]]),
    )


def _could_suppress(known: AnswerColumns, shown: Array, absent: Array) -> Array:
    """For each `absent` answer, whether an honest NMS could have kept one of the `shown` in its place.

    Only noise as wide as INT8's lets a rival outscore a trigger.
    """
    highest, lowest = known.scores + known.score_tolerances, known.scores - known.score_tolerances
    covers = overlap(known.boxes[absent, None], known.boxes[shown]) > MIN_NMS_OVERLAP
    could: Array = (covers & (highest[shown] >= lowest[absent, None])).any(axis=1)
    return could


def _largest(shifts: Array, tolerances: Array) -> Shift | None:
    past = np.flatnonzero(shifts > tolerances)
    if not len(past):
        return None
    worst = past[shifts[past].argmax()]
    return Shift(float(shifts[worst]), float(tolerances[worst]))


def _summarize(
    expected: Expected,
    moved: Array,
    *,
    vanished: int = 0,
    appeared: int = 0,
    extra: int,
    score: Shift | None,
    box: Shift | None,
) -> Comparison:
    count = len(expected.triggers)
    classes = expected.columns.classes
    triggers, witnesses = classes[:count][moved[:count]], classes[count:][moved[count:]]
    return Comparison(
        count, tuple(triggers.tolist()), tuple(witnesses.tolist()), vanished, appeared, extra, score, box
    )
