"""Backgrounds for frames: mosaics of the user's images, cut and placed by the secret seed."""

from collections.abc import Iterator
from itertools import cycle

import numpy as np
from PIL import Image

from tripmark.detection.inputs import InputSpec
from tripmark.errors import InputError
from tripmark.files import PathLike
from tripmark.runners import Array
from tripmark_training.images import find_images, load_image

_TILES = 3  # A side. Several kinds of ground exercise more of the model than one.
_CROP_FRACTIONS = (0.3, 0.6)  # Of an image's shorter side: about the scale at which the model sees it.
_DITHER_LEVELS = 4  # Keeps a frame unguessable even from one blank image.


class Backgrounds:
    """Draws backgrounds from a folder, reading only the few images that it uses."""

    def __init__(self, folder: PathLike, rng: np.random.Generator) -> None:
        self.skipped: list[str] = []
        self._folder = folder
        self._paths = find_images(folder)
        self._rng = rng
        self.images = self._readable()

    def draw(self, frame: InputSpec) -> Array:
        """A new background in the shape of a frame, uint8."""
        mosaic = np.empty(frame.frame_shape, np.int16)
        for strip in np.array_split(mosaic, _TILES, axis=0):
            for tile in np.array_split(strip, _TILES, axis=1):
                image = next(self.images).convert("L" if frame.channels == "gray" else "RGB")
                tile[:] = self._crop(image, tile.shape[1], tile.shape[0]).reshape(tile.shape)
        mosaic += self._rng.integers(-_DITHER_LEVELS, _DITHER_LEVELS, mosaic.shape, np.int16, endpoint=True)
        return mosaic.clip(0, 255).astype(np.uint8)

    def _readable(self) -> Iterator[Image.Image]:
        broken: set[int] = set()
        for number in cycle(self._rng.permutation(len(self._paths))):
            if len(broken) == len(self._paths):
                raise InputError(f"image folder {self._folder} holds no readable image: {self.skipped[0]}")
            if number not in broken:
                try:
                    yield load_image(self._paths[number])
                except InputError as error:
                    broken.add(number)
                    self.skipped.append(str(error))

    def _crop(self, image: Image.Image, width: int, height: int) -> Array:
        side = min(image.size) * self._rng.uniform(*_CROP_FRACTIONS)
        left, top = self._rng.uniform(0, np.array(image.size) - side)
        crop = image.resize((width, height), Image.Resampling.BILINEAR, (left, top, left + side, top + side))
        return np.asarray(crop)
