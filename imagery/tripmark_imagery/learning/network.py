"""AGIM-net: a U-net with an image pyramid going in, gated skips, and every scale coming out."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

SCALES = 4
OUTPUTS = 2  # The subject's area, and its outline, on which the paper trains.

_FOCUS = 2
_POSITIVE_WEIGHTS = (0.5, 0.8)  # Outlines are a few pixels in a hundred.


def convolution(inputs: int, outputs: int, side: int = 3) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, side, 1, side // 2, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()
    )


def _block(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(convolution(inputs, outputs), convolution(outputs, outputs))


def enlarge(features: torch.Tensor, factor: int) -> torch.Tensor:
    enlarged: torch.Tensor = functional.interpolate(features, scale_factor=factor, mode="bilinear")
    return enlarged


class _Decoder(nn.Module):
    """One step up. The coarser features decide, through the gate, which of the skip's get in."""

    def __init__(self, width: int) -> None:
        super().__init__()
        inner = max(width // 2, 1)
        self.narrow = nn.Conv2d(2 * width, width, 1)
        self.from_gate, self.from_skip = nn.Conv2d(width, inner, 1), nn.Conv2d(width, inner, 1, bias=False)
        self.attention = nn.Sequential(nn.ReLU(), nn.Conv2d(inner, 1, 1), nn.Sigmoid())
        self.block = _block(2 * width, width)

    def forward(self, coarse: torch.Tensor, skip: torch.Tensor) -> torch.Tensor:
        gate = enlarge(self.narrow(coarse), 2)
        attended = skip * self.attention(self.from_gate(gate) + self.from_skip(skip))
        features: torch.Tensor = self.block(torch.cat([gate, attended], dim=1))
        return features


class GatedNet(nn.Module):
    """Maps cells (batch × channels × side × side, 0 to 1) to the chances of area and outline."""

    def add_decoders(self, width: int) -> None:
        widths = [width << scale for scale in range(SCALES)]
        self.decoders = nn.ModuleList(_Decoder(fine) for fine in reversed(widths[:-1]))
        self.heads = nn.ModuleList(nn.Conv2d(each, OUTPUTS, 1) for each in reversed(widths))

    def encode(self, images: torch.Tensor) -> list[torch.Tensor]:
        """The features at each scale, finest first."""
        raise NotImplementedError

    def logits(self, images: torch.Tensor) -> torch.Tensor:
        skips = self.encode(images)
        features = skips.pop()
        logits: torch.Tensor = self.heads[0](features)
        for scale, decoder in enumerate(self.decoders, 1):
            features = decoder(features, skips.pop())
            logits = enlarge(logits, 2) + self.heads[scale](features)
        return logits

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.logits(images).sigmoid()


class AgimNet(GatedNet):
    """The paper's encoder, which learns from nothing."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        widths = [width << scale for scale in range(SCALES)]
        self.first = _block(channels, width)
        self.pyramid = nn.ModuleList(convolution(channels, fine) for fine in widths[:-1])
        self.encoders = nn.ModuleList(_block(2 * fine, coarse) for fine, coarse in pairwise(widths))
        self.add_decoders(width)

    def encode(self, images: torch.Tensor) -> list[torch.Tensor]:
        images = images - 0.5
        skips = [self.first(images)]
        for side_input, encoder in zip(self.pyramid, self.encoders, strict=True):
            images = functional.avg_pool2d(images, 2)
            skips.append(encoder(torch.cat([functional.max_pool2d(skips[-1], 2), side_input(images)], dim=1)))
        return skips


def focal_loss(logits: torch.Tensor, area: torch.Tensor) -> torch.Tensor:
    """`area` is batch × 1 × side × side, 0 or 1. Its outline is derived here."""
    outline = functional.max_pool2d(area, 3, 1, 1) + functional.max_pool2d(-area, 3, 1, 1)
    wanted = torch.cat([area, outline], dim=1)
    positive = logits.new_tensor(_POSITIVE_WEIGHTS)[:, None, None]
    weights = wanted * positive + (1 - wanted) * (1 - positive)
    entropy = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    return (weights * (logits.sigmoid() - wanted).abs() ** _FOCUS * entropy).mean()
