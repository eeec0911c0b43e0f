"""Which machine a state folder belongs to. A clone of its disk finds another one named there."""

from pathlib import Path

from tripmark import host, limits
from tripmark.files import read_file, write_secret

_FILE = "machine"


def moved_from(state_dir: Path) -> str | None:
    """The machine on which the folder was made, if that is known to be another."""
    noted = _noted(state_dir)
    return noted if noted and host.machine_id() not in (None, noted) else None


def note(state_dir: Path) -> None:
    """Record that the folder belongs to this machine."""
    if (machine := host.machine_id()) and machine != _noted(state_dir):
        write_secret(state_dir / _FILE, f"{machine}\n".encode())


def _noted(state_dir: Path) -> str | None:
    if not (state_dir / _FILE).exists():
        return None
    return read_file(state_dir / _FILE, "state", limits.KIB).decode(errors="replace").strip()
