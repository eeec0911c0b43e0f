"""The usual post-processing, for observing a raw model as an application would."""

import numpy as np

from tripmark.detection.boxes import overlap
from tripmark.detection.candidates import Candidates
from tripmark.detection.detections import Detections

MIN_NMS_OVERLAP = 0.3  # Triggers survive any NMS that allows this much, across classes too.

_MAX_OVERLAP = 0.45  # The defaults of YOLOv5.
_MAX_DETECTIONS = 300


def suppress(candidates: Candidates, threshold: float) -> Detections:
    """Keep each candidate's best class if it scores over `threshold`, then apply NMS within classes."""
    index = np.unique(np.flatnonzero(candidates.scores > threshold) // candidates.scores.shape[1])
    rows = candidates.scores[index]
    boxes, classes, scores = candidates.corners(index), rows.argmax(axis=1), rows.max(axis=1)
    waiting = np.argsort(-scores, kind="stable")
    kept: list[int] = []
    while len(waiting) and len(kept) < _MAX_DETECTIONS:
        best, waiting = waiting[0], waiting[1:]
        kept.append(best)
        covered = overlap(boxes[best], boxes[waiting]) > _MAX_OVERLAP
        waiting = waiting[~(covered & (classes[waiting] == classes[best]))]
    return Detections(boxes[kept], classes[kept], scores[kept])
