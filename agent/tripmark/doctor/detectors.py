"""One real check of a detector, whose report stays here, and what its application needs."""

import os
import stat
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from tripmark.checking.report import Report
from tripmark.doctor.finding import Finding, shell
from tripmark.doctor.permissions import readable_by
from tripmark.errors import InputError
from tripmark.locations import SOCKET_PREFIX
from tripmark.peers import user_id, user_name
from tripmark.releases import installed
from tripmark.service.config import DetectorConfig
from tripmark.service.watch import Watch

_PRIVATE = (Path("/tmp"), Path("/var/tmp"))  # The unit gives the agent its own.
_REBUILD = "build and enroll it again, as with `sudo tripmark update RELEASE --again`"
_RESTART = "restart it on the current model, then run `sudo tripmark update --enroll --detector {name}`"
# By a report's cause, without its `server-` or `application-`.
_FIXES = {
    "release-unusable": "install a release: sudo tripmark update RELEASE --allow-older",
    "bundle-unusable": "copy the bundle and the publisher's key again, and let {user} read them",
    "setup-unusable": "enroll it as {user}, with this state folder and the config's settings",
    "model-unreadable": "put the model file back, and let {user} read it",
    "model-unloadable": _REBUILD,
    "not-enrolled": _REBUILD,
    "runtime-changed": f"if you upgraded the runtime, {_REBUILD}",
    "runtime-missing": "install the runtime, as above",
    "gpu-missing": "make the GPU work, as above",
    "update-pending": _RESTART,
    "update-overdue": _RESTART,
    "unreachable": "start it, and see that it listens at {model}",
    "timeout": "see that it is not stuck; an application must call `poll` even while its camera is idle",
    "busy": "try again when it takes checks",
    "refused": 'let the agent in: a hook needs user="{user}" and a folder that {user} can enter; '
    "a server needs the right URL and `token_file`",
    "untrusted": "if it is the right one, name its `user`, or its certificate's `ca`, in the config",
}
_TAMPERED = "treat it as tampering: find out what changed before you install the release again"


def examine(detector: DetectorConfig, state_dir: Path) -> Iterator[Finding]:
    if detector.scope == "application":
        yield from _application(detector)
    with closing(Watch(detector, state_dir)) as watch:
        report = watch.check().report
    name = detector.name
    if report.cause != "unchanged":
        text = f"{report.status} ({report.cause}): {report.reason}"
        yield Finding("warning" if report else "problem", name, text, _fix(report, detector))
    elif detector.scope != "file" and report.enrollment is None:
        fix = _RESTART.format(name=name) if detector.releases else "see `tripmark enroll`"
        yield Finding("warning", name, f"passes, but the {report.scope} is held to the bundle only", fix)
    else:
        yield Finding("ok", name, f"passes: {report.reason}")


def _fix(report: Report, detector: DetectorConfig) -> str:
    cause = report.cause.removeprefix(f"{report.scope}-")
    fix = _FIXES.get(cause, _TAMPERED if report.status == "fail" else "remove that cause, and try again")
    return fix.format(name=detector.name, user=user_name(os.geteuid()), model=detector.model)


def _application(detector: DetectorConfig) -> Iterator[Finding]:
    name, folder = detector.name, Path(str(detector.model).removeprefix(SOCKET_PREFIX)).parent
    if any(folder.is_relative_to(private) for private in _PRIVATE):
        text = f"under systemd the agent has a /tmp of its own, and cannot see {folder}"
        yield Finding("warning", name, text, "put the socket in a folder under /run")
    with suppress(OSError):  # The check says so.
        if folder.stat().st_mode & stat.S_IWOTH:
            text = f"any user can take the socket's place in {folder}"
            yield Finding(
                "warning", name, text, "give the socket a folder that only the application can write"
            )
    if detector.releases and detector.user:
        with suppress(InputError, OSError):
            model = installed.current(detector.releases).model
            if not readable_by(model, user_id(detector.user)):
                fix = f"{shell('chmod', 'a+r', model)}, and let that user enter its folders"
                yield Finding("problem", name, f"the user {detector.user} cannot read {model}", fix)
