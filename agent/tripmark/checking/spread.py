"""Turns a detector's repeated answers into the answers that it is held to from then on."""

from collections.abc import Sequence

import numpy as np

from tripmark.bundle.container import Frame
from tripmark.bundle.expected import Answer, Expected
from tripmark.checking.comparison import Reading
from tripmark.checking.enrollment import EnrolledFrame
from tripmark.checking.holding import answer_digest
from tripmark.checking.reading import View
from tripmark.checking.targets import Observation
from tripmark.checking.values import read_values
from tripmark.detection.inputs import InputSpec
from tripmark.runners import Array

_SAFETY_FACTOR = 4


def tighten(frames: Sequence[Frame], runs: Sequence[View], spec: InputSpec) -> tuple[EnrolledFrame, ...]:
    """The enrolled answers to `frames`, from runs that all passed the bundle."""
    by_frame = list(zip(*(run.observations for run in runs), strict=True))
    digests = [{answer_digest(answer) for answer in answers} for answers in by_frame]
    # A runtime that varied on one frame may vary on any.
    exact = all(len(distinct) == 1 for distinct in digests)
    return tuple(
        EnrolledFrame(
            _recenter(frame, answers, runs[0].reading, spec, exact), digest.pop() if exact else None
        )
        for frame, answers, digest in zip(frames, by_frame, digests, strict=True)
    )


def _recenter(
    frame: Frame, answers: Sequence[Observation], reading: Reading, spec: InputSpec, exact: bool
) -> Expected:
    """The bundle's answers, with the detector's own values wherever it showed them in every run."""
    expected, known = frame.expected, frame.expected.columns
    runs = [
        read_values(expected, answer, spec, known.box_tolerances + reading.box_step) for answer in answers
    ]
    scores, boxes = np.array([run.scores for run in runs]), np.array([run.boxes for run in runs])
    # A detection with another score is a neighbor's, whose box happens to be near.
    neighbors = np.abs(scores - known.scores) > known.score_tolerances + reading.score_step
    scores[neighbors], boxes[neighbors] = np.nan, np.nan
    # Rounded values say less than the bundle does. They are held by the digest alone.
    if reading.score_step:
        scores[:] = np.nan
    if reading.box_step:
        boxes[:] = np.nan

    # What varies at all may come out one step of its type away, even if no run showed that.
    step = 0.0 if exact else float(np.finfo(np.float32 if frame.precision == "fp32" else np.float16).eps)
    longest = max(spec.height, spec.width)
    columns = (
        known.candidates,
        known.classes,
        *(part.ravel() for part in _narrow(scores[..., None], known.scores, known.score_tolerances, step)),
        *_narrow(boxes, known.boxes, known.box_tolerances, step * longest),
    )
    rows = tuple(Answer(*row) for row in zip(*(column.tolist() for column in columns), strict=True))
    count = len(expected.triggers)
    return Expected(rows[:count], rows[count:], expected.ceiling)


def _narrow(runs: Array, signed: Array, tolerances: Array, step: float) -> tuple[Array, Array]:
    """New values (N × K) and tolerances (N) from runs × N × K values. Rows with a NaN keep the signed ones.

    A few runs say little of any one answer, so all get the same share of their signed tolerance.
    """
    centers = np.median(runs, axis=0)
    strays = np.abs(runs - centers).max(axis=(0, 2))
    shown = np.isfinite(strays)
    share = _SAFETY_FACTOR * (strays / tolerances)[shown].max(initial=0)
    narrowed = share * tolerances + step
    better = shown & (narrowed < tolerances)
    values = np.where(better[:, None], centers, signed.reshape(centers.shape))
    return values, np.where(better, narrowed, tolerances)
