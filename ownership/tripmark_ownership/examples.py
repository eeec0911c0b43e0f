"""The owner's images and masks at the model's size, split into those to learn from and those held out."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image

from tripmark import limits
from tripmark.detection.inputs import InputSpec
from tripmark.errors import InputError
from tripmark.files import PathLike, read_file
from tripmark.runners import Array
from tripmark_ownership.pictures import fit_image
from tripmark_training.labeled import find_labeled

_HELD_OUT_SHARE = 0.2


@dataclass(frozen=True)
class Examples:
    """`load` maps a path to its pixels (height × width × channels) and its class numbers, both uint8."""

    paths: tuple[str, ...]
    classes: int
    load: Callable[[str], tuple[Array, Array]]
    digest: str

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Images and masks, flipped at random. None comes twice before all have come once."""
        images, masks = [], []
        for number in np.resize(rng.choice(len(self.paths), min(count, len(self.paths)), False), count):
            axes = tuple(np.flatnonzero(rng.integers(2, size=2)).tolist())
            image, mask = self.load(self.paths[number])
            images.append(np.flip(image, axes))
            masks.append(np.flip(mask, axes))
        return np.stack(images), np.stack(masks)


def split_examples(
    images: PathLike, masks: PathLike, spec: InputSpec, held_out: PathLike | None = None
) -> tuple[Examples, Examples]:
    """Those to learn from, and those held out: the ones that the file `held_out` names, or else a fifth."""
    labeled = find_labeled(images, masks)

    @lru_cache(limits.CACHED_IMAGE_BYTES // (4 * spec.height * spec.width))
    def load(path: str) -> tuple[Array, Array]:
        image, mask = labeled.load(path)
        small = Image.fromarray(mask).resize((spec.width, spec.height), Image.Resampling.NEAREST)
        return fit_image(image, spec), np.asarray(small)

    def subset(paths: Sequence[str]) -> Examples:
        names = [Path(path).name for path in paths]
        digest = hashlib.sha256(repr((labeled.digest, names)).encode()).hexdigest()
        return Examples(tuple(paths), labeled.classes, load, digest)

    apart = _listed(labeled.images, held_out) if held_out else _a_share(labeled.images)
    if not 0 < len(apart) < len(labeled.images):
        raise InputError("at least one image must be held out, and at least one left to learn from")
    for path in labeled.images:  # A damaged image is named now, not minutes into the training.
        load(path)
    return subset([path for path in labeled.images if path not in apart]), subset(sorted(apart))


def _a_share(paths: Sequence[str]) -> set[str]:
    """Chosen by a hash of the name, so that every licensee's copy is measured on the same images."""
    ranked = sorted(paths, key=lambda path: hashlib.sha256(ascii(Path(path).stem).encode()).digest())
    return set(ranked[: math.ceil(_HELD_OUT_SHARE * len(paths))])


def _listed(paths: Sequence[str], file: PathLike) -> set[str]:
    content = read_file(file, "list of held-out images", limits.IMAGE_LIST_BYTES)
    text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")
    names = {PurePosixPath(line.strip().replace("\\", "/")).name for line in text.splitlines()} - {""}
    known = {path: {Path(path).name, Path(path).stem} for path in paths}
    if unknown := names.difference(*known.values()):
        raise InputError(f"{file} names {min(unknown)}, which is not among the images")
    return {path for path in paths if known[path] & names}
