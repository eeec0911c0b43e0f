"""DETR: logits (1 × queries × classes and no-object), and centered boxes in fractions of the frame."""

from collections.abc import Sequence
from typing import Any

from tripmark.detection.arrays import library
from tripmark.detection.boxes import to_pixels
from tripmark.detection.candidates import Candidates
from tripmark.detection.inputs import InputSpec, Preprocessing
from tripmark.detection.layouts.layout import Layout
from tripmark.runners import Array

_IMAGENET = Preprocessing(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))


def _decode(outputs: Sequence[Any], frame: InputSpec) -> Candidates:
    logits, functions = outputs[0][0], library(outputs[0])
    odds = functions.exp(logits - functions.amax(logits, axis=1, keepdims=True))
    return Candidates(to_pixels(outputs[1][0], frame), odds[:, :-1] / odds.sum(axis=1, keepdims=True))


def fits(outputs: Sequence[Array], _: InputSpec) -> bool:
    """RT-DETR's exports from Transformers have these shapes too."""
    return len(outputs) == 2 and outputs[0].ndim == 3 and outputs[1].shape == (*outputs[0].shape[:2], 4)


LAYOUT = Layout(_decode, fits, usual=_IMAGENET)
