"""RT-DETR from Transformers: DETR's outputs, but with a sigmoid, and with queries that change places."""

from collections.abc import Sequence

import numpy as np

from tripmark.detection.boxes import to_corners, to_pixels
from tripmark.detection.detections import Detections
from tripmark.detection.inputs import InputSpec
from tripmark.detection.layouts import detr
from tripmark.detection.layouts.layout import Layout
from tripmark.runners import Array


def _decode(outputs: Sequence[Array], frame: InputSpec) -> Detections:
    logits, boxes = outputs[0][0], to_corners(to_pixels(outputs[1][0], frame))
    # As many of the best scores as there are queries, which is what its post-processing keeps.
    queries, classes = np.unravel_index(np.argsort(-logits, axis=None)[: len(logits)], logits.shape)
    return Detections(boxes[queries], classes, np.exp(-np.logaddexp(0, -logits[queries, classes])))


LAYOUT = Layout(_decode, detr.fits)
