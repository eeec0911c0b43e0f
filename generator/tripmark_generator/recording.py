"""Records the answers to frames that are made already, with some of their detections as triggers."""

from collections.abc import Sequence

import numpy as np

from tripmark.bundle.container import Frame
from tripmark.checking.targets import Observation
from tripmark.detection.candidates import Candidates
from tripmark.detection.detections import Detections
from tripmark.runners import Array
from tripmark.terms import Precision
from tripmark_generator.chosen import record_detections
from tripmark_generator.differentiable import Differentiable
from tripmark_generator.gradients import Copied
from tripmark_generator.runtimes import float_runtimes
from tripmark_generator.source import Source
from tripmark_generator.tolerances import Noise
from tripmark_generator.triggers.placement import Triggers
from tripmark_generator.triggers.witnesses import HIGHEST, watch

_NEAR = 0.8  # Of the threshold.


def is_recordable(answer: Observation, threshold: float) -> bool:
    """Whether the witnesses have room for every candidate that an honest runtime could show."""
    return not isinstance(answer, Candidates) or (answer.scores > _NEAR * threshold).sum() < HIGHEST


def record(
    source: Source,
    copied: Copied,
    made: Sequence[tuple[Array, Detections]],
    precision: Precision,
    threshold: float,
) -> list[Frame]:
    """A frame for each pair of pixels and triggers, with tolerances measured at `fp32` or `fp16`."""
    dense, copy = copied.dense, copied.copy
    if dense is None:
        return record_detections(source, made, precision, threshold)
    assert isinstance(copy, Differentiable)
    runtimes, frames = float_runtimes(dense, copy)[precision], []
    for pixels, wanted in made:
        answer, classes = dense.reference.observe(pixels), wanted.classes.astype(int)
        corners = answer.corners(slice(None))
        distances = np.abs(corners[:, None] - wanted.boxes).max(axis=2)
        rows = (distances + np.abs(answer.scores[:, classes] - wanted.scores)).argmin(axis=0)
        watched = watch(answer.scores, Triggers(rows, classes), dense.scales)
        noise = Noise(precision, runtimes, watched, dense.model.input)
        noise.measure(pixels, answer)
        frames.append(Frame(precision, pixels, noise.expected(answer)))
    return frames
