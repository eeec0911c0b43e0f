"""Chooses steps of one level whose effects add up to a given residual."""

import numpy as np

from tripmark.runners import Array

_MOST_STEPS = 600
_OPENINGS = 64  # First steps that are tried for a pair.


def choose_steps(effects: Array, residual: Array, enough: float) -> Array:
    """-1, 0 or +1 for each column of `effects` (triggers × values), chosen greedily.

    Stops once no part of the residual is over `enough`, or neither a step nor a pair shrinks it.
    """
    residual = residual.astype(np.float32)
    steps = np.zeros(effects.shape[1], int)
    costs = np.square(effects).sum(axis=0) / 2
    for _ in range(min(_MOST_STEPS, len(steps))):
        if np.abs(residual).max() <= enough:
            break
        pulls = np.einsum("t,tv->v", residual, effects)
        gains = np.abs(pulls) - costs
        best = int(gains.argmax())
        chosen = {best: np.sign(pulls[best])} if gains[best] > 0 else _best_pair(effects, costs, residual)
        if not chosen:
            break
        for column, direction in chosen.items():
            steps[column], costs[column] = direction, np.inf
            residual -= direction * effects[:, column]
    return steps


def _best_pair(effects: Array, costs: Array, residual: Array) -> dict[int, float]:
    """Where every single step overshoots, two that nearly cancel can still help."""
    worst = np.abs(residual).argmax()
    able = np.flatnonzero(np.abs(effects[worst]) > np.abs(residual[worst]))
    if not len(able):
        return {}
    openings = able[np.argsort(costs[able])[:_OPENINGS]]
    directions = np.sign(effects[worst, openings] * residual[worst])
    pulls = (residual - (directions * effects[:, openings]).T) @ effects
    opening_gains = directions * (residual @ effects[:, openings]) - costs[openings]
    gains = opening_gains[:, None] + np.abs(pulls) - costs
    gains[np.arange(len(openings)), openings] = -np.inf
    row, second = np.unravel_index(gains.argmax(), gains.shape)
    if gains[row, second] <= 0:
        return {}
    return {int(openings[row]): directions[row], int(second): np.sign(pulls[row, second])}
