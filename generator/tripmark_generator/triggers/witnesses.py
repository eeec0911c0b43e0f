"""Chooses the answers that are recorded beside the triggers, at no cost in queries."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tripmark.detection.layouts.grid import Scale
from tripmark.runners import Array
from tripmark_generator.triggers.placement import Triggers

HIGHEST = 256  # These are what an application with a low threshold shows.


@dataclass(frozen=True, eq=False)
class Watched:
    """The candidate and class of every recorded answer: `trigger_count` triggers, then the witnesses.

    `scales` has the number of each trigger's output scale, where they differ.
    """

    candidates: Array
    classes: Array
    trigger_count: int
    scales: Array | None = None

    @property
    def parts(self) -> tuple[slice, slice]:
        return slice(self.trigger_count), slice(self.trigger_count, None)


def watch(scores: Array, triggers: Triggers, scales: Sequence[Scale]) -> Watched:
    """Add the highest of `scores` (N × classes), and the best of each class on each scale.

    A trigger exercises its class on one scale only, and each scale has weights of its own for it.
    """
    others = np.array(scores, order="C")
    others[triggers.candidates, triggers.classes] = -1
    class_count = others.shape[1]
    count = min(HIGHEST, others.size // 2)
    chosen = [np.argpartition(others, -count, axis=None)[-count:]]
    start = 0
    for scale in scales:
        best = start + others[start : start + scale.count].argmax(axis=0)
        chosen.append(best * class_count + np.arange(class_count))
        start += scale.count
    witnesses = np.setdiff1d(np.concatenate(chosen), triggers.candidates * class_count + triggers.classes)
    return Watched(
        np.concatenate([triggers.candidates, witnesses // class_count]),
        np.concatenate([triggers.classes, witnesses % class_count]),
        len(triggers),
        np.searchsorted(np.cumsum([scale.count for scale in scales]), triggers.candidates, side="right"),
    )
