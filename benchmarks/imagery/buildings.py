"""Kampala's drone tiles, split by place, and the subject model that is trained on them.

python -m benchmarks.imagery.buildings FOLDER
"""

import sys
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from tests.support import SHARED
from tripmark_imagery.learning.settings import Settings
from tripmark_training.outlines import Outlines

FOLDER = SHARED / "data" / "buildings-oam"
# Tiles of zoom 19, each 76 m a side. The finer zooms of a place go with it.
PLACES = {
    "train": [(309606, 261636), (309612, 261632), (309612, 261633), (309613, 261632)],
    "tune": [(309613, 261633)],
    "test": [(309614, 261632), (309614, 261633)],
}
MODELS = {
    "buildings": Settings(),
    "pretrained": Settings(pretrained="hub", size=256, steps=1600, rate=0.001),
    "fused": Settings(fused=True, steps=1000),  # For the published method.
}


@cache
def _outlines():
    return Outlines(FOLDER / "labels.geojson")


def mosaic(place, zoom):
    """A place's pixels and its mask of buildings."""
    count = 1 << (zoom - 19)
    xs, ys = (range(start * count, (start + 1) * count) for start in place)
    paths = [[FOLDER / f"OAM-{x}-{y}-{zoom}.png" for x in xs] for y in ys]
    pixels = np.vstack([np.hstack([Image.open(path).convert("RGB") for path in row]) for row in paths])
    return pixels, np.block([[_outlines().draw(path) for path in row] for row in paths])


def mosaics(split, zooms=(19, 20)):
    return [mosaic(place, zoom) for place in PLACES[split] for zoom in zooms]


def subject_model(folder, kind):
    """Train on all but the test's places, unless `folder` has the model."""
    folder = Path(folder)
    model = folder / f"{kind}.onnx"
    if not model.exists():
        from tripmark_imagery.learning.training import train_subject

        for number, pair in enumerate(mosaics("train") + mosaics("tune")):
            for name, pixels in zip(("images", "masks"), pair, strict=True):
                (folder / name).mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels).save(folder / name / f"{number}.png")
        print(train_subject(folder / "images", folder / "masks", out=model, settings=MODELS[kind]))
    return model


if __name__ == "__main__":
    for kind in MODELS:
        subject_model(sys.argv[1], kind)
