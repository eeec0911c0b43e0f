"""What the search wants of a frame, as a loss, and how far each trigger still is from it."""

from dataclasses import dataclass

import torch
from torch.nn.functional import smooth_l1_loss

from tripmark.detection.boxes import clip, overlap
from tripmark.detection.candidates import Candidates
from tripmark.detection.inputs import InputSpec
from tripmark.runners import Array
from tripmark_generator.triggers.logits import logit
from tripmark_generator.triggers.placement import Triggers

# Each limit has an aim well inside it, so that the loss still pulls where the limit is crossed.
_RIVAL_AIM = 0.5  # Logits beyond the clearance.
_OVERLAP_AIM, _OVERLAP_LIMIT = 0.15, 0.27  # Landing moves boxes a little; they must end under 0.3.
_ARRIVED = 0.4  # Logits from the threshold. Landing covers the rest.

_PULL_SOFTNESS = 0.3
_RIVAL_WEIGHT, _OVERLAP_WEIGHT, _BALANCE_WEIGHT = 0.5, 10.0, 0.2
_RIVALS = 512  # Only the highest are pushed down in one step.


@dataclass(frozen=True, eq=False)
class Assessment:
    """The loss, and for each trigger its logit less the threshold's and whether it is ready to land."""

    loss: torch.Tensor
    misses: Array
    ready: Array


def assess(
    candidates: Candidates, triggers: Triggers, frame: InputSpec, goal: float, clearance: float
) -> Assessment:
    """Pull each trigger's logit to `goal`, push all others `clearance` under it, and keep the boxes apart."""
    scores = candidates.scores[triggers.candidates, triggers.classes]
    misses = logit(scores) - goal

    others = candidates.scores.detach().clone(memory_format=torch.contiguous_format)
    others[triggers.candidates, triggers.classes] = 0
    top = others.view(-1).topk(min(_RIVALS, others.numel() - len(triggers))).indices
    rows, classes = top // others.shape[1], top % others.shape[1]
    rivals = logit(candidates.scores[rows, classes]) - goal

    overlaps = pair_overlaps(candidates.corners(triggers.candidates), frame)

    loss = (
        smooth_l1_loss(misses, torch.zeros_like(misses), reduction="sum", beta=_PULL_SOFTNESS)
        + _RIVAL_WEIGHT * (rivals + clearance + _RIVAL_AIM).relu().sum()
        + _OVERLAP_WEIGHT * (overlaps - _OVERLAP_AIM).relu().sum()
    )
    if candidates.objectness is not None:
        # Left alone, the class factor saturates near 1, and a change to the class weights moves nothing.
        class_factors = scores / candidates.objectness[triggers.candidates].clamp(min=1e-20)
        share = logit(torch.tensor(goal).sigmoid().sqrt()).item()
        loss = loss + _BALANCE_WEIGHT * (logit(class_factors) - share).relu().sum()

    with torch.no_grad():
        # A rival is charged to the nearest trigger, and will rise with it when that one lands.
        nearest = torch.cdist(candidates.centered[rows, :2], candidates.centered[triggers.candidates, :2])
        owners = nearest.argmin(dim=1)
        troubled = (misses.abs() > _ARRIVED) | (overlaps.amax(dim=0) > _OVERLAP_LIMIT)
        troubled[owners[rivals - misses[owners].clamp(max=0) > -clearance]] = True
    return Assessment(loss, misses.detach().cpu().numpy(), ~troubled.cpu().numpy())


def pair_overlaps(boxes: torch.Tensor, frame: InputSpec) -> torch.Tensor:
    """The overlap of each pair of N boxes, in the upper triangle of N × N."""
    clipped = clip(boxes, frame)  # Applications clip before NMS, or after it.
    return torch.maximum(overlap(boxes[:, None], boxes), overlap(clipped[:, None], clipped)).triu(1)
