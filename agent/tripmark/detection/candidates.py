"""The answer of a detector before any threshold or NMS."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tripmark.detection.boxes import to_corners

_FLOOR = 2e-3  # Half precision cannot tell scores apart that are nearer to 0 or 1.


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

    def mean_logit(self, index: Any, class_id: int) -> float:
        """Of one class at the rows `index`, with objectness divided out. For numpy arrays only."""
        factors = self.scores[index, class_id].astype(np.float64)
        if self.objectness is not None:
            factors /= self.objectness[index].clip(min=_FLOOR**4)
        factors = factors.clip(_FLOOR, 1 - _FLOOR)
        return float(np.log(factors / (1 - factors)).mean())

    def corners(self, index: Any) -> Any:
        """The boxes at `index` (an array of K row numbers) as K × 4 corners."""
        return to_corners(self.centered[index])
