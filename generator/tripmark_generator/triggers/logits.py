"""Scores as logits, in which a network is close to linear."""

import torch

# As near to 0 and 1 as float32 and its gradients allow.
_LOWEST, _HIGHEST = 1e-30, 1 - 1e-7


def logit(scores: torch.Tensor) -> torch.Tensor:
    """The inverse of the sigmoid, finite for every score."""
    scores = scores.clamp(_LOWEST, _HIGHEST)
    return scores.log() - (-scores).log1p()
