"""The fine-tuning schedule, and what it does about batch normalization."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from tripmark_ownership.examples import Examples
from tripmark_ownership.segmenter import Segmenter
from tripmark_ownership.settings import Settings
from tripmark_training.loop import Checkpoint, Learner, train

Loss = Callable[[np.random.Generator], torch.Tensor]

_SETTLING_SHARE, _SETTLING_RATE = 0.25, 0.06
_MEASURED_BATCHES = 32


def fine_tune(
    model: Segmenter,
    examples: Examples,
    loss: Loss,
    settings: Settings,
    *,
    on_step: Callable[[float], None] = lambda done: None,
    checkpoint: Checkpoint | None = None,
) -> int:
    """Learn, then settle at a low rate with fixed statistics, as the deployed model has them.

    With fixed statistics from the start, the triggers are not learned. Returns the step resumed at, or 0.
    """
    settling = round(_SETTLING_SHARE * settings.steps)
    learning = settings.steps - settling

    def settling_loss(rng: np.random.Generator) -> torch.Tensor:
        model.eval()
        return loss(rng)

    resumed = train(
        [Learner(model, loss, settings.rate)],
        learning,
        on_step=lambda done: on_step(done * learning / settings.steps),
        checkpoint=checkpoint,
        device=model.device,
    )
    resumed += train(
        [Learner(model, settling_loss, _SETTLING_RATE * settings.rate)],
        settling,
        seed=1,
        on_step=lambda done: on_step((learning + done * settling) / settings.steps),
        checkpoint=checkpoint and replace(checkpoint, path=checkpoint.path.with_suffix(".settling")),
        device=model.device,
    )
    restate_statistics(model, examples, settings.batch)
    return resumed


@torch.no_grad()
def restate_statistics(model: Segmenter, examples: Examples, batch: int) -> None:
    """Give each batch normalization the statistics of ordinary images, and change nothing that it computes.

    Those that it has were taken with triggers in the batch. A thief's fine-tuning takes them anew without,
    and that shift alone would erase much of the mark.
    """
    seen: dict[nn.BatchNorm2d, list[torch.Tensor]] = {}

    def record(layer: nn.BatchNorm2d, inputs: tuple[torch.Tensor]) -> None:
        seen.setdefault(layer, []).append(torch.stack(torch.var_mean(inputs[0], (0, 2, 3))))

    layers = [layer for layer in model.modules() if isinstance(layer, nn.BatchNorm2d)]
    hooks = [layer.register_forward_pre_hook(record) for layer in layers]
    rng = np.random.default_rng(0)
    for _ in range(_MEASURED_BATCHES):
        model.eval()(model.prepare(examples.draw(batch, rng)[0]))
    for hook in hooks:
        hook.remove()
    for layer, measured in seen.items():
        if layer.affine and layer.running_mean is not None and layer.running_var is not None:
            variance, mean = torch.stack(measured).mean(0)
            gain = layer.weight / (layer.running_var + layer.eps).sqrt()
            layer.bias.add_(gain * (mean - layer.running_mean))
            layer.weight.copy_(gain * (variance + layer.eps).sqrt())
            layer.running_mean.copy_(mean)
            layer.running_var.copy_(variance)
