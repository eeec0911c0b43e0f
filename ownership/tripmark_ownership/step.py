"""The paper's form of the spatial mark: a step after the model, which a thief can cut off."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from tripmark_ownership.pattern import PLACE_SIDE, Pattern
from tripmark_ownership.segmenter import foreground

_APART = 0.1  # Each place ends at least this share above or below the mean of its pair.
_TINY = 1e-6


class SpatialStep(nn.Module):
    """Writes the bits by scaling logits, so no pixel changes its class. A pair across an outline is left."""

    partner: torch.Tensor
    sign: torch.Tensor

    def __init__(self, pattern: Pattern) -> None:
        super().__init__()
        partner = np.arange(pattern.shape[0] * pattern.shape[1] // PLACE_SIDE**2)
        sign = np.zeros(len(partner), np.float32)
        partner[pattern.places] = pattern.places[::-1]
        sign[pattern.places] = np.where([pattern.bits, ~pattern.bits], 1, -1)
        self.register_buffer("partner", torch.from_numpy(partner))
        self.register_buffer("sign", torch.from_numpy(sign))

    def forward(self, logits: torch.Tensor) -> torch.Tensor:
        squares = functional.avg_pool2d(foreground(logits)[:, None], PLACE_SIDE)
        own = squares.flatten(1)
        other = own.index_select(1, self.partner)
        outward = self.sign * (own.sign() + other.sign()) / 2  # 1 is away from zero, and -1 toward it.
        wanted = (own + other).abs() / 2 * (1 + _APART * outward)
        scale = 1 + outward * (outward * (wanted / (own.abs() + _TINY) - 1)).relu()
        return logits * functional.interpolate(scale.view_as(squares), scale_factor=PLACE_SIDE)
