import shutil
import subprocess
import sys

import onnx
import pytest

import tripmark
from tests.support import models, run
from tripmark.errors import InputError
from tripmark.releases.shipment import make_release, read_release


@pytest.fixture
def copy(releases, tmp_path):
    return shutil.copytree(releases[2], tmp_path / "stick")


def test_a_release_holds_what_was_signed_and_is_never_overwritten(marked, keys, tmp_path):
    out = tmp_path / "new folder" / "ships-7"
    words = ("release", marked.path, "--model", marked.model, "--key", keys.private, "--out", out)
    done = run(*words, "--detector", "ships", "--version", 7)
    assert done.returncode == 0, done.stderr
    shipment = read_release(out, keys.public)
    assert (shipment.release.version, shipment.bundle.id) == (7, marked.bundle.id)
    assert shipment.model.content == marked.model.read_bytes()
    assert not out.stat().st_mode & 0o077
    with pytest.raises(InputError, match="never overwritten"):
        make_release(marked.path, marked.model, key=keys.private, detector="ships", version=8, out=out)


def test_only_a_matching_pair_is_released(marked, successor, keys, tmp_path):
    good = {"model": marked.model, "key": keys.private, "detector": "ships", "version": 1}
    for wrong, words in [
        ({"model": successor.model}, "not the ONNX file that the bundle was made from"),
        ({"key": tripmark.keygen(tmp_path / "other").private}, "signed with another key"),
        ({"detector": "a/b"}, "name must be"),
        ({"version": 0}, "version must be"),
    ]:
        with pytest.raises(InputError, match=words):
            make_release(marked.path, **good | wrong, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("release.json", lambda data, _: data.replace(b'"version":2', b'"version":9'), "was altered"),
        ("model.onnx", lambda data, _: data[:-1], "is incomplete"),
        ("model.onnx", lambda _, older: older, "not the ONNX file"),
        ("bundle.tripmark", lambda data, _: data[:-1], "is truncated"),
    ],
)
def test_a_changed_file_is_noticed(copy, releases, keys, name, change, words):
    (copy / name).write_bytes(change((copy / name).read_bytes(), (releases[1] / name).read_bytes()))
    with pytest.raises(InputError, match=words):
        read_release(copy, keys.public)


def test_an_old_pair_cannot_pose_as_a_newer_release(copy, releases, keys):
    for name in ("model.onnx", "bundle.tripmark"):
        shutil.copy(releases[1] / name, copy)
    with pytest.raises(InputError, match="holds the bundle"):
        read_release(copy, keys.public)


def test_a_description_survives_an_editor_and_is_read_without_numpy(copy, keys):
    description = copy / "release.json"
    description.write_bytes(b"\xef\xbb\xbf" + description.read_bytes() + b"\r\n")
    program = (
        "import sys, tripmark.releases.installed, tripmark.releases.description as d;"
        "print(d.open_release(*sys.argv[1:]).version, 'numpy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program, copy, keys.public]) == b"2 False\n"


def test_data_files_travel_and_are_installed(mark, keys, bare, tmp_path):
    file = tmp_path / "big.onnx"
    onnx.save(models.detector(), file, save_as_external_data=True, location="weights.bin")
    made = mark(file)
    make_release(made.path, file, key=keys.private, detector="ships", version=1, out=tmp_path / "out")
    bare.provision(tmp_path / "out")
    assert bare.verdict() == ("pass", "unchanged", 1)
    assert (bare.shelf / "current/weights.bin").read_bytes() == (tmp_path / "weights.bin").read_bytes()
