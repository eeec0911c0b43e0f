"""The units, as systemd's own tools read them. systemd itself is not run."""

import configparser
import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.conftest import _require
from tripmark.service.config import load_config
from tripmark_export.provisioning import system

DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.fixture
def units(tmp_path):
    _require(shutil.which("systemd-analyze"), "systemd-analyze is not installed")
    places = system.Places(tmp_path / "100% of a root")
    system.write_units(places, "tripmark")
    return [places.units / name for name in system.UNITS]


def analyze(*words):
    return subprocess.run(["systemd-analyze", *words], capture_output=True, text=True, timeout=60)


def test_systemd_accepts_the_units_and_would_notice_a_wrong_key(units):
    done = analyze("verify", "--recursive-errors=no", *units)
    assert (done.returncode, done.stderr) == (0, "")
    units[0].write_text(units[0].read_text().replace("OOMPolicy", "OomPolicy"))
    assert analyze("verify", "--recursive-errors=no", *units).returncode


def test_the_agent_is_confined_but_keeps_its_devices(units):
    done = analyze("security", "--offline=true", "--threshold=30", "--json=short", units[0])
    assert done.returncode == 0, done.stdout
    settings = {row["name"]: row["set"] for row in json.loads(done.stdout)}
    assert all(settings[name] for name in ("User=/DynamicUser=", "NoNewPrivileges=", "ProtectSystem="))
    hiding = ("PrivateDevices=", "ProtectClock=", "DeviceAllow=", "ProcSubset=", "MemoryDenyWriteExecute=")
    assert not any(settings[name] for name in hiding)


def test_the_agent_starts_at_every_boot_after_the_identity_and_without_a_network(units):
    root = units[0].parents[3]
    subprocess.run(["systemctl", f"--root={root}", "enable", units[0].name], check=True, capture_output=True)
    assert (units[0].parent / "multi-user.target.wants" / units[0].name).is_symlink()
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(DEPLOY / "systemd" / units[0].name)
    assert unit["Unit"]["Wants"] == unit["Unit"]["After"] == units[1].name


def test_the_example_with_releases_loads():
    detectors = load_config(DEPLOY / "jetson.toml").detectors
    assert [(each.scope, each.releases.name) for each in detectors] == [
        ("application", "ships"),
        ("file", "vehicles"),
    ]
