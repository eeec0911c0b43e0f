"""What the signed model answers to one frame, and how far an honest copy may stray from that."""

from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np

from tripmark.runners import Array


class Answer(msgspec.Struct, frozen=True, array_like=True, forbid_unknown_fields=True):
    """One class's score at one candidate, with that candidate's box clipped to the frame."""

    candidate: int
    class_id: int
    score: float
    score_tolerance: float
    box: tuple[float, float, float, float]
    box_tolerance: float


class ClassMean(msgspec.Struct, frozen=True, array_like=True, forbid_unknown_fields=True):
    """One class's logit, averaged over many candidates. Noise averages out, and a moved bias does not."""

    class_id: int
    candidates: tuple[int, ...]
    logit: float
    tolerance: float


@dataclass(frozen=True, eq=False)
class AnswerColumns:
    """Answers as arrays, a row each, with the fields of `Answer`."""

    candidates: Array
    classes: Array
    scores: Array
    score_tolerances: Array
    boxes: Array
    box_tolerances: Array


class Expected(msgspec.Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    """The answers to one frame.

    Attributes:
        triggers: Answers placed just above or just below the threshold.
        witnesses: Answers well below it, which are held too wherever their scores can be seen.
        ceiling: No honest copy gives a higher score to anything that is not listed.
        means: Held in raw outputs, where single answers are too noisy.
    """

    triggers: tuple[Answer, ...]
    witnesses: tuple[Answer, ...]
    ceiling: float
    means: tuple[ClassMean, ...] = ()

    def __repr__(self) -> str:
        return f"Expected({len(self.triggers)} triggers)"  # The answers must not end up in a log.

    @cached_property
    def columns(self) -> AnswerColumns:
        """The triggers, then the witnesses."""
        rows = map(msgspec.structs.astuple, self.triggers + self.witnesses)
        return AnswerColumns(*map(np.array, zip(*rows, strict=True)))
