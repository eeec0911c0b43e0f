"""Synthetic aerial scenes: blotchy ground with a few simple objects on it."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from tripmark.runners import Array

_CIRCLE = [(np.cos(angle), np.sin(angle)) for angle in np.linspace(0, 2 * np.pi, 16)]
_HALF_PLANE = [(1, 0), (0.3, 0.15), (-0.1, 0.95), (-0.3, 0.95), (-0.2, 0.15), (-0.75, 0.1), (-1, 0.4)]

# Name: outline, range of radii in pixels, color.
_KINDS = {
    "ship": ([(1, 0), (0.5, 0.3), (-1, 0.3), (-1, -0.3), (0.5, -0.3)], (9, 20), (165, 165, 185)),
    "airplane": (_HALF_PLANE + [(x, -y) for x, y in reversed(_HALF_PLANE)], (10, 20), (230, 230, 230)),
    "storage tank": (_CIRCLE, (6, 15), (215, 205, 170)),
    "vehicle": ([(1, 0.5), (-1, 0.5), (-1, -0.5), (1, -0.5)], (5, 8), (190, 70, 60)),
}
CLASSES = tuple(_KINDS)

_GROUNDS = np.array([(35, 70, 105), (70, 100, 60), (125, 110, 85), (90, 90, 95)])
_PLOT = 48  # Pixels a side. Each plot holds one object at most.


@dataclass(frozen=True, eq=False)
class Scene:
    """An image (side × side × 3, uint8) with N corner boxes and their classes."""

    pixels: Array
    boxes: Array
    classes: Array


def draw_scene(rng: np.random.Generator, side: int) -> Scene:
    """A random scene, `side` pixels square."""
    blotches = (
        _GROUNDS[rng.integers(len(_GROUNDS))] + rng.normal(0, 12, (6, 6, 1)) + rng.normal(0, 4, (6, 6, 3))
    )
    image = Image.fromarray(blotches.clip(0, 255).astype(np.uint8)).resize(
        (side, side), Image.Resampling.BICUBIC
    )
    pen = ImageDraw.Draw(image)
    boxes, classes = [], []
    for plot in np.argwhere(rng.random((side // _PLOT, side // _PLOT)) < 0.7):
        kind = int(rng.integers(len(CLASSES)))
        outline, radii, color = _KINDS[CLASSES[kind]]
        radius, angle = rng.uniform(*radii), rng.uniform(0, 2 * np.pi)
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        points = np.array(outline) @ turn * radius + plot * _PLOT + rng.uniform(radius, _PLOT - radius, 2)
        pen.polygon(points.ravel().tolist(), tuple((color + rng.integers(-25, 25, 3)).tolist()))
        boxes.append([*points.min(axis=0), *points.max(axis=0)])
        classes.append(kind)
    pixels = (np.asarray(image) + rng.normal(0, 4, (side, side, 3))).clip(0, 255).astype(np.uint8)
    return Scene(pixels, np.reshape(boxes, (-1, 4)), np.array(classes, int))
