"""Measures how far honest runtimes stray, and turns that into a frame's expected answers."""

from collections.abc import Sequence

import numpy as np

from tripmark.bundle.expected import Answer, Expected
from tripmark.detection.boxes import clip
from tripmark.detection.candidates import Candidates
from tripmark.detection.inputs import InputSpec
from tripmark.errors import GenerationError
from tripmark.runners import Array
from tripmark.terms import Precision
from tripmark_generator.runtimes import Runtime
from tripmark_generator.triggers.witnesses import Watched

SAFETY_FACTOR = 4

# One step of the output type, at 1.
_STEP: dict[Precision, float] = {
    "fp32": float(np.finfo(np.float32).eps),
    "fp16": float(np.finfo(np.float16).eps),
}

# Noise is even in logits, so in scores it follows the sigmoid's slope. Near 0 the error of a runtime's
# own sigmoid takes over, which this floor stands for.
_MIN_SLOPE = 0.02
_CEILING_ROOM = 1.1  # Unlisted candidates are many, and their noise is not measured.


class Noise:
    """The worst deviations seen so far at one precision. Triggers and witnesses are pooled apart."""

    def __init__(
        self, precision: Precision, runtimes: Sequence[Runtime], watched: Watched, frame: InputSpec
    ) -> None:
        self._precision, self._runtimes, self._watched, self._frame = precision, runtimes, watched, frame
        self._logits = np.zeros(len(watched.classes))
        self._boxes = np.zeros(len(watched.classes))

    def measure(self, pixels: Array, reference: Candidates) -> None:
        """Take in how each runtime's answer to `pixels` differs from the `reference` answer."""
        scores, boxes = self._read(reference)
        for runtime in self._runtimes:
            try:
                their_scores, their_boxes = self._read(runtime.observe(pixels))
            except Exception as error:
                raise GenerationError(f"the model does not run at {self._precision}: {error}") from error
            logits = np.abs(their_scores - scores) / _slope(scores)
            pixels_off = np.abs(their_boxes - boxes)
            for part in self._watched.parts:
                self._logits[part] = np.maximum(self._logits[part], logits[part].max())
                self._boxes[part] = np.maximum(self._boxes[part], pixels_off[part].max())

    def trigger_tolerance(self, score: float) -> float:
        """How far a trigger with this score may stray."""
        return float(self._score_tolerance(self._logits[0], score))

    def expected(self, reference: Candidates) -> Expected:
        """The watched part of the `reference` answer, with its tolerances."""
        watched, count = self._watched, self._watched.trigger_count
        scores, boxes = self._read(reference)
        longest = max(self._frame.height, self._frame.width)
        columns = (
            watched.candidates,
            watched.classes,
            scores,
            self._score_tolerance(self._logits, scores),
            boxes,
            SAFETY_FACTOR * self._boxes + _STEP[self._precision] * longest,
        )
        answers = tuple(Answer(*row) for row in zip(*(column.tolist() for column in columns), strict=True))
        unlisted = np.array(reference.scores)
        unlisted[watched.candidates, watched.classes] = 0
        highest = float(unlisted.max())
        ceiling = _CEILING_ROOM * highest + float(self._score_tolerance(self._logits[-1], highest))
        return Expected(answers[:count], answers[count:], ceiling)

    def _score_tolerance(self, logits: Array, scores: Array | float) -> Array:
        tolerance: Array = SAFETY_FACTOR * logits * _slope(scores) + _STEP[self._precision]
        return tolerance

    def _read(self, answer: Candidates) -> tuple[Array, Array]:
        watched = self._watched
        scores = answer.scores[watched.candidates, watched.classes]
        return scores.astype(np.float64), clip(answer.corners(watched.candidates), self._frame).astype(
            np.float64
        )


def _slope(scores: Array | float) -> Array:
    slope: Array = np.maximum(scores * (1 - scores), _MIN_SLOPE)
    return slope
