"""Real scenes and their tiles. Those of `tune` chose every threshold, and those of `test` chose none."""

import io
import warnings

import numpy as np
import rasterio
from PIL import Image

from benchmarks.imagery import buildings
from tests.support import SHARED
from tripmark_training.images import load_image

DATA = SHARED / "data"
SIDE = 256

warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)


def _share(paths, split):
    """Every fourth is for tuning."""
    return [path for number, path in enumerate(sorted(paths)) if (number % 4 == 0) == (split == "tune")]


def scenes(split):
    """Yield each scene's source and its 8-bit RGB pixels."""
    for path in _share((DATA / "nwpu-vhr10" / "images").iterdir(), split):
        image = load_image(path)
        yield "JPEG before", np.asarray(image)
        # Halving wipes out the first compression's blocks, and leaves detail in every pixel.
        yield "halved", np.asarray(image.resize((image.width // 2, image.height // 2), Image.LANCZOS))
    paths = [
        *(DATA / "buildings-mapnet" / ("train" if split == "tune" else "test") / "img").iterdir(),
        *(path for when in "AB" for path in _share((DATA / "levir-cd-pairs" / when).iterdir(), split)),
    ]
    for path in sorted(paths):
        yield "lossless", np.asarray(load_image(path))
    for pixels, _ in buildings.mosaics(split, (19, 20, 21)):
        yield "lossless", pixels
    with rasterio.open(DATA / "geotiff" / "rasterio" / "RGB.byte.tif") as landsat:
        pixels = np.moveaxis(landsat.read(), 0, 2)
    yield "lossless", pixels[:SIDE] if split == "tune" else pixels[SIDE:]
    if split == "test":
        for name in ("spacenet/ms1.tif", "spacenet/sample_geotiff.tif", "rasterio/RGBA.uint16.tif"):
            yield "lossless", np.asarray(load_image(DATA / "geotiff" / name))


def tiles_of(pixels):
    """The whole cells of a scene."""
    rows, columns = (range(0, size - SIDE + 1, SIDE) for size in pixels.shape[:2])
    return [pixels[y : y + SIDE, x : x + SIDE] for y in rows for x in columns]


def jpeg(pixels, quality=95):
    """Encoded by Pillow and decoded by GDAL, as a received file would be."""
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=quality, subsampling="4:2:0")
    with rasterio.MemoryFile(file.getvalue()) as memory, memory.open(driver="JPEG") as dataset:
        return np.dstack(dataset.read())


def bands(pixels):
    """Bands first, as a raster is read."""
    return np.ascontiguousarray(np.moveaxis(pixels, 2, 0))
