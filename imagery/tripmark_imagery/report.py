"""The outcome of verifying imagery."""

from collections.abc import Sequence

import msgspec

from tripmark.terms import Status
from tripmark_imagery.grid import Cell


class ChangedCell(msgspec.Struct, frozen=True, omit_defaults=True):
    """A cell in pixels. `distance` is above 1; `subject` is there if the hash has a subject."""

    x: int
    y: int
    width: int
    height: int
    distance: float
    subject: bool | None = None

    @property
    def cell(self) -> Cell:
        return Cell(self.x, self.y, self.width, self.height)


class SceneReport(msgspec.Struct, frozen=True):
    """`name` is the signed one, and `path` the file that was read. `notes` say what could not be checked."""

    name: str
    path: str | None
    status: Status
    cause: str
    reason: str
    cells: int = 0
    changed: tuple[ChangedCell, ...] = ()
    notes: tuple[str, ...] = ()


class Report(msgspec.Struct, frozen=True):
    """True only if its status is `pass`. Without a `secret`, whoever held the hash file could forge that."""

    status: Status
    cause: str
    reason: str
    secret: bool
    scenes: tuple[SceneReport, ...]

    def __bool__(self) -> bool:
        return self.status == "pass"

    def to_json(self) -> str:
        """The report as one line of JSON."""
        return msgspec.json.encode(self).decode()


def conclude(scenes: Sequence[SceneReport], *, folder: bool, secret: bool) -> Report:
    """The worst scene decides. A failure outranks an error."""
    order = ("fail", "error", "pass")
    worst = min(scenes, key=lambda scene: (order.index(scene.status), scene.cause == "unchanged"))
    reason = "; ".join([worst.reason, *worst.notes])
    if folder:
        counts = {status: sum(scene.status == status for scene in scenes) for status in order}
        tally = ", ".join(f"{count:,} {status}" for status, count in counts.items() if count)
        reason = f"scenes: {tally}" + (
            f"; {worst.name}: {worst.reason}" if worst.cause != "unchanged" else ""
        )
    return Report(worst.status, worst.cause, reason, secret, tuple(scenes))
