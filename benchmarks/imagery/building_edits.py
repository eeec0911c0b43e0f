"""Edits of real tiles that touch a building, and edits that do not. The labels decide which is which."""

import numpy as np
from scipy import ndimage

from benchmarks.imagery.edits import recolor
from benchmarks.imagery.tiles import SIDE

CLEARANCE = 8  # Pixels between an unrelated edit and the nearest building.
SMALLEST = 256  # Pixels of a building that is added or removed.


def _square(allowed, side, rng):
    """A random square that lies wholly where `allowed`, or None."""
    fits = ndimage.minimum_filter(allowed, side, mode="constant", origin=-(side // 2))
    ys, xs = np.nonzero(fits)
    if not len(ys):
        return None
    pick = rng.integers(len(ys))
    return np.s_[ys[pick] : ys[pick] + side, xs[pick] : xs[pick] + side]


def _building(mask, rng):
    """A random building's window, and its shape there."""
    numbers, _ = ndimage.label(mask)
    found = [(box, numbers[box] == number) for number, box in enumerate(ndimage.find_objects(numbers), 1)]
    found = [(box, shape) for box, shape in found if shape.sum() >= SMALLEST and max(shape.shape) < SIDE / 2]
    return found[rng.integers(len(found))] if found else (None, None)


def _ground(mask):
    return ndimage.distance_transform_edt(mask == 0) > CLEARANCE


def add(tile, mask, scene, rng):
    box, shape = _building(scene[1], rng)
    for _ in range(50 if box else 0):
        y, x = (rng.integers(SIDE - size) for size in shape.shape)
        window = np.s_[y : y + shape.shape[0], x : x + shape.shape[1]]
        if not mask[window][shape].any():
            tile[window][shape], mask[window][shape] = scene[0][box][shape], 1
            return True
    return False


def remove(tile, mask, scene, rng):
    (box, shape), source = _building(mask, rng), _square(scene[1] == 0, 48, rng)
    if box and source:
        footprint = np.zeros(mask.shape, bool)
        footprint[box] = shape
        footprint = ndimage.binary_dilation(footprint, iterations=2)
        mask[footprint] = 0
        tile[footprint] = np.pad(scene[0][source], ((0, SIDE - 48), (0, SIDE - 48), (0, 0)), "symmetric")[
            footprint
        ]
    return box and source


def patch_roof(tile, mask, scene, rng):
    window, source = _square(mask > 0, 16, rng), _square(scene[1] > 0, 16, rng)
    if window and source:
        tile[window] = scene[0][source]
    return window and source


def patch_ground(tile, mask, scene, rng):
    side = rng.integers(16, 49)
    window, source = _square(_ground(mask), side, rng), _square(scene[1] == 0, side, rng)
    if window and source:
        tile[window] = scene[0][source]
    return window and source


def recolor_ground(tile, mask, scene, rng):
    if window := _square(_ground(mask), 32, rng):
        tile[window] = recolor(tile[window], None, rng)
    return window


RELATED = {"A building added": add, "A building removed": remove, "16×16 patch on a roof": patch_roof}
UNRELATED = {"Patch of 16 to 48 on the ground": patch_ground, "Ground recolored": recolor_ground}


def edited_tiles(scenes, edit, count, rng):
    """Yield a random window of one of `scenes`, its edited copy, and the masks of both."""
    areas = np.array([mask.size for _, mask in scenes])
    while count:
        scene = scenes[rng.choice(len(scenes), p=areas / areas.sum())]
        y, x = (rng.integers(size - SIDE + 1) for size in scene[1].shape)
        turns = rng.integers(4)
        tile, mask = (np.rot90(part[y : y + SIDE, x : x + SIDE], turns) for part in scene)
        edited, edited_mask = tile.copy(), mask.copy()
        if edit(edited, edited_mask, scene, rng):
            count -= 1
            yield np.ascontiguousarray(tile), edited, (mask, edited_mask)
