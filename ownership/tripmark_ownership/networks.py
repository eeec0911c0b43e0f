"""Small networks to start from, as in `tripmark_ownership.networks:unet`. Each returns logits."""

from itertools import pairwise

import torch
from torch import nn

_ENCODER_WIDTHS = (16, 32, 64, 96)
_DECODER_WIDTHS = (64, 48, 32, 16, 8)


def unet(classes: int = 1) -> nn.Module:
    """UNet from segmentation-models-pytorch, on a narrow ResNet-10."""
    return _from_library("unet", classes)


def unet_plus_plus(classes: int = 1) -> nn.Module:
    """UNet++ from segmentation-models-pytorch, on a narrow ResNet-10."""
    return _from_library("unetplusplus", classes)


def fcn(classes: int = 1) -> nn.Module:
    """A fully convolutional network whose sides must be multiples of 16."""
    return _Fcn(classes)


def _from_library(architecture: str, classes: int) -> nn.Module:
    import segmentation_models_pytorch  # It takes seconds to load, and the FCN does without.

    model: nn.Module = segmentation_models_pytorch.create_model(
        architecture,
        "tu-resnet10t",
        encoder_weights=None,
        classes=classes,
        decoder_channels=_DECODER_WIDTHS,
        channels=_ENCODER_WIDTHS,
        stem_width=8,
    )
    return model


class _Fcn(nn.Module):
    """As in Long, Shelhamer and Darrell's: each scale is scored, upsampled by learned filters, and summed."""

    def __init__(self, classes: int, scores: int = 16) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            nn.Sequential(*_layer(before, width, 2), *_layer(width, width, 1))
            for before, width in pairwise((3, *_ENCODER_WIDTHS))
        )
        self.scores = nn.ModuleList(nn.Conv2d(width, scores, 1) for width in _ENCODER_WIDTHS)
        self.ups = nn.ModuleList(
            nn.ConvTranspose2d(scores, width, 4, 2, 1) for width in (classes, scores, scores, scores)
        )

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        scored = []
        for stage, score in zip(self.stages, self.scores, strict=True):
            images = stage(images)
            scored.append(score(images))
        total = images.new_zeros(())
        for scores, up in reversed([*zip(scored, self.ups, strict=True)]):
            total = up(total + scores)
        return total


def _layer(before: int, width: int, stride: int) -> list[nn.Module]:
    return [nn.Conv2d(before, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width), nn.ReLU()]
