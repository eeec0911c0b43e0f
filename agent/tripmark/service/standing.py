"""How a device stands: the answer of `tripmark status`, and the gate before a flight."""

import msgspec

from tripmark.messaging.documents import Failure
from tripmark.terms import Status


class DetectorStanding(msgspec.Struct, frozen=True):
    """`pass` only if its last check passed, lately, and no file has changed since. `age` is in seconds."""

    name: str
    status: Status
    reason: str
    age: float | None = None


class Standing(msgspec.Struct, frozen=True):
    """True only if the device is fit to fly.

    Attributes:
        detectors: Empty if no agent is running.
        blocking: What else keeps the status from `pass`.
        trouble: As in reports.
        broker: How the connection stands, if the config has a broker.
        waiting: Reports and summaries that the broker has yet to accept.
    """

    detectors: tuple[DetectorStanding, ...] = ()
    unacknowledged: tuple[Failure, ...] = ()
    blocking: str | None = None
    trouble: tuple[str, ...] = ()
    broker: str | None = None
    waiting: int = 0

    @property
    def status(self) -> Status:
        statuses = {detector.status for detector in self.detectors}
        if "fail" in statuses or any(failure.detector for failure in self.unacknowledged):
            return "fail"
        return "pass" if statuses == {"pass"} and not (self.unacknowledged or self.blocking) else "error"

    def __bool__(self) -> bool:
        return self.status == "pass"

    def to_json(self) -> str:
        return msgspec.json.encode({"status": self.status, **msgspec.structs.asdict(self)}).decode()
