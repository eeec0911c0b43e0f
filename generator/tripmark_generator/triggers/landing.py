"""Lands every trigger on an exact logit, in whole 8-bit levels."""

import numpy as np
import torch
from scipy.special import logit as array_logit

from tripmark.runners import Array
from tripmark_generator.dense import DenseRuntime
from tripmark_generator.differentiable import Differentiable
from tripmark_generator.triggers.logits import logit
from tripmark_generator.triggers.placement import Triggers
from tripmark_generator.triggers.stepping import choose_steps

_VALUES = 1_500_000  # Of a larger frame only a random sample moves, which bounds the Jacobian's memory.
_EDGE = 2  # Values this near to black or white stay, so that few steps are clipped.
_STRIDE = 6  # Levels that one value may move in a pass. The network is not linear over more.
_POOL = 12_000  # Values for single steps: an even spread from the strongest effect to the weakest.
_STEP_REACH = 5  # A trigger further off than this many of its largest steps takes least squares first.

_PASSES = 60  # Each asks the real runtime, and corrects what the linear model got wrong.
_CONTRACTION = 0.6  # A pass should leave no more than this fraction of the distance.
_NOISE_SLACKS = 4
_PASS_GAIN = 0.03  # The linear model is good to about this fraction of a pass's distance.


class Lander:
    """Steers by the gradients of `copy`, and measures on `reference`, whose answers the bundle records."""

    def __init__(
        self,
        copy: Differentiable,
        reference: DenseRuntime,
        pixels: Array,
        triggers: Triggers,
        rng: np.random.Generator,
    ) -> None:
        self._copy, self._reference, self._triggers, self._rng = copy, reference, triggers, rng
        self._places = np.flatnonzero((pixels >= _EDGE) & (pixels <= 255 - _EDGE))
        if len(self._places) > _VALUES:
            self._places = np.sort(rng.choice(self._places, _VALUES, replace=False))
        self._jacobian = torch.empty(len(triggers), len(self._places), device=copy.device)
        self._linearize(pixels, np.arange(len(triggers)))

    def land(self, start: Array, goal: Array | float, slack: Array | float) -> Array | None:
        """A frame near `start` in which each trigger's logit is within its `slack` of `goal`, or None."""
        pixels = start.copy()
        flat, triggers = pixels.reshape(-1), self._triggers
        before = np.inf
        for _ in range(_PASSES):
            scores = self._reference.observe(pixels).scores[triggers.candidates, triggers.classes]
            residual = goal - array_logit(scores.astype(np.float64))
            distance = np.abs(residual).max()
            if (np.abs(residual) <= slack).all():
                return pixels
            if not np.isfinite(distance):
                break
            # Gradients go stale one trigger at a time, and each costs a backward pass. Near the goal, it
            # is the runtime's own rounding that keeps a trigger from arriving.
            stale = np.flatnonzero(
                np.abs(residual) > np.maximum(_CONTRACTION * before, _NOISE_SLACKS * slack)
            )
            if len(stale):
                self._linearize(pixels, stale)
            before = distance
            if (np.abs(residual) > self._reach).any():
                residual -= self._move_all(flat, residual)
            enough = max(float(np.min(slack)) / 4, _PASS_GAIN * distance)
            steps = choose_steps(self._pool_effects, residual, enough)
            flat[self._pool_places] = (flat[self._pool_places] + steps).clip(0, 255)
        return None

    def _linearize(self, pixels: Array, rows: Array) -> None:
        """Take the effect of one level in each movable value on the logits of the triggers at `rows`."""
        places, jacobian = self._places, self._jacobian
        frame = self._copy.tensor(pixels).requires_grad_()
        logits = logit(self._copy(frame).scores[self._triggers.candidates, self._triggers.classes])
        index = torch.as_tensor(places, device=frame.device)
        for row in rows:
            jacobian[row] = torch.autograd.grad(logits[row], frame, retain_graph=True)[0].reshape(-1)[index]
        self._inverse_gram = np.linalg.pinv((jacobian @ jacobian.T).double().cpu().numpy(), hermitian=True)

        strengths = torch.einsum("tv,tv->v", jacobian, jacobian).cpu().numpy()
        ranked = np.argsort(-strengths)[: np.count_nonzero(strengths)]
        pool = ranked[:: max(len(ranked) // _POOL, 1)].copy()
        self._pool_places, self._pool_effects = places[pool], jacobian[:, pool].cpu().numpy()
        self._reach = _STEP_REACH * np.abs(self._pool_effects).max(axis=1, initial=0)

    def _move_all(self, values: Array, residual: Array) -> Array:
        """Take the least-squares step and return its predicted effect.

        Most of its parts are far under one level, so each is rounded at random, which keeps their sum.
        """
        jacobian = self._jacobian
        wanted = (jacobian.new_tensor(self._inverse_gram @ residual) @ jacobian).cpu().numpy()
        wanted = wanted.clip(-_STRIDE, _STRIDE)
        steps = np.floor(wanted + self._rng.random(len(wanted), np.float32))
        before = values[self._places]
        after = (before + steps).clip(0, 255)
        values[self._places] = after
        effect: Array = (jacobian @ jacobian.new_tensor(after - before)).cpu().numpy()
        return effect
