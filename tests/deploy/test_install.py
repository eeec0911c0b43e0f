"""The installer and the uninstaller, under a folder that stands for `/`."""

import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

import pytest

import tripmark

DEPLOY = Path(__file__).parents[2] / "deploy"


def script(name, root, *words):
    arguments = ["sh", DEPLOY / name, "--root", root, *words]
    return subprocess.run(arguments, capture_output=True, text=True, timeout=300, umask=0o077)


def wheel(folder, name, package, needs="", scripts=""):
    """A wheel of one package's real source, made without a network."""
    info = f"{name}-1.0.dist-info"
    with zipfile.ZipFile(folder / f"{name}-1.0-py3-none-any.whl", "w") as archive:
        for file in package.rglob("*.py"):
            archive.write(file, file.relative_to(package.parent))
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n{needs}")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/entry_points.txt", f"[console_scripts]\n{scripts}")
        archive.writestr(f"{info}/RECORD", "")


def test_it_installs_offline_and_goes_again_without_the_device_s_data(tmp_path):
    root, wheels = tmp_path / "root", tmp_path / "my wheels"
    wheels.mkdir()
    entry = "tripmark = tripmark.commands:main"
    wheel(wheels, "tripmark", Path(tripmark.__file__).parent, "Requires-Dist: click==1.0\n", entry)
    wheel(wheels, "click", Path(metadata.distribution("click").locate_file("click")))
    done = script("install.sh", root, "--wheels", wheels, "--extra", "none", "--python", sys.executable)
    assert done.returncode == 0, done.stderr
    program = root / "usr/local/bin/tripmark"
    assert subprocess.check_output([program, "--version"], env={}) == b"tripmark, version 1.0\n"
    assert all(path.stat().st_mode & 0o005 == 0o005 for path in (program, root / "opt/tripmark"))

    units = "etc/systemd/system"
    program_files = [f"{units}/tripmark.service", f"{units}/multi-user.target.wants/tripmark.service"]
    data = {"etc/tripmark/agent.toml", "var/lib/tripmark/device.key", "var/lib/tripmark-releases/ships/1/m"}
    others = {f"{units}/ships.service"}
    for name in (*program_files, *data, *others):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    for words, left in (((), data | others), (("--purge",), others)):
        assert script("uninstall.sh", root, *words).returncode == 0
        assert {str(path.relative_to(root)) for path in root.rglob("*") if not path.is_dir()} == left


@pytest.mark.parametrize(
    ("name", "words", "message"),
    [
        ("install.sh", ["--wheels", "no-such-folder"], "holds no wheel of Tripmark"),
        ("install.sh", ["--python", "no-such-python"], "not Python 3.10 or later"),
        ("install.sh", ["--extra", "torch"], "--extra must be"),
        ("install.sh", ["--wheels"], "needs a value"),
        ("uninstall.sh", ["--purg"], "unknown option"),
    ],
)
def test_a_wrong_option_gets_one_line_and_changes_nothing(tmp_path, name, words, message):
    done = script(name, tmp_path, *(["--python", sys.executable] if name == "install.sh" else []), *words)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert message in done.stderr
    assert not any(tmp_path.iterdir())
