"""Geometry of corner boxes, for numpy arrays and torch tensors alike."""

from typing import Any

from tripmark.detection.inputs import InputSpec

_TINY_AREA = 1e-9  # Keeps the overlap of two empty boxes at 0.


def clip(boxes: Any, frame: InputSpec) -> Any:
    """Cut N × 4 boxes to the frame's last pixel, so that clipping to the side or to one less agree."""
    clipped = boxes.clip(0, frame.width - 1)
    clipped[:, 1::2] = boxes[:, 1::2].clip(0, frame.height - 1)
    return clipped


def overlap(first: Any, second: Any) -> Any:
    """Intersection over union of two arrays of boxes (... × 4) that broadcast together."""
    shared = _area(first[..., :2].clip(min=second[..., :2]), first[..., 2:].clip(max=second[..., 2:]))
    union = _area(first[..., :2], first[..., 2:]) + _area(second[..., :2], second[..., 2:]) - shared
    return shared / union.clip(min=_TINY_AREA)


def _area(low: Any, high: Any) -> Any:
    sides = (high - low).clip(min=0)
    return sides[..., 0] * sides[..., 1]
