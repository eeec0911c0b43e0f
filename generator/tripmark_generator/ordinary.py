"""Ordinary images, as a model is shown them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageOps

from tripmark.checking.targets import Observation
from tripmark.detection.boxes import overlap
from tripmark.detection.candidates import Candidates
from tripmark.detection.detections import Detections
from tripmark.detection.inputs import InputSpec
from tripmark.detection.nms import suppress
from tripmark.runners import Array
from tripmark_generator.backgrounds import Backgrounds

_PADDING = (114, 114, 114)  # The gray of a letterbox.
_SAME_OBJECT = 0.5


@dataclass(frozen=True, eq=False)
class Fitted:
    """An image in a frame, whose top left `width` × `height` pixels it fills."""

    pixels: Array
    width: int
    height: int


def fit(image: Image.Image, frame: InputSpec) -> Fitted:
    """The whole image, in its own proportions."""
    small = ImageOps.contain(image, (frame.width, frame.height), Image.Resampling.BILINEAR)
    canvas = Image.new("RGB", (frame.width, frame.height), _PADDING)
    canvas.paste(small)
    pixels = np.array(canvas.convert("L") if frame.channels == "gray" else canvas)
    return Fitted(pixels.reshape(frame.frame_shape), *small.size)


def ordinary_frames(backgrounds: Backgrounds, frame: InputSpec) -> Iterator[Array]:
    """The user's images without end, in the order of the seed."""
    return (fit(image, frame).pixels for image in backgrounds.images)


def detected(answer: Observation, threshold: float) -> Detections:
    """What an application with this threshold would show."""
    if isinstance(answer, Candidates):
        return suppress(answer, threshold)
    assert answer.scores is not None
    shown = answer.scores > threshold
    return Detections(answer.boxes[shown], answer.classes[shown], answer.scores[shown])


def survivors(before: Detections, after: Detections) -> Array:
    """For each detection `before`, whether one `after` has its class and about its box."""
    close = overlap(before.boxes[:, None], after.boxes) > _SAME_OBJECT
    kept: Array = (close & (before.classes[:, None] == after.classes)).any(axis=1)
    return kept
