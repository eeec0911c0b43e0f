"""Reads off what a target answered for each of a frame's known answers, without judging it."""

from dataclasses import dataclass

import numpy as np

from tripmark import limits
from tripmark.bundle.expected import Expected
from tripmark.checking.targets import Observation
from tripmark.detection.boxes import clip
from tripmark.detection.candidates import Candidates
from tripmark.detection.inputs import InputSpec
from tripmark.runners import Array


@dataclass(frozen=True, eq=False)
class Values:
    """N scores and N × 4 clipped boxes, a row for each known answer. What was not shown is NaN."""

    scores: Array
    boxes: Array


def read_values(expected: Expected, observed: Observation, frame: InputSpec, reach: Array | float) -> Values:
    """Among detections, an answer is the nearest of its class whose corners are within `reach` pixels."""
    known = expected.columns
    if isinstance(observed, Candidates):
        scores = observed.scores[known.candidates, known.classes]
        return Values(scores.astype(float), clip(observed.corners(known.candidates), frame).astype(float))

    values = Values(np.full(known.scores.shape, np.nan), np.full(known.boxes.shape, np.nan))
    boxes = clip(observed.boxes[: limits.MATCHED_DETECTIONS], frame)
    if not len(boxes):
        return values
    distances = np.abs(boxes - known.boxes[:, None]).max(axis=2)
    distances[observed.classes[: len(boxes)] != known.classes[:, None]] = np.inf
    shown = distances.min(axis=1) <= reach
    nearest = distances.argmin(axis=1)[shown]
    values.boxes[shown] = boxes[nearest]
    if observed.scores is not None:
        values.scores[shown] = observed.scores[nearest]
    return values
