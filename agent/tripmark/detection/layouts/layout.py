"""What Tripmark needs to know of a family of detectors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tripmark.detection.candidates import Candidates
from tripmark.detection.detections import Detections
from tripmark.detection.inputs import InputSpec, Preprocessing
from tripmark.detection.layouts.grid import Grid
from tripmark.runners import Array


@dataclass(frozen=True)
class Layout:
    """How a model's outputs, for a batch of one, hold its boxes and scores.

    Attributes:
        decode: Gives `Candidates`, from numpy arrays and torch tensors alike, where each place in the
            outputs keeps its meaning. Gives `Detections` where the model has already chosen among them.
        fits: Whether outputs could be in this layout.
        grid: How candidates lie on the output scales, if they do.
        usual: The pre-processing that this family expects.
        varies: The first axis of each output counts detections, and not the batch.
        background: Class 0 is no class.
    """

    decode: Callable[[Sequence[Any], InputSpec], Candidates | Detections]
    fits: Callable[[Sequence[Array], InputSpec], bool]
    grid: Grid | None = None
    usual: Preprocessing = Preprocessing()  # noqa: RUF009  (It is frozen.)
    varies: bool = False
    background: bool = False
