"""Synthetic scenes, and a sender and receiver in one."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from PIL import Image

from tripmark.keys import KeyFiles
from tripmark_imagery import hash_imagery, verify_imagery

PLACE = {"crs": "EPSG:32633", "transform": rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 4_000_000)}


def ground(height=300, width=530, bands=3, seed=0):
    """Bands × height × width, uint8, with detail at every scale, and more in brightness than in color."""
    rng = np.random.default_rng(seed)

    def field():
        coarse = [rng.normal(size=(height // step + 2, width // step + 2)) for step in (1, 3, 8, 24, 64)]
        layers = [Image.fromarray(layer.astype(np.float32)).resize((width, height)) for layer in coarse]
        return np.tensordot([3, 7, 10, 12, 14], np.array(layers), 1)

    light = 120 + field()
    return np.stack([light + field() / 3 for _ in range(bands)]).clip(0, 255).astype(np.uint8)


def write(path, pixels, driver="GTiff", prepare=lambda dataset: None, **profile):
    """Through GDAL. `prepare` may add what a profile cannot."""
    bands, height, width = pixels.shape
    path.parent.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        with rasterio.open(path, "w", driver, width, height, bands, dtype=pixels.dtype, **profile) as dataset:
            dataset.write(pixels)
            prepare(dataset)
    return path


def save(path, pixels, **options):
    """Through Pillow, which keeps no georeferencing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.moveaxis(pixels, 0, 2).squeeze()).save(path, **options)
    return path


def corners(report):
    return [(cell.x, cell.y) for scene in report.scenes for cell in scene.changed]


@dataclass(frozen=True)
class Post:
    """Hashes into one file, and verifies against it."""

    keys: KeyFiles
    folder: Path

    @property
    def file(self):
        return self.folder / "sent.hash"

    def send(self, image, **options):
        if isinstance(image, np.ndarray):
            image = write(self.folder / "sent.tif", image, **PLACE)
        return hash_imagery(image, key=self.keys.private, out=self.file, **options)

    def receive(self, image, **options):
        if isinstance(image, np.ndarray):
            image = write(self.folder / "received.tif", image, **PLACE)
        return verify_imagery(image, hash=self.file, pub=self.keys.public, **options)
