"""YOLOv5: 1 × candidates × (center x, center y, width, height, objectness, classes...)."""

from collections.abc import Sequence
from typing import Any

from tripmark.detection.candidates import Candidates
from tripmark.detection.layouts.layout import Layout


def _decode(outputs: Sequence[Any]) -> Candidates:
    rows = outputs[0][0]
    return Candidates(rows[:, :4], rows[:, 5:] * rows[:, 4:5], objectness=rows[:, 4])


LAYOUT = Layout(_decode, candidate_axis=1, leading_values=5, anchors=3)
