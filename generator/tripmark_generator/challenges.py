"""Measures how far honest runtimes stray on the varied frames of challenges."""

from collections.abc import Mapping, Sequence

import numpy as np

from tripmark.bundle.container import Frame
from tripmark.bundle.manifest import Slack
from tripmark.checking.answering import FLOOR
from tripmark.checking.examining import SEED_BYTES, above
from tripmark.checking.targets import Observation, Target
from tripmark.checking.variation import vary
from tripmark.detection.boxes import clip
from tripmark.detection.candidates import Candidates
from tripmark.detection.inputs import InputSpec
from tripmark.runners import Array
from tripmark.terms import Precision
from tripmark_generator.tolerances import SAFETY_FACTOR, STEP

_FEWEST_FRAMES, _MOST_FRAMES = 2, 12
_ENOUGH = 100  # Scores to have seen. A challenge holds some tens, all of which must fit, every time.
_WITHOUT_RIVALS = 0.75  # Where NMS is inside the model, the worst quarter may be other boxes altogether.


def measure_slack(
    frames: Sequence[Frame],
    reference: Target,
    runtimes: Mapping[Precision, Sequence[Target]],
    spec: InputSpec,
    threshold: float,
    rng: np.random.Generator,
) -> dict[Precision, Slack]:
    """For each precision, the tolerances of a challenge. Empty if such frames show the model nothing."""
    if not runtimes:
        return {}
    floor, seen = FLOOR * threshold, 0
    varied: list[tuple[Array, Observation]] = []
    while len(varied) < _FEWEST_FRAMES or (seen < _ENOUGH and len(varied) < _MOST_FRAMES):
        pixels = vary(frames, rng.bytes(SEED_BYTES))
        varied.append((pixels, reference.observe(pixels)))
        seen += len(above(varied[-1][1], floor))
    quantile = 1 if isinstance(varied[0][1], Candidates) else _WITHOUT_RIVALS
    slack = {}
    for precision, honest in runtimes.items() if seen else ():
        deviations = [
            _deviations(right, runtime.observe(pixels), floor, spec)
            for pixels, right in varied
            for runtime in honest
        ]
        score, box = SAFETY_FACTOR * np.quantile(np.concatenate(deviations), quantile, axis=0)
        step = STEP[precision]
        slack[precision] = Slack(float(score + step), float(box + step * max(spec.height, spec.width)))
    return slack


def _deviations(right: Observation, other: Observation, floor: float, spec: InputSpec) -> Array:
    """For each of the `right` scores over `floor`, a row: how far it moved, and how far its box did."""
    if isinstance(right, Candidates) and isinstance(other, Candidates):
        rows, classes = np.nonzero(right.scores > floor)
        boxes = clip(right.corners(rows), spec) - clip(other.corners(rows), spec)
        scores = right.scores[rows, classes] - other.scores[rows, classes]
        return np.column_stack([np.abs(scores), np.abs(boxes).max(axis=1)])
    ours, theirs = above(right, floor), above(other, 0)
    assert ours.scores is not None and theirs.scores is not None
    if not (len(ours) and len(theirs)):
        return np.empty((0, 2))
    distances = np.abs(clip(ours.boxes, spec)[:, None] - clip(theirs.boxes, spec)).max(axis=2)
    distances[ours.classes[:, None] != theirs.classes] = max(spec.height, spec.width)
    nearest = distances.argmin(axis=1)
    return np.column_stack([np.abs(ours.scores - theirs.scores[nearest]), distances.min(axis=1)])
