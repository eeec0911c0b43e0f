"""The loss that puts both marks into a model's weights."""

import numpy as np
import torch
from torch.nn import functional

from tripmark_ownership.evidence import Evidence
from tripmark_ownership.examples import Examples
from tripmark_ownership.pattern import Pattern, derive
from tripmark_ownership.pictures import SSIM_WINDOW, ssim
from tripmark_ownership.segmenter import Segmenter, foreground, task_loss
from tripmark_ownership.settings import Settings
from tripmark_ownership.tuning import Loss

_TRIGGER_WEIGHT = 0.4  # The paper's λ.
_TRIGGER_BATCH = 2
_TRIGGER_MARGIN = 2.0  # Logits.
_PIXEL_NOISE = 3.0  # Levels, so that the mark outlasts a service's own decoding and rounding.
_SPATIAL_MARGIN = 0.5  # Logits.


def marking_loss(model: Segmenter, examples: Examples, evidence: Evidence, settings: Settings) -> Loss:
    """The task's loss, with those of the triggers and of the bit string."""
    pattern = derive(evidence)
    triggers, pictures = evidence.triggers, pattern.pictures
    if evidence.chosen is not None:
        triggers = np.concatenate([triggers, evidence.queries[-1:]])
        pictures = np.concatenate([pictures, evidence.chosen[None]])

    def next_loss(rng: np.random.Generator) -> torch.Tensor:
        images, masks = examples.draw(settings.batch, rng)
        drawn = rng.choice(len(triggers), _TRIGGER_BATCH, replace=False)
        noisy = (triggers[drawn] + rng.normal(0, _PIXEL_NOISE, triggers[drawn].shape)).clip(0, 255)
        logits = model(model.prepare(np.concatenate([images, noisy])))
        ordinary, answers, truth = logits[: len(images)], logits[len(images) :], model.tensor(masks, "int64")
        loss = task_loss(ordinary, truth)
        if settings.spatial != "step":
            loss = loss + settings.spatial_weight * _spatial_loss(foreground(ordinary), truth > 0, pattern)
        return loss + _TRIGGER_WEIGHT * _picture_loss(foreground(answers), model.tensor(pictures[drawn]))

    return next_loss


def _picture_loss(answers: torch.Tensor, pictures: torch.Tensor) -> torch.Tensor:
    """The paper's SSIM loss has no gradient where the model is sure and wrong, so cross-entropy joins it."""
    likeness: torch.Tensor = ssim(answers.sigmoid(), pictures, _window_means)
    return 1 - likeness + functional.softplus(_TRIGGER_MARGIN - answers * (2 * pictures - 1)).mean()


def _window_means(values: torch.Tensor) -> torch.Tensor:
    return functional.avg_pool2d(values, SSIM_WINDOW, 1)


def _spatial_loss(answers: torch.Tensor, truth: torch.Tensor, pattern: Pattern) -> torch.Tensor:
    """Order the logits at each pair of places. Pairs on an outline are left to the task."""
    first, second = pattern.at_places(answers).unbind(1)
    plain = pattern.at_places(truth.float()).mean(1) % 1 == 0
    lead = (first - second) * answers.new_tensor(2.0 * pattern.bits - 1)
    loss: torch.Tensor = ((_SPATIAL_MARGIN - lead).relu() * plain).mean()
    return loss
