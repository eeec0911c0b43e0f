"""Tiles a second beside PDQ, in CPU time on one thread, and the memory that a very large scene takes.

OMP_NUM_THREADS=1 python -m benchmarks.imagery.speed
"""

import os
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil

import tripmark
from benchmarks.common import print_table
from benchmarks.imagery import rivals
from benchmarks.imagery.tiles import bands, jpeg, scenes, tiles_of
from tests.support import command
from tests.support.imagery import PLACE
from tripmark_imagery.keying import Keying
from tripmark_imagery.methods.sketch import Sketch

EVERY, ROUNDS, LARGE = 8, 5, 20_000


def rates(tiles):
    """Each method gets tiles in memory, in the layout that its reader gives. They take turns."""
    sketch = Sketch(Keying(b"salt"), rivals.TILE, 1)
    planar, copies = [bands(tile) for tile in tiles], [bands(jpeg(tile)) for tile in tiles]
    codes = [sketch.encode(tile) for tile in planar]
    actions = {
        "PDQ": lambda: [rivals.PDQ.encode(tile) for tile in tiles],
        "pHash": lambda: [rivals.PHASH.encode(tile) for tile in tiles],
        "Tripmark, hashing": lambda: [sketch.encode(tile) for tile in planar],
        "Tripmark, verifying a JPEG": lambda: list(map(sketch.compare, copies, codes)),
    }
    times = defaultdict(list)
    for _ in range(ROUNDS):
        for name, action in actions.items():
            start = time.process_time()
            action()
            times[name].append(time.process_time() - start)
    medians = {name: np.median(each) for name, each in times.items()}
    return {
        name: f"{len(tiles) / each:,.0f} ({medians['PDQ'] / each:.2f}×)" for name, each in medians.items()
    }


def measured(*arguments):
    """A child's peak counts its parent's memory too, so a small process stands between."""
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True);"
        "u = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(f'{u.ru_maxrss * 1024 / 1e6:.0f} MB, {u.ru_utime + u.ru_stime:.0f} s')"
    )
    program = command("imagery", *arguments)
    return subprocess.check_output([program[0], "-c", script, *program], text=True).strip()


def large(tiles, folder):
    keys, scene, hashed, copy = tripmark.keygen(folder), folder / "a.tif", folder / "a.hash", folder / "a.jpg"
    with rasterio.open(scene, "w", "GTiff", LARGE, LARGE, 3, dtype="uint8", **PLACE) as dataset:
        for row, top in enumerate(range(0, LARGE, 256)):
            strip = np.hstack([tiles[(row * 79 + column) % len(tiles)] for column in range(79)])
            strip = strip[: LARGE - top, :LARGE]
            dataset.write(bands(strip), window=((top, top + len(strip)), (0, LARGE)))
    rasterio.shutil.copy(scene, copy, driver="JPEG", quality=95)
    checks = "--hash", hashed, "--pub", keys.public
    print("Hashing:", measured("hash", scene, "--key", keys.private, "--out", hashed))
    print("Verifying the GeoTIFF:", measured("verify", scene, *checks))
    print(
        "Verifying its JPEG, with an overlay:",
        measured("verify", copy, *checks, "--overlay", folder / "o.png"),
    )
    print(f"The hash file has {hashed.stat().st_size:,} bytes")


def main():
    assert os.environ.get("OMP_NUM_THREADS") == "1", "set OMP_NUM_THREADS=1"
    by_source = defaultdict(list)
    for source, pixels in scenes("test"):
        for tile in tiles_of(pixels):
            by_source["all"].append(tile)
            by_source[source].append(tile)
    samples = {source: [tile.copy() for tile in tiles[::EVERY]] for source, tiles in by_source.items()}
    print_table({f"{source} ({len(tiles)})": rates(tiles) for source, tiles in samples.items()})
    with tempfile.TemporaryDirectory() as folder:
        large(by_source["all"], Path(folder))


if __name__ == "__main__":
    main()
