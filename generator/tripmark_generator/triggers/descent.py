"""Gradient descent on the pixels of a frame."""

import torch

from tripmark.detection.candidates import Candidates
from tripmark.runners import Array
from tripmark_generator.differentiable import Differentiable

_BETAS = (0.85, 0.9)  # Adam's memory is short, because the loss changes whenever a trigger moves.


class Descent:
    """Adam, at a `rate` in levels of 255 that may be changed between steps."""

    def __init__(self, copy: Differentiable, start: Array, rate: float) -> None:
        self.rate = rate
        self._copy = copy
        self._frame = copy.tensor(start).requires_grad_()
        self._optimizer = torch.optim.Adam([self._frame], betas=_BETAS, eps=1e-12, fused=True)

    def candidates(self) -> Candidates:
        """The model sees whole levels, as it will in a check. The gradient passes straight through."""
        return self._copy(self._frame + (self._frame.round() - self._frame).detach())

    def step(self, loss: torch.Tensor) -> None:
        self._optimizer.param_groups[0]["lr"] = self.rate
        self._optimizer.zero_grad()
        loss.backward()
        self._optimizer.step()
        self._frame.data.nan_to_num_().clamp_(0, 255)

    def pixels(self) -> Array:
        return self._frame.detach().round().byte().cpu().numpy()
