import os
import shutil
import sys

import pytest

import tripmark
from tests.support import run
from tests.support.fake_tensorrt_setup import header, install
from tripmark.checking.checker import Checker
from tripmark.errors import CannotCheckError, InputError
from tripmark.files import locked
from tripmark.releases.shipment import make_release
from tripmark.service.outcome import stamp


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_watch_follows_an_update_even_in_the_middle_of_a_check(board, releases, successor, monkeypatch):
    watch, check = board.watch(), Checker.check
    with monkeypatch.context() as patch:
        patch.setattr(Checker, "check", lambda self, **_: board.update(releases[2]) and check(self))
        before = watch.check()
    assert (before.report.cause, before.release) == ("unchanged", 1)
    assert stamp(before.stamps) != before.stamps
    after = watch.check()
    assert (after.report.cause, after.release, after.report.bundle) == ("unchanged", 2, successor.bundle.id)
    assert after.report.enrollment.exact
    assert stamp(after.stamps) == after.stamps
    shutil.copy(releases[1] / "model.onnx", board.shelf / "current")
    assert stamp(after.stamps) != after.stamps
    assert watch.check().report.checks.file.cause == "file-changed"


def test_an_older_release_is_refused_unless_asked_for(board, releases, marked, keys, tmp_path):
    board.update(releases[2])
    done = run("update", releases[1], "--config", board.config)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "release 1 is not newer than the installed release 2" in done.stderr
    make_release(marked.path, marked.model, key=keys.private, detector="ships", version=2, out=tmp_path / "2")
    with pytest.raises(InputError, match="not newer"):
        board.update(tmp_path / "2")
    with pytest.raises(InputError, match="not newer"):
        board.provision(marked.path, model=marked.model, detector="ships")
    assert not board.update(releases[2]).changed
    board.update(releases[1], allow_older=True)
    assert board.verdict() == ("pass", "unchanged", 1)


def test_a_release_for_another_detector_or_from_another_publisher_is_refused(board, marked, keys, tmp_path):
    out = tmp_path / "cars"
    make_release(marked.path, marked.model, key=keys.private, detector="cars", version=9, out=out)
    with pytest.raises(InputError, match="no detector cars, only ships"):
        board.update(out)
    shutil.copy(tripmark.keygen(tmp_path / "other").public, board.config.parent / "publisher-ships.pub")
    with pytest.raises(InputError, match="is not signed for"):
        board.update(out, detector="ships")


def test_a_failed_build_keeps_the_old_pair(board, releases, monkeypatch, tmp_path):
    install(monkeypatch, tmp_path, fault="no-gpu")
    with pytest.raises(CannotCheckError, match="no GPU"):
        board.update(releases[2], engine=True)
    assert names(board.shelf) == ["1", "current"]
    assert board.verdict() == ("pass", "unchanged", 1)


def test_a_build_that_fails_the_bundle_exits_with_one(board, releases, monkeypatch, tmp_path):
    install(monkeypatch, tmp_path, fault="idle-after-first-run")
    done = run("update", releases[2], "--config", board.config, "--engine")
    assert done.returncode == 1, done.stderr
    assert "nothing was installed" in done.stderr
    assert names(board.shelf) == ["1", "current"]


def test_an_engine_is_built_as_the_last_one_was(board, releases, monkeypatch, tmp_path):
    install(monkeypatch, tmp_path)
    assert board.update(releases[1], engine=True, precision="fp16").changed
    board.update(releases[2])
    assert "FP16" in header(board.shelf / "current/model.engine")["flags"]
    assert names(board.current.folder / "secret") == ["bundle.tripmark", "file.enrollment"]
    report = board.watch().check().report
    assert (report.cause, report.precision, report.enrollment.trusted_file) == ("unchanged", "fp16", False)


def test_one_whole_release_is_current_whenever_an_update_writes_to_disk(board, releases, monkeypatch):
    """What a power cut would leave is what is on disk at some `fsync`."""
    seen, sync, watch = [], os.fsync, board.watch()

    def look(handle):
        sync(handle)
        watch.close()
        outcome = watch.check()
        seen.append((outcome.report.cause, outcome.release))

    monkeypatch.setattr(os, "fsync", look)
    board.update(releases[2])
    assert set(seen[:-1]) == {("unchanged", 1)}
    assert seen[-1] == ("unchanged", 2)


def test_leftovers_and_old_releases_are_cleared_away(board, releases, monkeypatch):
    (board.shelf / "2/secret").mkdir(parents=True)
    (board.shelf / "2/model.engine").touch()
    (board.shelf / ".current").symlink_to("2")
    board.update(releases[2])
    assert names(board.current.folder) == ["install.json", "model.onnx", "secret"]
    monkeypatch.setattr("tripmark.host.boot_id", lambda: "next")
    board.update(releases[3])
    assert names(board.shelf) == ["2", "3", "current"]


def test_two_updates_at_once_are_refused(board, releases):
    with locked(board.shelf, ""), pytest.raises(InputError, match="another update is at work"):
        board.update(releases[2])


def test_a_damaged_install_is_an_error_that_an_update_mends(board, releases):
    (board.shelf / "1/install.json").write_text("{")
    assert board.verdict() == ("error", "release-unusable", None)
    with pytest.raises(InputError, match="--allow-older"):
        board.update(releases[2])
    board.update(releases[2], allow_older=True)
    assert board.verdict() == ("pass", "unchanged", 2)


def test_a_conversion_without_onnx_names_the_package(board, releases, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(InputError, match="pip install onnx"):
        board.update(releases[2], precision="fp16")
    assert names(board.shelf) == ["1", "current"]
