"""DETR and its heirs: logits (1 × queries × classes), and centered boxes in fractions of the frame.

A query has no place of its own, since attention can move it anywhere. So these are read as detections.
"""

from collections.abc import Sequence

import numpy as np

from tripmark.detection.boxes import to_corners, to_pixels
from tripmark.detection.detections import Detections
from tripmark.detection.inputs import InputSpec, Preprocessing
from tripmark.detection.layouts.layout import Layout
from tripmark.runners import Array

_IMAGENET = Preprocessing(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))


def _decode_softmax(outputs: Sequence[Array], frame: InputSpec) -> Detections:
    """Each query's best class. The last logit stands for no object."""
    logits = outputs[0][0].astype(np.float64)
    scores = np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))[:, :-1]
    return Detections(to_corners(to_pixels(outputs[1][0], frame)), scores.argmax(axis=1), scores.max(axis=1))


def _decode_sigmoid(outputs: Sequence[Array], frame: InputSpec) -> Detections:
    """As many of the best scores as there are queries."""
    logits, boxes = outputs[0][0], to_corners(to_pixels(outputs[1][0], frame))
    queries, classes = np.unravel_index(np.argsort(-logits, axis=None)[: len(logits)], logits.shape)
    return Detections(boxes[queries], classes, np.exp(-np.logaddexp(0, -logits[queries, classes])))


def _fits(outputs: Sequence[Array], _: InputSpec) -> bool:
    return len(outputs) == 2 and outputs[0].ndim == 3 and outputs[1].shape == (*outputs[0].shape[:2], 4)


DETR = Layout(_decode_softmax, _fits, usual=_IMAGENET)
RT_DETR = Layout(_decode_sigmoid, _fits)
