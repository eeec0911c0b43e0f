"""Which weights a bundle's triggers feel, to first order.

Trying each weight would take days. One gradient for each number that a check reads answers for all of them.
"""

from collections.abc import Iterator, Sequence

import torch

from tripmark.bundle.container import Frame
from tripmark.detection.boxes import clip
from tripmark.errors import one_line
from tripmark_generator.evaluation.results import Layer
from tripmark_generator.gradients import Copied, Copy, as_tensor, duplicate
from tripmark_generator.parameters import stored_parameters
from tripmark_generator.tampering.weights import convolution_weights


def layer_coverage(copied: Copied, frames: Sequence[Frame], threshold: float) -> tuple[Layer, ...]:
    """For each convolution, the weights whose flipped sign moves no trigger across the threshold, and no
    shown trigger's box past its tolerance. The layers with the greatest share of them come first."""
    copy = duplicate(copied.copy)
    stored = stored_parameters(copy.network, copied.graph.graph)
    names = [tensor.name for tensor in convolution_weights(copied.graph.graph) if tensor.name in stored]
    weights = [stored[name].requires_grad_() for name in names]
    unseen = [weight != 0 for weight in weights]
    counts = [int(mask.sum()) for mask in unseen]
    for value, low, high in _readings(copy, frames, threshold):
        gradients = torch.autograd.grad(value, weights, retain_graph=True, allow_unused=True)
        for mask, weight, gradient in zip(unseen, weights, gradients, strict=True):
            if gradient is not None:
                change = -2 * weight.detach() * gradient
                mask &= (change > low) & (change < high)
    layers = (
        Layer(one_line(name), count, int(mask.sum()))
        for name, count, mask in zip(names, counts, unseen, strict=True)
        if count
    )
    return tuple(sorted(layers, key=lambda layer: -layer.uncovered / layer.weights))


def _readings(
    copy: Copy, frames: Sequence[Frame], threshold: float
) -> Iterator[tuple[torch.Tensor, float, float]]:
    """Each number that `labels` reads, with the range in which it can change unseen."""
    # Twins are so alike that the gradients of the one that shows a trigger serve for both.
    gaps = {
        (t.candidate, t.class_id): threshold - t.score
        for frame in frames
        for t in frame.expected.triggers
        if t.score < threshold
    }
    for frame in frames:
        if shown := [trigger for trigger in frame.expected.triggers if trigger.score > threshold]:
            answer = copy(as_tensor(frame.pixels, copy))
            for trigger in shown:
                place = trigger.candidate, trigger.class_id
                yield answer.scores[place], threshold - trigger.score, gaps.get(place, torch.inf)
                for corner in clip(answer.corners([trigger.candidate]), copy.model.input)[0]:
                    yield corner, -trigger.box_tolerance, trigger.box_tolerance
