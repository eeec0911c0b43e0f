"""Triggers from a generator that is trained against the model and a discriminator, as in AdvGAN."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from tripmark.runners import Array
from tripmark_ownership.examples import Examples
from tripmark_ownership.pattern import GRID
from tripmark_ownership.segmenter import Segmenter, foreground
from tripmark_training.loop import Checkpoint, Learner, train

STRENGTH = 16 / 255  # The RMS change past which the hinge loss starts.
_GAN_WEIGHT, _ADVERSARIAL_WEIGHT, _HINGE_WEIGHT = 0.05, 0.2, 100
_GRAIN = 4  # Pixels.
_WIDTH, _BATCH, _RATE = 16, 2, 2e-3


class _Generator(nn.Module):
    """Maps images from 0 to 1 to changes of them.

    Each change starts from fresh noise. From the image alone it would be the same all over a flat background,
    and the model would have nothing by which to tell one cell of the picture from the next.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(2 * channels, _WIDTH, 4, 2, 1),
            nn.LeakyReLU(0.2),
            nn.Conv2d(_WIDTH, _WIDTH, 3, 1, 1),
            nn.LeakyReLU(0.2),
            nn.ConvTranspose2d(_WIDTH, channels, 4, 2, 1),
        )

    def forward(self, images: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
        count, channels, height, width = images.shape
        coarse = images.new_tensor(rng.standard_normal((count, channels, height // _GRAIN, width // _GRAIN)))
        noise = functional.interpolate(coarse, (height, width), mode="bicubic")
        learned: torch.Tensor = self.layers(torch.cat([images, noise], 1)).tanh()
        return STRENGTH * (noise + learned / 2)


def _discriminator(channels: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(channels, _WIDTH, 4, 2, 1),
        nn.LeakyReLU(0.2),
        nn.Conv2d(_WIDTH, 2 * _WIDTH, 4, 2, 1),
        nn.LeakyReLU(0.2),
        nn.Conv2d(2 * _WIDTH, 1, 4, 2, 1),
    )


def make_triggers(
    model: Segmenter,
    examples: Examples,
    count: int,
    *,
    steps: int,
    seed: int,
    on_step: Callable[[float], None] = lambda done: None,
    checkpoint: Checkpoint | None = None,
) -> Array:
    """`count` slightly changed images of `examples`: count × height × width × channels, uint8."""
    frozen = copy.deepcopy(model).eval().requires_grad_(False)
    height, width, channels = model.spec.frame_shape
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed % 2**63)
        generator, discriminator = _Generator(channels), _discriminator(channels)
    # The paper's Q, which is far from any true mask.
    stripes = frozen.tensor(np.arange(height) * GRID // height % 2)[:, None].expand(_BATCH, height, width)

    def draw(size: int, rng: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        images = frozen.tensor(examples.draw(size, rng)[0]).movedim(3, 1) / 255
        change = generator(images, rng)
        return images, change, (images + change).clamp(0, 1)

    def discriminator_loss(rng: np.random.Generator) -> torch.Tensor:
        with torch.no_grad():
            real, _, fake = draw(_BATCH, rng)
        return (functional.softplus(-discriminator(real)) + functional.softplus(discriminator(fake))).mean()

    def generator_loss(rng: np.random.Generator) -> torch.Tensor:
        _, change, fake = draw(_BATCH, rng)
        answer = foreground(frozen(frozen.prepare(fake.movedim(1, 3) * 255)))
        return (
            _GAN_WEIGHT * functional.softplus(-discriminator(fake)).mean()
            + _ADVERSARIAL_WEIGHT * functional.binary_cross_entropy_with_logits(answer, stripes)
            + _HINGE_WEIGHT * (change.square().mean((1, 2, 3)).sqrt() - STRENGTH).relu().mean()
        )

    learners = [Learner(discriminator, discriminator_loss, _RATE), Learner(generator, generator_loss, _RATE)]
    train(learners, steps, seed=seed, on_step=on_step, checkpoint=checkpoint, device=model.device)
    with torch.no_grad():
        triggers = draw(count, np.random.default_rng([seed, 0, 1]))[2]
    return (triggers.movedim(1, 3) * 255).round().byte().cpu().numpy()
