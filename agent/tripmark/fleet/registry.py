"""What an operator does to the fleet. It takes effect whether or not the monitor is running."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from tripmark import limits
from tripmark.configs import NAME, NAME_RULE
from tripmark.errors import InputError
from tripmark.files import PathLike, read_file
from tripmark.fleet.database import DEFAULT_GROUP, Database
from tripmark.fleet.device import Device
from tripmark.fleet.facts import LATCHED, Expectation, Facts, Group
from tripmark.keys import load_public_key, parse_public_key
from tripmark.messaging.documents import DeviceRecord


@dataclass(frozen=True)
class Identity:
    """A device's name, and the 32 bytes of its public key."""

    name: str
    key: bytes


def read_identities(paths: Iterable[PathLike], name: str | None = None) -> list[Identity]:
    """From the records that `provision` writes, from `NAME.pub` files, or from folders of either."""
    files = [file for path in map(Path, paths) for file in (_in_folder(path) if path.is_dir() else [path])]
    if name is not None and len(files) != 1:
        raise InputError(f"--name goes with one file, not {len(files)}")
    return [_identity(file, name) for file in files]


def add(
    db: Database, identities: Sequence[Identity], group: str | None = None, *, replace: bool = False
) -> int:
    """Add all or none, and count the new ones. One that is there already moves to `group`, if given."""
    require_name("group", group or DEFAULT_GROUP)
    with db.transaction():
        return sum(_add(db, identity, group, replace) for identity in identities)


def revoke(db: Database, name: str) -> None:
    """Nothing that its key signs is accepted again, under any name. Its history stays."""
    with _changing(db, name) as device:
        _revoke(device)


def acknowledge(db: Database, name: str) -> list[str]:
    """End the incidents that only an operator can end, and name them. The monitor tells the device."""
    with _changing(db, name) as device:
        facts = device.facts
        for key, sequence in facts.failed.items():
            owner, series = key.split(" ")
            if not any(listed[:2] == (owner or None, series) for listed in facts.unacknowledged):
                facts.unacknowledged.append((owner or None, series, sequence))
            facts.acknowledged[key] = sequence
        facts.failed, facts.relayed = {}, 0
        facts.acknowledged = dict(list(facts.acknowledged.items())[-limits.REMEMBERED :])
        ended = [
            (kind, detector) for kind, detector in device.incidents() if kind in LATCHED or kind == "gap"
        ]
        for kind, detector in ended:
            device.recover(kind, detector, "acknowledged by an operator")
        if ("gap", None) in ended:
            for track in facts.tracks.values():
                track.gaps = []
    return [f"{kind} {detector or ''}".strip() for kind, detector in ended]


def approve(db: Database, name: str, enrollment: str | None = None) -> list[str]:
    """Accept one enrollment that is not a release's first, or all that have been seen, and name them."""
    with _changing(db, name) as device:
        approved, suspect = [], set()
        for key, enrollments in device.facts.enrollments.items():
            chosen = [each for each in enrollments.suspect if enrollment in (None, each)]
            enrollments.approved += chosen
            approved += chosen
            suspect |= {key.split(" ")[0]} if enrollments.suspect else set()
        if not approved:
            raise InputError(f"{name} has shown no enrollment {enrollment or ''} that needs approval")
        for kind, detector in device.incidents():
            if kind == "enrollment" and detector not in suspect:
                device.recover(kind, detector, f"{', '.join(approved)} approved by an operator")
    return approved


def dismiss(db: Database, name: str) -> None:
    """Take an unknown device off the list, until it is heard again."""
    with db.transaction():
        if not db.run("DELETE FROM strangers WHERE name = ?", name).rowcount:
            raise InputError(f"{name} is not an unknown device; name a detector, or revoke it")


def forget(db: Database, name: str, detector: str) -> None:
    """Drop a detector that the device no longer has. Its failures must still be acknowledged."""
    with _changing(db, name) as device:
        if device.facts.detectors.pop(detector, None) is None:
            raise InputError(f"{name} has reported no detector {detector}")
        for kind, owner in device.incidents():
            if owner == detector and kind not in LATCHED:
                device.recover(kind, detector, "the detector was removed by an operator")


