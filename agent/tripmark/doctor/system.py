"""The service under systemd, its commands, and the clock."""

import shutil
import subprocess
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from pathlib import Path

from tripmark import host, limits
from tripmark.doctor.finding import Finding
from tripmark.service.actions import missing_programs
from tripmark.service.config import Config
from tripmark.terms import AGENT_UNIT

# A file may come from a machine whose clock is somewhat ahead.
_SLACK = timedelta(days=1)
_EARLIEST = datetime.fromtimestamp(host.EARLIEST_TIME, timezone.utc)


def commands(config: Config) -> Iterator[Finding]:
    for trouble in missing_programs(config).values():
        yield Finding("problem", "commands", trouble, "correct its path, or make it executable")


def service() -> Iterator[Finding]:
    """Whether systemd runs the agent, now and at the next boot."""
    unit = _unit()
    if not unit:
        yield Finding("warning", "service", "systemd does not run here", "have `tripmark agent` run at boot")
    elif unit.get("LoadState") == "not-found":
        yield Finding("problem", "service", f"there is no {AGENT_UNIT}", "run `sudo tripmark provision`")
    elif unit.get("ActiveState") != "active":
        fix = f"sudo systemctl restart {AGENT_UNIT}; journalctl -u {AGENT_UNIT} says why it stopped"
        yield Finding("problem", "service", f"{AGENT_UNIT} is {unit.get('ActiveState')}", fix)
    elif unit.get("UnitFileState") != "enabled":
        text = f"{AGENT_UNIT} will not start at the next boot"
        yield Finding("problem", "service", text, f"sudo systemctl enable {AGENT_UNIT}")
    else:
        yield Finding("ok", "service", f"{AGENT_UNIT} is running, and starts at boot")


def _unit() -> dict[str, str]:
    if not shutil.which("systemctl"):
        return {}
    words = ["systemctl", "show", "--property=LoadState,ActiveState,UnitFileState", AGENT_UNIT]
    try:
        done = subprocess.run(words, capture_output=True, errors="replace", timeout=limits.PROBE_SECONDS)
    except subprocess.TimeoutExpired:
        return {}
    return dict(line.split("=", 1) for line in done.stdout.splitlines() if "=" in line)


def clock(config: Config, path: Path) -> Iterator[Finding]:
    """A clock that is behind the files on this device cannot be right."""
    now = datetime.now(timezone.utc)
    written = datetime.fromtimestamp(path.stat().st_mtime, timezone.utc)
    if now + _SLACK >= max(_EARLIEST, written):
        yield Finding("ok", "clock", f"it is {now:%Y-%m-%d %H:%M} UTC")
        return
    tls = config.mqtt is not None and config.mqtt.tls
    effect = "certificates will not be valid yet" if tls else "reports will bear the wrong time"
    text = f"the clock says {now:%Y-%m-%d}, which is in the past; checks go on, but {effect}"
    fix = "sudo timedatectl set-ntp true, or set the clock from GPS at each boot"
    yield Finding("problem" if tls else "warning", "clock", text, fix)
