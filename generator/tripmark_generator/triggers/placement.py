"""Lets each trigger choose its place: the scale and cell where its class comes most easily."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment

from tripmark.detection.inputs import InputSpec
from tripmark.detection.layouts.grid import Scale
from tripmark.runners import Array

GRID = 6  # Cells a side. Each holds one trigger at most, which keeps them from disturbing each other.
_SCALE_QUOTA = 4  # Triggers on each scale, so that every branch of the head is exercised.
_FORBIDDEN = -1e4  # Lower than any logit, yet finite, so that an assignment always exists.
_LOYALTY = 0.5  # Logits. A trigger moves only for a place that is this much better.
_SCALE_HANDICAP, _CELL_HANDICAP = 2.0, 5.0  # Logits, against a place where a trigger was stuck.


@dataclass(frozen=True, eq=False)
class Triggers:
    """The candidate and the class of each trigger in a frame."""

    candidates: Array
    classes: Array

    def __len__(self) -> int:
        return len(self.classes)


class Placer:
    """Assigns a place to each of `classes`, in which a class may stand more than once."""

    def __init__(self, classes: Sequence[int], scales: Sequence[Scale], frame: InputSpec) -> None:
        self._classes = np.array(classes)
        self._frame = frame
        self._scale_of = np.repeat(np.arange(len(scales)), [scale.count for scale in scales])
        self._quotas = np.full(len(scales), min(_SCALE_QUOTA, len(classes) // len(scales)))
        self._handicap = np.zeros((len(classes), len(scales), GRID * GRID))
        self._place: tuple[Array, Array] | None = None

    def evict(self, stuck: Array) -> None:
        """Make the `stuck` triggers (a mask) look elsewhere: in another cell, and rather on another scale."""
        assert self._place is not None
        scales, cells = self._place
        rows = np.flatnonzero(stuck)
        self._handicap[rows, scales[rows]] += _SCALE_HANDICAP
        self._handicap[rows, :, cells[rows]] += _CELL_HANDICAP
        self._release_seats(scales[~stuck])

    def keep(self, kept: Array) -> None:
        """Give up all triggers but the `kept` ones (a mask)."""
        assert self._place is not None
        self._classes, self._handicap = self._classes[kept], self._handicap[kept]
        self._place = self._place[0][kept], self._place[1][kept]
        self._release_seats(self._place[0])

    def _release_seats(self, content: Array) -> None:
        """Keep only these scales' seats: one that never fires would trap one trigger after another."""
        self._quotas = self._quotas.clip(max=np.bincount(content, minlength=len(self._quotas)))

    def place(self, logits: torch.Tensor, centered: torch.Tensor, goal: float) -> Triggers:
        """Choose from the candidates' `logits` (N × all classes) and `centered` boxes (N × 4)."""
        best, owner = self._best_by_place(logits, centered)
        merit = best.clip(max=goal) - self._handicap
        rows = np.arange(len(self._classes))
        if self._place is not None:
            merit[rows, self._place[0], self._place[1]] += _LOYALTY
        scales = self._choose_scales(merit.max(axis=2))
        _, cells = linear_sum_assignment(merit[rows, scales], maximize=True)
        self._place = scales, cells
        return Triggers(owner[rows, scales, cells], self._classes)

    def _best_by_place(self, logits: torch.Tensor, centered: torch.Tensor) -> tuple[Array, Array]:
        """The best logit of each trigger's class at each scale and cell, and the candidate that has it."""
        values = logits[:, self._classes].cpu().numpy()
        size = np.array([self._frame.width, self._frame.height])
        column, row = (centered[:, :2].cpu().numpy() / size * GRID).clip(0, GRID - 1).astype(int).T
        places = (self._scale_of * GRID + row) * GRID + column
        best = np.full((math.prod(self._handicap.shape[1:]), len(self._classes)), _FORBIDDEN)
        owner = np.zeros(best.shape, int)
        order = np.argsort(places)
        present, starts = np.unique(places[order], return_index=True)
        for place, members in zip(present, np.split(order, starts[1:]), strict=True):
            best[place], owner[place] = values[members].max(axis=0), members[values[members].argmax(axis=0)]
        return best.T.reshape(self._handicap.shape), owner.T.reshape(self._handicap.shape)

    def _choose_scales(self, merit: Array) -> Array:
        """Fill each scale's quota at the least loss of `merit` (triggers × scales); the rest go freely."""
        seats = np.repeat(np.arange(len(self._quotas)), self._quotas)
        rows, taken = linear_sum_assignment(
            (merit - merit.max(axis=1, keepdims=True))[:, seats], maximize=True
        )
        scales: Array = merit.argmax(axis=1)
        scales[rows] = seats[taken]
        return scales
