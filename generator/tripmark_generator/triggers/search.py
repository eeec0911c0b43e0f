"""Optimizes a whole frame until one candidate of each class sits near the threshold, clear of all rivals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import logit as scalar_logit

from tripmark.detection.layouts.grid import Scale
from tripmark.runners import Array
from tripmark_generator.differentiable import Differentiable
from tripmark_generator.triggers.logits import logit
from tripmark_generator.triggers.objective import assess
from tripmark_generator.triggers.placement import Placer, Triggers

# Adam's rate, in levels of 255. Its memory is short, because the loss changes whenever a trigger moves.
_RATE, _FINAL_RATE, _DECAY = 7.5, 1.0, 0.92
_BETAS = (0.85, 0.9)
_NEAR = 2.0  # Logits under the threshold. The rate decays once every trigger has come this close.

_PLACE_EVERY = 5
_ROUND_STEPS = 40  # A trigger that was never ready in a whole round, and has stopped gaining, moves.
_GAIN = 1.0  # Logits in a round.
_PATIENT_ROUNDS = 4  # After these it is given up instead.
_ROUNDS = 8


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
) -> Found | None:
    """Pack a trigger for each of `classes` into `background`, leaving out those that resist.

    All other logits end `clearance` under the threshold's. `on_step` hears how many triggers are ready.
    Returns None if the frame never settles.
    """
    goal = float(scalar_logit(threshold))
    frame = copy.tensor(background).requires_grad_()
    optimizer = torch.optim.Adam([frame], lr=_RATE, betas=_BETAS, eps=1e-12, fused=True)
    (settings,) = optimizer.param_groups
    placer = Placer(classes, scales, copy.model.input)
    record = np.full(len(classes), -np.inf)
    for round_number in range(1, _ROUNDS + 1):
        was_ready, best = np.zeros(len(record), bool), np.full(len(record), -np.inf)
        for step in range(_ROUND_STEPS):
            # The model sees whole levels, as it will in a check; the gradient passes straight through.
            candidates = copy(frame + (frame.round() - frame).detach())
            if step % _PLACE_EVERY == 0:
                triggers = placer.place(logit(candidates.scores.detach()), candidates.centered.detach(), goal)
            state = assess(candidates, triggers, copy.model.input, goal, clearance)
            on_step(int(state.ready.sum()))
            if state.ready.all():
                return Found(frame.detach().round().byte().cpu().numpy(), triggers)
            was_ready |= state.ready
            best = np.maximum(best, state.misses.clip(max=0))
            if best.min() > -_NEAR:
                settings["lr"] = max(settings["lr"] * _DECAY, _FINAL_RATE)
            optimizer.zero_grad()
            state.loss.backward()
            optimizer.step()
            frame.data.nan_to_num_().clamp_(0, 255)

        stuck = ~was_ready & (best < record + _GAIN)
        record = np.maximum(record, best)
        if round_number < _PATIENT_ROUNDS:
            if stuck.any():
                placer.evict(stuck)
                settings["lr"] = _RATE
        elif stuck.all():
            break
        else:
            placer.keep(~stuck)
            record = record[~stuck]
    return None
