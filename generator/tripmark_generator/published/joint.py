"""The paper's second stage: a trigger that the original detects, and a slightly tampered twin does not."""

from dataclasses import dataclass

import numpy as np
import torch

from tripmark.detection.boxes import overlap
from tripmark.detection.candidates import Candidates
from tripmark.errors import GenerationError
from tripmark.runners import Array
from tripmark_generator.gradients import Copied, Copy, as_tensor, duplicate
from tripmark_generator.heads import head_layers
from tripmark_generator.parameters import stored_parameters
from tripmark_generator.published.patches import RATE, TINY, best_at, embed, ranked_in
from tripmark_training.weights import noise

# The paper's constants. Its τ is the bundle's threshold.
_CLASS_WEIGHT, _BOX_WEIGHT, _FRAGILITY_WEIGHT = 1.0, 0.5, 0.5
_TWIN_SHARE, _TWIN_SIGMA = 0.1, 0.0033

_MOST_STEPS = 300
_PULLED = 64  # Candidates in the patch that the class loss pulls, until one of them leads.
_LEADING = 0.2  # Of the threshold.
_HALVINGS = 16
_MARGIN = 5e-5  # Over the threshold, so that FP32's own rounding cannot hide the trigger.


def tampered_twins(copied: Copied, rng: np.random.Generator) -> tuple[Copy, Copy]:
    """The paper's twin, with noise on a tenth of the head's weights, and one with that noise negated.

    Where the first happens to score a trigger higher than the original does, it leaves no window.
    """
    twins = duplicate(copied.copy), duplicate(copied.copy)
    ours, mirrored = (stored_parameters(twin.network, copied.graph.graph) for twin in twins)
    names = [node.input[1] for node in head_layers(copied.graph.graph) if node.input[1] in ours]
    if not names:
        raise GenerationError("the weights of the model's head could not be found")
    for name in names:
        change = ours[name].new_tensor(noise(ours[name].shape, _TWIN_SIGMA, rng, _TWIN_SHARE))
        ours[name].add_(change)
        mirrored[name].sub_(change)
    return twins


@dataclass(frozen=True, eq=False)
class Joint:
    """The optimization of one trigger of a class, at `box` (4 corners) in `background`."""

    original: Copy
    twins: tuple[Copy, Copy]
    background: torch.Tensor
    box: Array
    class_id: int
    threshold: float

    def optimize(self, initial: torch.Tensor) -> Array | None:
        """The 8-bit sample, or None if the trigger never reached the window between the two models."""
        patch = initial.clone().requires_grad_()
        optimizer = torch.optim.Adam([patch], RATE)
        ends: dict[bool, torch.Tensor] = {}
        was_detected = None
        for _ in range(_MOST_STEPS):
            frame = self._frame(patch)
            candidates = self.original(frame)
            detected = bool(self._score(candidates) > self.threshold + _MARGIN)
            ends[detected] = patch.detach().clone()
            if was_detected not in (None, detected) and (found := self._between(ends)) is not None:
                return found
            was_detected = detected
            loss = self._recognition_loss(candidates)
            if (excess := self._score(self.twins[0](frame)) - self.threshold) > 0:
                loss = loss + _FRAGILITY_WEIGHT * excess
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        return None

    def _frame(self, patch: torch.Tensor) -> torch.Tensor:
        frame = embed(self.background, patch, self.box[None])
        return frame + (frame.round() - frame).detach()

    def _score(self, candidates: Candidates) -> torch.Tensor:
        score: torch.Tensor = candidates.scores[best_at(candidates, self.class_id, self.box), self.class_id]
        return score

    def _recognition_loss(self, candidates: Candidates) -> torch.Tensor:
        leads = self._score(candidates) > _LEADING * self.threshold
        rows = ranked_in(candidates, self.class_id, self.box)[: 1 if leads else _PULLED]
        # Without the hinge this term outweighs the fragility term, and the score climbs on.
        shortfalls = -((candidates.scores[rows, self.class_id] + TINY) / (self.threshold + _MARGIN)).log()
        fit = overlap(candidates.corners(rows[:1])[0], as_tensor(self.box, self.original))
        loss: torch.Tensor = _CLASS_WEIGHT * shortfalls.relu().mean() + _BOX_WEIGHT * (1 - fit)
        return loss

    @torch.no_grad()
    def _between(self, ends: dict[bool, torch.Tensor]) -> Array | None:
        """Halve the last step, which crossed the threshold: it is many times as wide as the window."""
        below, above = ends[False], ends[True]
        for _ in range(_HALVINGS):
            middle = (below + above) / 2
            frame = self._frame(middle)
            if self._score(self.original(frame)) <= self.threshold + _MARGIN:
                below = middle
            elif any(self._score(twin(frame)) < self.threshold for twin in self.twins):
                return frame.round().byte().cpu().numpy()
            else:
                above = middle
        return None
