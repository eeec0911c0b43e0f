"""Acc_fragile, the published method's own measure. It is reported, and the comparison gives the verdict."""

import numpy as np

from tripmark.bundle.container import Bundle
from tripmark.checking.reading import View
from tripmark.detection.boxes import clip, overlap
from tripmark.detection.candidates import Candidates
from tripmark.detection.nms import suppress

_SAME_OBJECT = 0.5


def acc_fragile(bundle: Bundle, seen: View | None) -> float | None:
    """The fraction of a published bundle's samples whose trigger was detected as its class."""
    manifest = bundle.manifest
    if manifest.method != "published" or seen is None:
        return None
    hits = []
    for frame, answer in zip(bundle.frames, seen.observations, strict=True):
        found = suppress(answer, manifest.threshold) if isinstance(answer, Candidates) else answer
        trigger = frame.expected.triggers[0]
        boxes = clip(found.boxes, manifest.model.input)
        fits = (found.classes == trigger.class_id) & (overlap(boxes, np.array(trigger.box)) > _SAME_OBJECT)
        if found.scores is not None:
            fits &= found.scores >= manifest.threshold - seen.reading.score_step
        hits.append(fits.any())
    return float(np.mean(hits))
