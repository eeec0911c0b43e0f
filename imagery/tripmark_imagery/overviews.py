"""A GeoTIFF's overviews, which viewers show in place of its pixels, must show the same ground.

Converters build them anew, in many ways, so they are not hashed. Each is held to the next finer level.
"""

from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tripmark import limits
from tripmark.errors import InputError
from tripmark.runners import Array
from tripmark_imagery.fusion import resize
from tripmark_imagery.grid import Cell, square_cells
from tripmark_imagery.scene import Scene, open_scene

_BLOCK = 8  # Pixels of the overview, over which means are compared.
_SLACK = 0.04  # Of the range of values nearby, on top of the block's own deviation: for JPEG and ringing.
_BYTE_SLACK = 6


def stray_overview(scene: Scene) -> str | None:
    """Where the first overview, or further page, departs from the scene. None if none does."""
    with ExitStack() as stack:
        finer = scene
        for page in sorted(_pages(scene, stack), key=lambda page: -page.form.width):
            form = page.form
            if form.bands != scene.form.bands or form.width > finer.form.width:
                return f"a further image of {form.width} × {form.height}"
            if cell := _departure(finer, page):
                x, y = (start * scene.form.width // form.width for start in cell[:2])
                return f"the overview of {form.width} × {form.height}, from x {x}, y {y}"
            finer = page
    return None


def _pages(scene: Scene, stack: ExitStack) -> Iterator[Scene]:
    for number in range(2, limits.SCENE_PAGES + 2) if scene.dataset.driver == "GTiff" else ():
        try:
            page = stack.enter_context(open_scene(scene.path, page=number))
        except InputError as error:
            if "not found" not in str(error):  # GDAL has no other way to count them.
                raise
            return
        if page.dataset.tags(1, "IMAGE_STRUCTURE").get("NBITS") != "1":  # Those are masks.
            yield page
    if scene.dataset.driver == "GTiff":
        raise InputError(f"scene {scene.path} holds more than {limits.SCENE_PAGES} images")


def _departure(finer: Scene, page: Scene) -> Cell | None:
    across, down = finer.form.width / page.form.width, finer.form.height / page.form.height
    for cell in square_cells(page.form.width, page.form.height):
        left, top = round(cell.x * across), round(cell.y * down)
        right, bottom = round((cell.x + cell.width) * across), round((cell.y + cell.height) * down)
        source = Cell(left, top, right - left, max(bottom - top, 1))
        # A level far coarser than the last is compared with samples of it, to bound the memory.
        samples = min(source.height, 2 * cell.height + 1), min(source.width, 2 * cell.width + 1)
        pixels = finer.read(source, samples)
        shows = np.asarray((pixels[finer.form.colors :] > 0).all(axis=0))
        bands = zip(pixels, page.read(cell), strict=True)
        if any(_departs(wanted, found, shows, finer) for wanted, found in bands):
            return cell
    return None


def _departs(wanted: Array, found: Array, shows: Array, scene: Scene) -> bool:
    valid = shows & np.isfinite(wanted) & (wanted != scene.dataset.nodata)
    if not valid.any():
        return False
    shape = max(found.shape[0] // _BLOCK, 1), max(found.shape[1] // _BLOCK, 1)
    low, high = float(wanted[valid].min()), float(wanted[valid].max())
    values = np.where(valid, wanted.astype(np.float64) - low, 0)
    mean = resize(values, *shape)
    deviation = np.sqrt(np.maximum(resize(values**2, *shape) - mean**2, 0))
    least = _BYTE_SLACK if scene.form.values == "byte" else 1e-3 * abs(high)
    near = (
        np.abs(resize(found.astype(np.float64) - low, *shape) - mean)
        <= deviation + _SLACK * (high - low) + least
    )
    # Beside nodata, each way of resampling gives something else, and a wide kernel carries it further.
    void = np.pad(resize(~valid, *shape) > 0, 1)
    beside = sliding_window_view(void, (3, 3)).any(axis=(2, 3))
    return not (near | beside).all()
