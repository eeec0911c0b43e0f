"""The signed documents that a device sends. `docs/formats.md` has each field."""

from typing import Annotated

import msgspec

from tripmark.checking.report import Report
from tripmark.configs import NAME
from tripmark.terms import Status

Number = Annotated[int, msgspec.Meta(ge=1, lt=2**53)]
Id = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{1,32}\Z")]
Name = Annotated[str, msgspec.Meta(pattern=rf"^{NAME.pattern}\Z")]


class Failure(msgspec.Struct, frozen=True):
    """One detector's failures since the last acknowledgement. With no detector, a record that was lost.

    Attributes:
        cause: Of the first.
        series, sequence: Name the report of the last.
    """

    detector: Name | None
    cause: str
    series: Id
    sequence: Number


class DeviceReport(Report, frozen=True, kw_only=True):
    """A report as the agent sends it.

    Attributes:
        series: Random. It is new whenever the device cannot be sure of the last `sequence` that it used.
        trouble: What is wrong with the agent itself, such as a full disk.
    """

    device: Name
    detector: Name
    series: Id
    sequence: Number
    boot: Id
    started: str
    finished: str
    release: Number | None = None
    unacknowledged: tuple[Failure, ...] = ()
    trouble: tuple[str, ...] = ()


class Run(msgspec.Struct, frozen=True, omit_defaults=True):
    """Reports in a summary that agree in all of these fields. `last` is the highest of their numbers."""

    detector: Name
    status: Status
    cause: str
    count: Number
    last: Number
    bundle: str | None = None
    enrollment: str | None = None


class Summary(msgspec.Struct, frozen=True):
    """Stands for reports that a full outbox could not keep. Each range holds both of its ends."""

    device: Name
    series: Id
    ranges: tuple[tuple[Number, Number], ...]
    runs: tuple[Run, ...]
    started: str
    finished: str


class Farewell(msgspec.Struct, frozen=True):
    """The agent was stopped on purpose, after the report with this number."""

    device: Name
    series: Id
    sequence: int


class DeviceRecord(msgspec.Struct, frozen=True):
    """What operations needs to know of a device. It holds no secret. `key` is the text of `device.pub`."""

    device: Name
    key: str
