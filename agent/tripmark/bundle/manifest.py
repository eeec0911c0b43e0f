"""The signed description of a bundle."""

from datetime import datetime

import msgspec

from tripmark.bundle.expected import Expected
from tripmark.detection.inputs import InputSpec
from tripmark.detection.layouts import LAYOUTS
from tripmark.detection.layouts.grid import Scale
from tripmark.terms import Precision

FORMAT = 1


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A part of the manifest. An unknown field could be a check that we would skip, so it is refused."""


class SignedModel(Record, frozen=True):
    """The model that the bundle was made from.

    No check is finer than its own `precision`. A class with an empty name is a number that is not in use.
    With `more_classes`, nothing said how many there are, and `classes` ends at the last one that was seen.
    """

    name: str
    sha256: str
    layout: str
    input: InputSpec
    output_shapes: tuple[tuple[int | None, ...], ...]
    classes: tuple[str, ...]
    precision: Precision = "fp32"
    more_classes: bool = False
    output_names: tuple[str, ...] = ()
    data_files: tuple[str, ...] = ()

    @property
    def scales(self) -> tuple[Scale, ...]:
        """The output scales, where the layout has a grid."""
        grid = LAYOUTS[self.layout].grid
        return grid.scales(self.output_shapes[0][grid.candidate_axis] or 0, self.input) if grid else ()


class FrameRecord(Record, frozen=True):
    """One frame: the precision that it serves, the digest of its pixels, and its answers."""

    precision: Precision
    sha256: str
    expected: Expected


class Slack(Record, frozen=True):
    """How far an honest copy may stray in a challenge: in a score, and in a corner, in pixels."""

    score: float
    box: float


class Manifest(Record, frozen=True):
    """Everything in a bundle but the pixels."""

    format: int
    method: str
    created: datetime
    model: SignedModel
    threshold: float
    frames: tuple[FrameRecord, ...]
    challenge: dict[Precision, Slack] = {}

    def covered_classes(self, precision: Precision) -> set[int]:
        frames = (frame for frame in self.frames if frame.precision == precision)
        return {trigger.class_id for frame in frames for trigger in frame.expected.triggers}

    @property
    def uncovered_classes(self) -> list[str]:
        """The names of the classes that have no trigger, at one precision or at all."""
        covered = set.intersection(*map(self.covered_classes, {frame.precision for frame in self.frames}))
        return [name for number, name in enumerate(self.model.classes) if name and number not in covered]
