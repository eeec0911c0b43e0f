"""YOLOv8 and YOLO11: 1 × (center x, center y, width, height, classes...) × candidates."""

from collections.abc import Sequence
from typing import Any

from tripmark.detection.candidates import Candidates
from tripmark.detection.layouts.layout import Layout


def _decode(outputs: Sequence[Any]) -> Candidates:
    rows = outputs[0][0].T
    return Candidates(rows[:, :4], rows[:, 4:])


LAYOUT = Layout(_decode, candidate_axis=2, leading_values=4, anchors=1)
