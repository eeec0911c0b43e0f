"""The answer of a detector before any threshold or NMS."""

from dataclasses import dataclass
from typing import Any

from tripmark.detection.boxes import to_corners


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
        return to_corners(self.centered[index])
