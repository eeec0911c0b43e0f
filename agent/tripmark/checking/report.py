"""The outcome of one check. It holds no pixels, places or expected answers, so it may travel."""

from datetime import datetime
from typing import Literal

import msgspec

from tripmark.terms import Level, Precision, Scope, Status


class Check(msgspec.Struct, frozen=True, omit_defaults=True):
    """One of a report's two checks. `cause` and `reason` say why not `pass`; a pass may have a remark."""

    status: Literal["pass", "fail", "error", "skipped"]
    cause: str | None = None
    reason: str | None = None

    def adding(self, hint: str | None) -> "Check":
        """The same verdict, with `hint`, if there is one, at the end of its reason."""
        return Check(self.status, self.cause, f"{self.reason}; {hint}") if hint else self


PASSED = Check("pass")
SKIPPED = Check("skipped")


class Checks(msgspec.Struct, frozen=True):
    """`behavior` is the watermark; `file` is the SHA-256 of the model file."""

    behavior: Check
    file: Check


class Enrolled(msgspec.Struct, frozen=True):
    """The enrollment that a detector was held to.

    Attributes:
        id: Random, and new with each enrolling.
        exact: Whole answers are held to the last bit, since they never varied.
        trusted_file: The file was not exported from the signed model here; someone vouched for it.
    """

    id: str
    created: datetime
    exact: bool
    trusted_file: bool


class Report(msgspec.Struct, frozen=True, omit_defaults=True):
    """Whether a detector is still the signed one. A report is true only if its status is `pass`."""

    status: Status
    cause: str
    reason: str
    scope: Scope
    queries: int
    checks: Checks
    bundle: str | None = None
    precision: Precision | None = None
    observed: Level | None = None
    enrollment: Enrolled | None = None
    acc_fragile: float | None = None

    def __bool__(self) -> bool:
        return self.status == "pass"

    def to_json(self) -> str:
        """The report as one line of JSON."""
        return msgspec.json.encode(self).decode()


def unchecked(cause: str, reason: str, scope: Scope) -> Report:
    """The report of a check that could not be made."""
    return conclude(Checks(Check("error", cause, reason), SKIPPED), scope)


def conclude(
    checks: Checks,
    scope: Scope,
    *,
    queries: int = 0,
    bundle: str | None = None,
    precision: Precision | None = None,
    observed: Level | None = None,
    enrolled: Enrolled | None = None,
    acc_fragile: float | None = None,
) -> Report:
    """Derive the verdict. Any failure fails the whole, and only a behavior check that passed can pass it."""
    both = (checks.behavior, checks.file)
    troubles = [check for status in ("fail", "error") for check in both if check.status == status]
    status: Status
    if checks.behavior.status == "pass" and not troubles:
        status, cause = "pass", "unchanged"
        reason = "behavior and file match" if checks.file.status == "pass" else "behavior matches"
        reason += f"; {checks.behavior.reason}" if checks.behavior.reason else ""
    else:
        first = troubles[0] if troubles else checks.behavior
        status, cause = "fail" if first.status == "fail" else "error", first.cause or "not-checked"
        reason = (
            "; ".join(dict.fromkeys(check.reason for check in troubles if check.reason)) or "no check ran"
        )
    return Report(
        status, cause, reason, scope, queries, checks, bundle, precision, observed, enrolled, acc_fragile
    )
