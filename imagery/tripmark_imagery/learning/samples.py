"""Labeled scenes at the network's scale, and random crops of them."""

from dataclasses import dataclass

import numpy as np

from tripmark.runners import Array
from tripmark_imagery.fusion import fuse, measure_span, resize
from tripmark_imagery.grid import SIDE, square_cells
from tripmark_imagery.scene import open_scene

_ZOOM = 0.35  # The largest change of scale, as a natural log.
_PASTED = 0.5  # The share of crops that get a piece of another, so that a seam alone is not the subject.


@dataclass(frozen=True)
class Sample:
    """A fused scene and its subject: 2 × height × width, uint8."""

    planes: Array

    @classmethod
    def read(cls, path: str, subject: Array, size: int) -> "Sample":
        """Read a scene as hashing will, with cells of `size` pixels. `subject` is its mask, true or false."""
        with open_scene(path) as scene:
            form, span = scene.form, measure_span(scene)
            planes = np.zeros((2, -(-form.height * size // SIDE), -(-form.width * size // SIDE)), np.uint8)
            for cell in square_cells(form.width, form.height):
                top, left = cell.y * size // SIDE, cell.x * size // SIDE
                part = planes[:, top : top + size, left : left + size]
                mask = subject[cell.y : cell.y + SIDE, cell.x : cell.x + SIDE]
                for plane, values in zip(part, (fuse(scene.read(cell), form, span), mask), strict=True):
                    plane[:] = (resize(values, *plane.shape) * 255).round()
        return cls(planes)


def draw_batch(samples: list[Sample], count: int, side: int, rng: np.random.Generator) -> Array:
    """Count × 2 × side × side: a brightness from 0 to 1, and a mask. Larger scenes give more crops."""
    areas = np.array([sample.planes[0].size for sample in samples], float)
    chosen = rng.choice(len(samples), count, p=areas / areas.sum())
    crops = np.stack([_crop(samples[index].planes, side, rng) for index in chosen])
    for crop, other in zip(crops, np.roll(crops, 1, axis=0), strict=True):
        if rng.random() < _PASTED:
            height, width = rng.integers(side // 8, side // 2, 2)
            top, left = rng.integers(side - height), rng.integers(side - width)
            crop[:, top : top + height, left : left + width] = other[:, :height, :width]
    crops[:, 0] = crops[:, 0] ** np.exp(rng.uniform(-0.3, 0.3, (count, 1, 1)))
    crops[:, 0] = (crops[:, 0] * rng.uniform(0.8, 1.2, (count, 1, 1))).clip(0, 1)
    crops[:, 1] = crops[:, 1] > 0.5
    return crops


def _crop(planes: Array, side: int, rng: np.random.Generator) -> Array:
    taken = round(side * np.exp(rng.uniform(-_ZOOM, _ZOOM)))
    # Crops may start outside and are pushed back in, or a scene's border would hardly ever be seen.
    top, left = (
        np.clip(rng.integers(size) - taken // 2, 0, max(size - taken, 0)) for size in planes.shape[1:]
    )
    part = planes[:, top : top + taken, left : left + taken]
    part = np.pad(part, [(0, 0), *((0, taken - size) for size in part.shape[1:])], "symmetric")
    part = np.rot90(part[:, :, :: rng.choice([-1, 1])], int(rng.integers(4)), (1, 2))
    return np.stack([resize(plane / 255, side, side) for plane in part])
