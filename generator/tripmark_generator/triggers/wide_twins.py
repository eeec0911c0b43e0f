"""Twins for INT8, whose noise is a hundred times FP16's: too far from the threshold for a linear landing."""

import msgspec
import numpy as np
from scipy.special import logit as scalar_logit

from tripmark.bundle.container import Frame
from tripmark.errors import InputError
from tripmark.runners import Array
from tripmark_generator.backgrounds import Backgrounds
from tripmark_generator.dense import Dense
from tripmark_generator.differentiable import Differentiable
from tripmark_generator.runtimes import Runtime, int8_runtimes
from tripmark_generator.tolerances import Noise
from tripmark_generator.triggers.class_means import class_means
from tripmark_generator.triggers.descent import Descent
from tripmark_generator.triggers.objective import assess
from tripmark_generator.triggers.search import Found
from tripmark_generator.triggers.witnesses import watch

_DISTANCE = 1.8  # Logits from the threshold. Any further, and a sigmoid's flat end hides a moved bias.
_STEPS, _RATE, _DECAY = 20, 4.0, 0.93
_CLEARANCE = 0.35
_DRAWS = 3  # Of the noise, for each runtime. A dither of one level draws its rounding afresh.


def wide_twins(
    dense: Dense,
    copy: Differentiable,
    backgrounds: Backgrounds,
    found: Found,
    threshold: float,
    rng: np.random.Generator,
) -> tuple[list[Frame], list[Runtime]]:
    """A frame with the triggers well above the threshold, and one with them well below, and their runtimes.

    A trigger that ends within its tolerance of the threshold is still held by its score. If most do, there
    are no frames: the model is too noisy at int8 for a check to mean much.
    """
    found = Found(found.pixels, found.triggers.needed)  # Spares serve small changes, which int8 hides anyway.
    twins = [_pull(copy, found, float(scalar_logit(threshold)), side) for side in (+1, -1)]
    try:
        runtimes = int8_runtimes(dense, backgrounds, twins)
    except InputError:  # Then `export` cannot quantize it either.
        return [], []
    frames = []
    for pixels in twins:
        answer = dense.reference.observe(pixels)
        noise = Noise("int8", runtimes, watch(answer.scores, found.triggers, dense.scales), dense.model.input)
        noise.measure(pixels, answer)
        for _ in range(_DRAWS - 1):
            dithered = (pixels + rng.integers(-1, 2, pixels.shape)).clip(0, 255).astype(np.uint8)
            noise.measure(dithered, dense.reference.observe(dithered))
        means = class_means(answer, [runtime.observe(pixels) for runtime in runtimes])
        frames.append(Frame("int8", pixels, msgspec.structs.replace(noise.expected(answer), means=means)))
    above = frames[0].expected.triggers
    clear = sum(trigger.score - trigger.score_tolerance > threshold for trigger in above)
    return frames if clear >= len(above) / 2 else [], runtimes


def _pull(copy: Differentiable, found: Found, middle: float, side: int) -> Array:
    # Rivals stay under the trigger or under the threshold, whichever is higher.
    goal, clearance = middle + side * _DISTANCE, _CLEARANCE - _DISTANCE * (side < 0)
    descent = Descent(copy, found.pixels, _RATE)
    for _ in range(_STEPS):
        state = assess(descent.candidates(), found.triggers, copy.model.input, goal, clearance)
        descent.step(state.loss)
        descent.rate *= _DECAY
    return descent.pixels()
