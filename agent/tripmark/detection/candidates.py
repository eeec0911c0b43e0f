"""The answer of a detector before any threshold or NMS."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Candidates:
    """Every box that a model proposes for one frame, in numpy arrays or in torch tensors.

    Attributes:
        centered: N × 4 boxes (center x, center y, width, height), in pixels.
        scores: N × classes, from 0 to 1.
        objectness: N factors that are already part of `scores`, in layouts that have them.
    """

    centered: Any
    scores: Any
    objectness: Any = None

    def corners(self, index: Any) -> Any:
        """The boxes at `index` (an array of K row numbers) as K × 4 corners."""
        chosen = self.centered[index]
        corners = chosen[:, [0, 1, 0, 1]]
        corners[:, :2] -= chosen[:, 2:] / 2
        corners[:, 2:] += chosen[:, 2:] / 2
        return corners
