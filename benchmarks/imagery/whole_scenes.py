"""The verdicts on whole scenes, from file to report.

python -m benchmarks.imagery.whole_scenes
"""

import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

import tripmark
from benchmarks.common import print_table
from benchmarks.imagery.tiles import SIDE, bands, jpeg, scenes, tiles_of
from tests.support.imagery import Post, save, write

DEGRADED_EVERY = 32
WIDENED = {90: 2, 85: 3, 75: 4, 50: 8}  # The tolerance for each quality of JPEG.


def verdicts(post, pixels, rng, degraded_too):
    def receive(copy, name="copy.bmp", **options):
        return post.receive(save(post.folder / name, bands(copy), **options)).status

    original = save(post.folder / "scene.tif", bands(pixels))
    post.send(original)
    yield "JPEG 95", receive(pixels, "copy.jpg", quality=95, subsampling="4:2:0")
    yield "Lossless conversion", receive(pixels, "copy.png", compress_level=0)
    yield "Every last bit replaced", receive(pixels & 254 | rng.integers(0, 2, pixels.shape, np.uint8))
    if not degraded_too:
        return
    for quality in (98, 90, 75, 50, 20):
        yield f"JPEG {quality}", receive(jpeg(pixels, quality))
    yield "JPEG 95, three times", receive(jpeg(jpeg(jpeg(pixels))))
    yield "Blurred, σ=1", receive(np.asarray(Image.fromarray(pixels).filter(ImageFilter.GaussianBlur(1))))
    yield (
        "Noise, σ=5",
        receive((pixels + rng.normal(0, 5, pixels.shape)).round().clip(0, 255).astype(np.uint8)),
    )
    for quality, tolerance in WIDENED.items():
        post.send(original, tolerance=tolerance)
        yield f"JPEG {quality} at tolerance {tolerance}", receive(jpeg(pixels, quality))


def mosaic(post, tiles):
    """As many tiles as make a rectangle, as one scene."""
    rows = [np.hstack(tiles[start : start + 32]) for start in range(0, len(tiles) - 31, 32)]
    pixels = np.vstack(rows)
    post.send(write(post.folder / "mosaic.tif", bands(pixels)))
    Image.fromarray(pixels).save(post.folder / "mosaic.jpg", quality=95, subsampling="4:2:0")
    report = post.receive(post.folder / "mosaic.jpg")
    print(f"A mosaic of {32 * SIDE} × {len(rows) * SIDE} after JPEG 95: {report.status}, {report.reason}")


def main(split="test"):
    rng, counts, tiles = np.random.default_rng(0), defaultdict(Counter), []
    with tempfile.TemporaryDirectory() as folder:
        post = Post(tripmark.keygen(folder), Path(folder))
        for number, (source, pixels) in enumerate(scenes(split)):
            tiles += tiles_of(pixels)
            degraded_too = number // 2 % DEGRADED_EVERY == 0 or source == "lossless"
            for name, status in verdicts(post, pixels, rng, degraded_too):
                counts[name][status] += 1
        statuses = ("pass", "error", "fail")
        print_table(
            {status: {name: str(count[status]) for name, count in counts.items()} for status in statuses}
        )
        mosaic(post, tiles)


if __name__ == "__main__":
    main(*sys.argv[1:])
