"""The time between an update and the restart of a server or application, which still holds the old model."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from tripmark import host, limits
from tripmark.checking.report import Check, Checks, Report
from tripmark.errors import InputError
from tripmark.files import read_file, write_secret
from tripmark.releases.installed import Install


@dataclass(frozen=True)
class Predecessor:
    """An install that may still be running. With `in_time`, that is no fault yet."""

    install: Install
    in_time: bool


class Sightings:
    """Remembers the last install that one detector was seen to run. Going back from it is never pending."""

    def __init__(self, state_dir: Path, detector: str) -> None:
        self._detector = detector
        self._path = state_dir / "running" / detector
        self._last = self._stored()

    def note(self, install: Install) -> None:
        self._last = install.record.id
        with suppress(InputError):  # The agent reports a state folder that cannot be written.
            if self._stored() != self._last:
                write_secret(self._path, self._last.encode())

    def predecessors(self, install: Install, limit: float) -> list[Predecessor]:
        """Those that `install` replaced, newest first, back to the last one that was seen running."""
        found: list[Predecessor] = []
        newer = install
        for replaced in reversed(install.record.replaced):
            if newer.record.id == self._last or newer.running_enrollment(self._detector).exists():
                break
            with suppress(InputError):  # One that is gone excuses nothing.
                newer = install.earlier(replaced)
                in_time = replaced.boot == host.boot_id() and 0 <= host.uptime() - replaced.uptime < limit
                found.append(Predecessor(newer, in_time))
        return found

    def _stored(self) -> str:
        try:
            return read_file(self._path, "state", limits.KIB).decode(errors="replace")
        except InputError:
            return ""


def behind(passed: Report, old: Predecessor, new: Install, file: Check) -> Report:
    """The verdict on a running copy that `passed` as `old`. `file` is the check of the new one's file."""
    reason = f"the {passed.scope} still runs {old.install.name}, and {new.name} is installed"
    if old.in_time:
        reason += "; it has yet to restart"
        checks = Checks(passed.checks.behavior, file)
        return replace(passed, cause="update-pending", reason=reason, checks=checks)
    reason += f"; it should have loaded {new.current_model} by now"
    checks = Checks(Check("fail", "update-overdue", reason), file)
    return replace(passed, status="fail", cause="update-overdue", reason=reason, checks=checks)
