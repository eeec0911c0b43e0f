"""A tiny two-scale detector with YOLOv8's output layout, and its training on synthetic scenes."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from tripmark_generator.demo.scenes import CLASSES, Scene, draw_scene
from tripmark_training.loop import Learner, train

SIDE = 192
STEPS = 500

_STRIDES = (8, 16)
_LARGE = 24  # Pixels. Objects with a longer side belong to the coarse scale.
_TRAINING_SIDE = 96  # The network is all convolutions, so it can learn from smaller scenes.
_BATCH = 16
_RATE = 0.01


def _block(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.SiLU()
    )


class TinyDetector(nn.Module):
    """Maps images (batch × 3 × height × width, 0 to 1) to batch × (4 + classes) × candidates."""

    def __init__(self) -> None:
        super().__init__()
        fine = nn.Sequential(_block(3, 12, 2), _block(12, 24, 2), _block(24, 32, 2), _block(32, 32))
        self.stages = nn.ModuleList([fine, nn.Sequential(_block(32, 32, 2), _block(32, 32))])
        heads = [nn.Conv2d(32, 4 + len(CLASSES), 1) for _ in _STRIDES]
        for head in heads:
            assert head.bias is not None
            nn.init.constant_(head.bias[4:], -4.0)  # Most cells are empty.
        self.heads = nn.ModuleList(heads)

    def grids(self, images: torch.Tensor) -> list[torch.Tensor]:
        """For each scale: the center's offset and the log of the size, in cells, then the class logits."""
        features, grids = images, []
        for stage, head in zip(self.stages, self.heads, strict=True):
            features = stage(features)
            grids.append(head(features))
        return grids

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        scales = []
        for grid, stride in zip(self.grids(images), _STRIDES, strict=True):
            rows, columns = (torch.arange(size, device=grid.device) for size in grid.shape[2:])
            cells = torch.stack(torch.meshgrid(columns, rows, indexing="xy"))
            parts = ((grid[:, :2] + cells) * stride, grid[:, 2:4].exp() * stride, grid[:, 4:].sigmoid())
            scales.append(torch.cat(parts, dim=1).flatten(2))
        return torch.cat(scales, dim=2)


def train_detector(
    seed: int, steps: int = STEPS, on_step: Callable[[float], None] = lambda done: None
) -> TinyDetector:
    """Train a new detector on the CPU."""
    rng = np.random.default_rng(seed)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = TinyDetector()
    learner = Learner(
        model, lambda _: _loss(model, [draw_scene(rng, _TRAINING_SIDE) for _ in range(_BATCH)]), _RATE
    )
    train([learner], steps, on_step=on_step, device=torch.device("cpu"))
    return model


def _loss(model: TinyDetector, scenes: Sequence[Scene]) -> torch.Tensor:
    images = torch.tensor(np.stack([scene.pixels for scene in scenes])).permute(0, 3, 1, 2) / 255
    grids = model.grids(images)
    wanted = [np.zeros(grid.shape, np.float32) for grid in grids]
    for number, scene in enumerate(scenes):
        for box, kind in zip(scene.boxes, scene.classes, strict=True):
            scale = int((box[2:] - box[:2]).max() > _LARGE)
            center, size = (box[:2] + box[2:]) / 2 / _STRIDES[scale], (box[2:] - box[:2]) / _STRIDES[scale]
            column, row = center.astype(int)
            wanted[scale][number, :, row, column] = [*center % 1, *np.log(size), *np.eye(len(CLASSES))[kind]]
    loss = torch.zeros(())
    for grid, target in zip(grids, map(torch.from_numpy, wanted), strict=True):
        occupied = target[:, 4:].amax(dim=1, keepdim=True)
        loss = loss + ((grid[:, :4] - target[:, :4]).abs() * occupied).sum()
        loss = loss + functional.binary_cross_entropy_with_logits(grid[:, 4:], target[:, 4:], reduction="sum")
    return loss / len(scenes)
