"""Every method as a pair of functions on RGB tiles: one gives a code, the other a copy's distance from it."""

from collections.abc import Callable
from typing import NamedTuple

import imagehash
import numpy as np
import pdqhash
from PIL import Image

from benchmarks.imagery.tiles import SIDE, bands
from tripmark_imagery.keying import Keying
from tripmark_imagery.methods.published import Published
from tripmark_imagery.methods.sketch import Sketch
from tripmark_imagery.scene import Form
from tripmark_imagery.subject import Subject, SubjectModel

TILE = Form(SIDE, SIDE, 3, "byte")


class Rival(NamedTuple):
    encode: Callable
    distance: Callable


def _by_bits(encode):
    return Rival(encode, lambda tile, code: np.count_nonzero(encode(tile) != code))


def _ours(method):
    return Rival(
        lambda tile: method.encode(bands(tile)), lambda tile, code: method.compare(bands(tile), code).distance
    )


PDQ = _by_bits(lambda tile: pdqhash.compute(np.ascontiguousarray(tile))[0])
PHASH = _by_bits(lambda tile: imagehash.phash(Image.fromarray(tile)).hash)


def sketch(seed):
    return _ours(Sketch(Keying(str(seed).encode()), TILE, 1))


def subject(model):
    return Subject(SubjectModel(model, threads=1), TILE, (0, 255))


def published(model):
    return _ours(Published(TILE, 1, subject(model)))
