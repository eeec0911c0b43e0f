"""Runners map tensors to tensors, and know nothing of detection."""

from typing import Any, Protocol

from numpy.typing import NDArray

Array = NDArray[Any]


class Runner(Protocol):
    """A loaded model with one input."""

    def run(self, tensor: Array) -> list[Array]:
        """Return every output, in the model's order."""
