import getpass
import os
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest

import tripmark
from tests.support import models
from tripmark.releases import installed
from tripmark.releases.shipment import make_release
from tripmark.service.config import load_config
from tripmark.service.watch import Watch
from tripmark_export.provisioning import installing
from tripmark_export.provisioning.configuring import Settings
from tripmark_export.provisioning.provisioning import provision
from tripmark_export.provisioning.updating import update


@pytest.fixture(scope="session")
def successor(mark):
    return mark(models.detector("yolov8", seed=1))


@pytest.fixture(scope="session")
def releases(tmp_path_factory, marked, successor, keys):
    """By version. The first holds one model, and all later ones another."""
    folder = tmp_path_factory.mktemp("releases")
    for version in range(1, 7):
        pair = marked if version == 1 else successor
        out = folder / str(version)
        make_release(pair.path, pair.model, key=keys.private, detector="ships", version=version, out=out)
    return {int(path.name): path for path in folder.iterdir()}


@pytest.fixture(autouse=True)
def _one_round(monkeypatch):
    """Each round of enrolling starts a process."""
    monkeypatch.setattr(installing, "enroll", partial(tripmark.enroll, rounds=1))


@pytest.fixture(autouse=True)
def programs(monkeypatch, tmp_path):
    """Stand-ins for the programs that would change this machine. Returns a reader of their calls."""
    folder = tmp_path / "programs"
    folder.mkdir()
    for name in ("systemctl", "useradd", "usermod"):
        (folder / name).write_text(
            f'#!/bin/sh\necho "{name} $*" >> "{folder}/calls"\n'
            'printf "$STAND_IN_SAYS"; printf "$STAND_IN_SAYS" >&2; exit ${STAND_IN_EXIT:-0}\n'
        )
        (folder / name).chmod(0o755)
    (folder / "calls").touch()
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    return lambda: (folder / "calls").read_text().splitlines()


@dataclass(frozen=True)
class Board:
    """A device whose `/` is a folder."""

    root: Path
    pub: Path

    @property
    def config(self):
        return self.root / "etc/tripmark/agent.toml"

    @property
    def state(self):
        return self.root / "var/lib/tripmark"

    @property
    def shelf(self):
        return self.root / "var/lib/tripmark-releases/ships"

    @property
    def current(self):
        return installed.current(self.shelf)

    def provision(self, source, settings=None, **options):
        settings = Settings(**{"pub": self.pub, "device": "uav-07", **(settings or {})})
        options = {"service_user": getpass.getuser(), "manage": False, **options}
        return provision(source, settings, root=self.root, **options)

    def update(self, release, **options):
        return update(release, config=self.config, **options)

    def add(self, line):
        """To the last table of the config."""
        self.config.write_text(f"{self.config.read_text()}{line}\n")

    def watch(self, number=0):
        config = load_config(self.config)
        return Watch(config.detectors[number], config.state_dir)

    def verdict(self):
        outcome = self.watch().check()
        return outcome.report.status, outcome.report.cause, outcome.release


@pytest.fixture
def bare(tmp_path, keys):
    return Board(tmp_path / "root", keys.public)


@pytest.fixture(scope="session")
def image(tmp_path_factory, keys, releases):
    board = Board(tmp_path_factory.mktemp("image"), keys.public)
    board.provision(releases[1])
    return board


@pytest.fixture
def board(bare, image):
    """With release 1 installed."""
    shutil.copytree(image.root, bare.root, symlinks=True)
    bare.config.write_text(bare.config.read_text().replace(str(image.root), str(bare.root)))
    return bare
