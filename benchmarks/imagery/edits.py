"""Edits of a tile. Each takes the tile, a tile of another scene and a generator, and lands anywhere."""

import numpy as np

from tripmark_imagery.fusion import LUMA


def _window(pixels, side, rng, step=1):
    y, x = (rng.integers((size - side) // step + 1) * step for size in pixels.shape[:2])
    return np.s_[y : y + side, x : x + side]


def _put(tile, window, values):
    edited = tile.copy()
    edited[window] = np.clip(np.round(values), 0, 255)
    return edited


def _means(patch, block):
    count = len(patch) // block
    means = patch.reshape(count, block, count, block, 3).mean(axis=(1, 3))
    return means.repeat(block, 0).repeat(block, 1)


def splice(tile, other, rng):
    return _put(tile, _window(tile, 16, rng), other[_window(other, 16, rng)])


def matched(block):
    """A splice on the grid of blocks, moved so that each block keeps its mean in each band."""

    def edit(tile, other, rng):
        window, patch = _window(tile, 16, rng, block), other[_window(other, 16, rng)]
        return _put(tile, window, patch - _means(patch, block) + _means(tile[window], block))

    return edit


def clone(tile, other, rng):
    return splice(tile, tile, rng)


def recolor(tile, other, rng):
    """Towards a random hue, by 30 levels in the band that moves most, with the same brightness."""
    shift = rng.normal(size=3)
    shift -= shift @ LUMA
    window = _window(tile, 32, rng)
    return _put(tile, window, tile[window] + shift * 30 / np.abs(shift).max())


def white_pixels(tile, other, rng):
    return _put(tile, np.unravel_index(rng.choice(tile[..., 0].size, 64, replace=False), tile.shape[:2]), 255)


def checkerboard(tile, other, rng):
    window = _window(tile, 16, rng)
    return _put(tile, window, tile[window] + np.indices((16, 16, 1)).sum(axis=0) % 2 * 60 - 30)


def one_pixel(tile, other, rng):
    window = _window(tile, 1, rng)
    return _put(tile, window, tile[window] ^ 128)


EDITS = {
    "16×16 patch spliced in": splice,
    "The same, 8×8 means matched": matched(8),
    "32×32 shift of color by 30": recolor,
    "64 white pixels": white_pixels,
    "16×16 patch, 4×4 means matched": matched(4),
    "16×16 patch, 2×2 means matched": matched(2),
    "16×16 patch cloned within the tile": clone,
    "16×16 checkerboard of ±30": checkerboard,
    "One pixel moved by 128": one_pixel,
}
