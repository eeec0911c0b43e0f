"""A trained subject, run by ONNX Runtime."""

from dataclasses import dataclass

import numpy as np

from tripmark.errors import CannotCheckError, InputError
from tripmark.files import PathLike
from tripmark.runners import Array
from tripmark.runners.model_file import ModelFile
from tripmark.runners.onnx import OnnxRunner
from tripmark_imagery.fusion import Span, fuse, resize
from tripmark_imagery.grid import SIDE
from tripmark_imagery.learning.settings import SIZES
from tripmark_imagery.scene import Form


class SubjectModel:
    """An ONNX file from `imagery train`. With `digest`, no other file is loaded."""

    def __init__(self, path: PathLike, digest: str | None = None, *, threads: int = 0) -> None:
        file = ModelFile.read(path)
        self.digest = file.sha256
        if digest not in (None, self.digest):
            raise InputError(f"{path} is not the subject model that the hash was made with")
        try:
            self._runner = OnnxRunner(file, threads=threads)
        except CannotCheckError as error:
            raise InputError(f"subject model {path}: {error}") from error
        shapes = [port.shape for port in self._runner.inputs]
        self._size = next((size for size in SIZES if shapes == [(1, 1, size, size)]), 0)
        if not self._size or self.run(np.zeros((SIDE, SIDE))).shape != (2, self._size, self._size):
            raise InputError(f"{path} is not a subject model; make one with `tripmark imagery train`")

    def run(self, fused: Array) -> Array:
        """The chances of area and of outline, 2 × size × size, for a fused cell of any shape."""
        chances: Array = self._runner.run([resize(fused, self._size, self._size)[None, None]])[0][0]
        if not np.isfinite(chances).all():
            raise InputError("the subject model answers with NaN; train it again")
        return chances


@dataclass(frozen=True)
class Subject:
    """A model, and how one scene is shown to it."""

    model: SubjectModel
    form: Form
    span: Span

    def area(self, pixels: Array) -> Array:
        """The chance of the subject at each pixel of a whole cell, and 0 beyond the scene's edge."""
        fused = fuse(pixels, self.form, self.span)
        missing = [(0, SIDE - size) for size in fused.shape]
        area = resize(self.model.run(np.pad(fused, missing, "symmetric"))[0], SIDE, SIDE)
        return np.pad(area[: fused.shape[0], : fused.shape[1]], missing)

    def outline(self, pixels: Array) -> Array:
        """The paper's features: the cell is stretched to the network's size, whatever its own."""
        outline: Array = self.model.run(fuse(pixels, self.form, self.span))[1]
        return outline
