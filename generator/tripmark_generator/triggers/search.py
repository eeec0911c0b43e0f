"""Optimizes a whole frame until one candidate of each class sits near the threshold, clear of all rivals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logit as scalar_logit

from tripmark.detection.layouts import LAYOUTS
from tripmark.detection.layouts.grid import Scale
from tripmark.runners import Array
from tripmark_generator.differentiable import Differentiable
from tripmark_generator.triggers.descent import Descent
from tripmark_generator.triggers.logits import logit
from tripmark_generator.triggers.objective import assess
from tripmark_generator.triggers.placement import Placer, Triggers

_RATE, _FINAL_RATE, _DECAY = 7.5, 1.0, 0.92
_MOVED_RATE = 3.0  # After a trigger is moved. The full rate would shake the spares loose.
_NEAR = 2.0  # Logits under the threshold. The rate decays once every trigger has come this close.

_PLACE_EVERY = 5
_ROUND_STEPS = 40  # A trigger that was never ready in a whole round, and has stopped gaining, moves.
_GAIN = 1.0  # Logits in a round.
_PATIENT_ROUNDS = 4  # After these it is given up instead.
_ROUNDS = 8
# After the first round no spare is taken on. Each must then be ready once in this many steps, or it goes.
_SPARE_STEPS = 20


@dataclass(frozen=True, eq=False)
class Found:
    """An 8-bit frame whose triggers are all ready to land."""

    pixels: Array
    triggers: Triggers


def search(
    copy: Differentiable,
    scales: Sequence[Scale],
    background: Array,
    classes: Sequence[int],
    threshold: float,
    clearance: float,
    on_step: Callable[[int], None],
    *,
    spares: bool = True,
) -> Found | None:
    """Pack a trigger for each of `classes` into `background`, leaving out those that resist.

    All other logits end `clearance` under the threshold's. `on_step` hears how many triggers are ready.
    Returns None if the frame never settles.
    """
    goal = float(scalar_logit(threshold))
    descent = Descent(copy, background, _RATE)
    grid = LAYOUTS[copy.model.layout].grid
    placer = Placer(classes, scales, grid.anchors if grid else 1, copy.model.input, spares=spares)
    record = np.full(len(classes), -np.inf)
    for round_number in range(1, _ROUNDS + 1):
        was_ready, best = np.zeros(len(record), bool), np.full(len(record), -np.inf)
        for step in range(_ROUND_STEPS):
            candidates = descent.candidates()
            if step % _PLACE_EVERY == 0:
                triggers = placer.place(logit(candidates.scores.detach()), candidates.centered.detach(), goal)
            state = assess(candidates, triggers, copy.model.input, goal, clearance)
            ready, misses = state.ready[: len(record)], state.misses[: len(record)]
            on_step(int(ready.sum()))
            if state.ready.all():
                return Found(descent.pixels(), triggers)
            if round_number == 1 and step == 0:
                record = misses
            was_ready |= ready
            best = np.maximum(best, misses.clip(max=0))
            placer.credit_spares(state.ready[len(record) :])
            if (step + 1) % _SPARE_STEPS == 0 and (round_number > 1 or step + 1 == _ROUND_STEPS):
                placer.thin_spares(state.misses[len(record) :] > -_NEAR, strictly=round_number > 1)
            if best.min() > -_NEAR:
                descent.rate = max(descent.rate * _DECAY, _FINAL_RATE)
            descent.step(state.loss)

        stuck = ~was_ready & (best < record + _GAIN)
        record = np.maximum(record, best)
        if round_number < _PATIENT_ROUNDS:
            if stuck.any():
                placer.evict(stuck)
                descent.rate = _MOVED_RATE
        elif stuck.all():
            break
        else:
            placer.keep(~stuck)
            record = record[~stuck]
    return None
