"""The packed method: many triggers in each frame, held from both sides by twins."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice

import numpy as np

from tripmark.bundle.container import Frame
from tripmark.terms import Precision
from tripmark_generator.backgrounds import Backgrounds
from tripmark_generator.dense import Dense
from tripmark_generator.differentiable import Differentiable
from tripmark_generator.runtimes import Runtime
from tripmark_generator.triggers.search import search
from tripmark_generator.triggers.twins import land_twins, rival_shortfall
from tripmark_generator.triggers.wide_twins import wide_twins

_MOST_TRIGGERS = 24  # That a class needs, in a frame of at least 36 cells.
_FEWEST_TRIGGERS = 12  # A model with fewer classes gets several triggers for each.
_ATTEMPTS = 3  # For each class, on fresh backgrounds.
_CLEARANCE = 0.35  # Logits between the threshold and any rival. It grows if the model proves noisy.
_CLEARANCE_TRIES = 3

OnProgress = Callable[[str, float], None]
"""Hears what is being done, and the fraction of the classes that are ready."""


@dataclass(frozen=True)
class Packer:
    """Makes the frames of one bundle. `quantized` keeps the `int8` runtimes, which are slow to make."""

    dense: Dense
    copy: Differentiable
    runtimes: dict[Precision, list[Runtime]]
    backgrounds: Backgrounds
    threshold: float
    rng: np.random.Generator
    on_progress: OnProgress
    quantized: dict[Precision, list[Runtime]] = field(default_factory=dict)

    def frames(self, classes: Sequence[int]) -> list[Frame]:
        """Twins for as many of `classes` as can be covered. Those that resist get frames of their own."""
        frames: list[Frame] = []
        total, waiting = len(classes), set(classes)
        for _ in range(_ATTEMPTS):
            shuffled = self.rng.permutation(sorted(waiting))
            for group in np.array_split(shuffled, math.ceil(len(waiting) / _MOST_TRIGGERS)):
                twins = self._twins(group.tolist(), 1 - len(waiting) / total, len(group) / total)
                waiting -= {trigger.class_id for frame in twins for trigger in frame.expected.triggers}
                frames += twins
            if not waiting:
                break
        return frames

    def _twins(self, group: Sequence[int], done: float, share: float) -> list[Frame]:
        classes = list(islice(cycle(group), max(len(group), _FEWEST_TRIGGERS)))
        pixels = self.backgrounds.draw(self.dense.model.input)

        def on_step(ready: int) -> None:
            self.on_progress("placing triggers", done + share * ready / len(classes))

        def on_precision(precision: Precision) -> None:
            self.on_progress(f"landing the {precision} twins", done + share)

        clearance = _CLEARANCE
        for number in range(_CLEARANCE_TRIES):
            # A wider clearance is slow enough to reach without spares.
            found = search(
                self.copy,
                self.dense.scales,
                pixels,
                classes,
                self.threshold,
                clearance,
                on_step,
                spares=not number,
            )
            if found is None:
                break
            twins = land_twins(
                self.dense, self.copy, self.runtimes, found, self.threshold, self.rng, on_precision
            )
            if twins is None:
                break
            shortfall = rival_shortfall(twins, self.threshold)
            if shortfall < 0:
                on_precision("int8")
                wide, quantized = wide_twins(
                    self.dense, self.copy, self.backgrounds, found, self.threshold, self.rng
                )
                self.quantized.update({"int8": quantized} if wide else {})
                return twins + wide
            pixels, clearance = found.pixels, clearance + shortfall + _CLEARANCE
        return []
