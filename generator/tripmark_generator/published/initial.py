"""The paper's first stage: real objects, seen by a surrogate, lend a random patch some of their features."""

from collections.abc import Sequence
from itertools import cycle, islice

import numpy as np
import torch

from tripmark_generator.gradients import Copy, as_tensor
from tripmark_generator.published.patches import RATE, SIDE, TINY, best_at, embed
from tripmark_generator.published.samples import Sample

_CONFIDENT = 0.5
_MOST_STEPS = 100  # Twice through 50 samples. The paper names no limit.


def initial_trigger(
    surrogate: Copy, class_id: int, samples: Sequence[Sample], rng: np.random.Generator
) -> torch.Tensor:
    """A patch under which the surrogate still finds a sample's objects. Without samples, a random one."""
    shape = (SIDE, SIDE, surrogate.model.input.frame_shape[2])
    patch = as_tensor(rng.uniform(-1, 1, shape), surrogate).requires_grad_()
    optimizer = torch.optim.Adam([patch], RATE)
    for sample in islice(cycle(samples), _MOST_STEPS):
        pixels, boxes = sample.load(surrogate.model)
        if not len(boxes):
            continue
        candidates = surrogate(embed(as_tensor(pixels, surrogate), patch, boxes))
        scores = candidates.scores[[best_at(candidates, class_id, box) for box in boxes], class_id]
        if scores.mean() > _CONFIDENT:
            break
        optimizer.zero_grad()
        (-(scores + TINY).log().mean()).backward()
        optimizer.step()
    return patch.detach()