def configure(db: Database, group: str, **settings: Any) -> Group:
    """Change fields of a `Group`, and return the whole."""
    require_name("group", group)
    with db.transaction():
        db.set_group(group, replace(db.group(group), **settings))
        return db.group(group)


def expect(db: Database, group: str, detector: str, expectation: Expectation, within: float = 0) -> None:
    """Set a detector's release. What was accepted until now is accepted for `within` seconds more."""
    require_name("group", group)
    require_name("detector", detector)
    with db.transaction():
        settings, now = db.group(group), time.time()
        expectation = replace(expectation, since=now)
        if (before := settings.expected.get(detector)) and within:
            former = {before.bundle, *(before.former if now < before.until else ())} - {expectation.bundle}
            expectation = replace(expectation, former=tuple(sorted(former)), until=now + within)
        db.set_group(group, replace(settings, expected={**settings.expected, detector: expectation}))


def stop_expecting(db: Database, group: str, detector: str) -> None:
    with db.transaction():
        expected = dict(db.group(group).expected)
        if expected.pop(detector, None) is None:
            raise InputError(f"no release of {detector} is expected in {group}")
        db.set_group(group, replace(db.group(group), expected=expected))


def require_name(what: str, name: str) -> None:
    if not NAME.fullmatch(name):
        raise InputError(f'the name of a {what} must be {NAME_RULE}, not "{name}"')


@contextmanager
def _changing(db: Database, name: str) -> Iterator[Device]:
    with db.transaction():
        device = Device.require(db, time.time(), name)
        yield device
        device.save()


def _add(db: Database, identity: Identity, group: str | None, replacing: bool) -> bool:
    name, key, now = identity.name, identity.key, time.time()
    if db.value("SELECT 1 FROM revoked_keys WHERE key = ?", key):
        raise InputError(f"the key of {name} was revoked; provision the device with a new one")
    owner = db.value("SELECT name FROM devices WHERE key = ?", key)
    if owner not in (None, name):
        raise InputError(f"{name} has the key of {owner}; a cloned device must get its own at first boot")
    known = Device.find(db, now, name)
    if known and owner:
        known.group_name = group or known.group_name
        known.save()
        return False
    if known:
        if not (replacing or known.revoked):
            raise InputError(f"{name} is in the fleet with another key; if that one is gone, use --replace")
        _revoke(known)
        db.run("UPDATE devices SET key = ?, added = ? WHERE id = ?", key, now, known.id)
        known.facts, known.revoked, known.group_name = Facts(), False, group or known.group_name
        known.save()
    else:
        values = name, key, group or DEFAULT_GROUP, now, msgspec.json.encode(Facts())
        db.run("INSERT INTO devices VALUES (NULL, ?, ?, ?, ?, 'waiting', 0, ?)", *values)
    db.run("DELETE FROM strangers WHERE name = ?", name)
    return True


def _revoke(device: Device) -> None:
    device.db.run("INSERT OR IGNORE INTO revoked_keys VALUES (?)", device.raw_key)
    for kind, detector in device.incidents():
        device.recover(kind, detector, "the device's key was revoked")
    device.revoked = True


def _in_folder(folder: Path) -> list[Path]:
    found = (path for path in folder.rglob("*") if path.suffix.lower() in (".json", ".pub"))
    files = sorted(
        path for path in found if not any(p.startswith(".") for p in path.relative_to(folder).parts)
    )
    files = [path for path in files if path.stem.lower() not in ("publisher", "operator")]
    if not files:
        raise InputError(f"{folder} holds no device's .json record or .pub file")
    return files


def _identity(file: Path, name: str | None) -> Identity:
    if file.suffix.lower() != ".json":
        if name is None and file.stem == "device":
            raise InputError(f"{file} does not say whose key it is; give --name, or call it NAME.pub")
        require_name("device", name or file.stem)
        return Identity(name or file.stem, load_public_key(file).public_bytes_raw())
    try:
        text = read_file(file, "record", limits.KEY_BYTES).decode("utf-8-sig")
        record = msgspec.json.decode(text, type=DeviceRecord)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f"{file} is not a device's record in UTF-8: {error}") from error
    if name not in (None, record.device):
        raise InputError(f"{file} is the record of {record.device}, which reports under that name")
    return Identity(record.device, parse_public_key(record.key.encode(), file).public_bytes_raw())
