"""Whether honest overviews pass, and how small a patch in one is caught.

python -m benchmarks.imagery.overviews
"""

import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil

from benchmarks.common import print_table
from benchmarks.imagery import buildings
from benchmarks.imagery.tiles import DATA, bands
from tests.support.imagery import write
from tripmark_imagery.overviews import stray_images
from tripmark_imagery.scene import open_scene
from tripmark_imagery.sidefiles import Neighbors

RESAMPLINGS = ("nearest", "average", "bilinear", "cubic", "lanczos", "mode")
PATCHES = 40


def strays(path):
    with open_scene(path) as scene, np.errstate(all="ignore"):
        return next(stray_images(scene, Neighbors()), None) is not None


def honest(folder):
    """Real rasters as COGs. The largest is left out for its time."""
    for source in sorted((DATA / "geotiff").glob("*/*.tif")):
        with rasterio.open(source) as dataset:
            side, color = max(dataset.shape), dataset.dtypes == ("uint8",) * 3
            resamplings = RESAMPLINGS[:2] if "complex" in dataset.dtypes[0] else RESAMPLINGS
        choices = {name: {"resampling": name} for name in resamplings}
        choices |= {"JPEG 75": {"overview_compress": "JPEG"}} if color else {}
        for name, options in choices.items() if 128 < side < 4096 else ():
            options = {"blocksize": 128, "compress": "none", "overviews": "ignore_existing", **options}
            rasterio.shutil.copy(source, folder / "cog.tif", driver="COG", **options)
            yield f"Honest, {name}: passes", not strays(folder / "cog.tif")


def patched(folder, rng):
    """A patch from another place, in overviews of a half and a quarter alone."""
    scenes = [bands(pixels) for pixels, _ in buildings.mosaics("test", (20,))]
    for side in (8, 16, 32, 64):
        for number in range(PATCHES):
            pixels, other = scenes[number % 2], scenes[1 - number % 2]
            top, left, y, x = rng.integers(pixels.shape[1] - side, size=4)
            forged = pixels.copy()
            forged[:, top : top + side, left : left + side] = other[:, y : y + side, x : x + side]
            path = write(folder / "a.tif", forged, prepare=lambda dataset: dataset.build_overviews([2, 4]))
            with rasterio.open(path, "r+") as dataset:
                dataset.write(pixels)
            yield f"A patch of {side} of the scene's pixels: caught", strays(path)


def main():
    rows = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        for name, right in (*honest(Path(folder)), *patched(Path(folder), np.random.default_rng(0))):
            rows[name].append(right)
    print_table({"Overviews": {name: f"{sum(each)} of {len(each)}" for name, each in rows.items()}})


if __name__ == "__main__":
    main()
