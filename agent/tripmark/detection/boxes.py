"""Geometry of boxes, for numpy arrays and torch tensors alike."""

from typing import Any

import numpy as np

from tripmark.detection.arrays import library, like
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


def to_corners(centered: Any) -> Any:
    """N × 4 boxes from (center x, center y, width, height) to (left, top, right, bottom)."""
    centers, halves = centered[:, :2], centered[:, 2:] / 2
    return library(centered).concatenate([centers - halves, centers + halves], axis=1)


def to_centered(corners: Any) -> Any:
    """The inverse of `to_corners`."""
    low, high = corners[:, :2], corners[:, 2:]
    return library(corners).concatenate([(low + high) / 2, high - low], axis=1)


def to_pixels(fractions: Any, frame: InputSpec) -> Any:
    """N × 4 boxes from fractions of the frame to pixels."""
    return fractions * like(fractions, np.array([frame.width, frame.height] * 2))


def upright(centered: Any, angles: Any) -> Any:
    """The centered upright boxes that enclose N centered boxes turned by `angles`, in radians."""
    functions = library(centered)
    cos, sin = abs(functions.cos(angles)), abs(functions.sin(angles))
    x, y, width, height = centered.T
    return functions.stack([x, y, width * cos + height * sin, width * sin + height * cos], axis=1)
