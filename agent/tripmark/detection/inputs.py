"""What a model takes, and how a frame becomes that."""

from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from tripmark.runners import Array


def _to_float32(pixels: Array) -> Array:
    return pixels.astype(np.float32, order="C")


class InputSpec(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One RGB image, batch × channels × height × width, with its 8-bit levels divided by `divisor`."""

    height: int
    width: int
    divisor: float = 255.0

    @property
    def frame_shape(self) -> tuple[int, int, int]:
        return self.height, self.width, 3

    def prepare(self, frame: Any, to_float: Callable[[Any], Any] = _to_float32) -> Any:
        """Turn a frame (height × width × 3, levels 0 to 255) into the model's input.

        The frame is a numpy array, or a torch tensor with a `to_float` to match.
        """
        return to_float(frame[None].swapaxes(1, 3).swapaxes(2, 3)) / self.divisor
