"""The state folder: its cap, and a disk that is full, read-only or damaged."""

import json
import os
import subprocess
from contextlib import closing, contextmanager, suppress

import pytest

from tests.conftest import _require
from tests.support.field import REPORTS, TIMES, collector, url
from tests.support.mosquitto import mosquitto, wait_until
from tripmark import limits
from tripmark.keys import device_key
from tripmark.service.outbox import Lane
from tripmark.service.records import Records
from tripmark.signing import open_signed

CAP = 200_000


@contextmanager
def opened(folder, cap=CAP):
    with closing(Records(folder, "uav-07", cap)) as records:
        if records.store.disk:
            records.store.disk._db.execute("PRAGMA synchronous = OFF")  # For the tests' speed.
        yield records


def add(records, *statuses):
    return [records.add(REPORTS[status], detector="ships", **TIMES)[0] for status in statuses][-1]


def covered(records):
    """Every number in the outbox, and the statuses that it tells of, checked against the signatures."""
    numbers, statuses = [], []
    for message in records.store.disk:
        kind = "summary" if message.kind == "summary" else "report"
        assert len(message.payload) < limits.MESSAGE_BYTES
        document = json.loads(open_signed(kind, message.payload, records.key.public_key()))
        for first, last in document.get("ranges") or [[document["sequence"]] * 2]:
            numbers += range(first, last + 1)
        for run in document.get("runs", [document]):
            statuses += [run["status"]] * run.get("count", 1)
    return sorted(numbers), statuses


def test_at_the_cap_passes_collapse_and_failures_stay_whole(tmp_path):
    with opened(tmp_path) as records:
        add(records, *(["pass"] * 149 + ["fail"]) * 10)
        numbers, statuses = covered(records)
        assert (numbers, statuses.count("pass")) == (list(range(1, 1501)), 1490)
        assert [m.last for m in records.store.disk.due(Lane.FAILURES, 0, 99)] == list(range(150, 1501, 150))
        assert records.store.disk.due(Lane.SUMMARIES, 0, 99)
    assert (tmp_path / "outbox.sqlite").stat().st_size <= CAP


def test_failures_that_alone_outgrow_the_cap_are_counted_and_the_first_stays_whole(tmp_path):
    with opened(tmp_path) as records:
        add(records, *["fail", "error"] * 600)
        numbers, statuses = covered(records)
        assert (numbers, statuses.count("fail")) == (list(range(1, 1201)), 600)
        assert records.store.disk.due(Lane.FAILURES, 0, 1)[0].last == 1
        assert records.store.disk.size <= CAP


@pytest.mark.parametrize("damage", ["junk", "cut", "pages", "deleted"])
def test_a_damaged_outbox_reuses_no_number_and_must_be_acknowledged(tmp_path, damage):
    with opened(tmp_path) as records:
        last = add(records, "fail", *["pass"] * 99)
    path = tmp_path / "outbox.sqlite"
    whole = path.read_bytes()
    damaged = {"junk": b"junk" * 999, "cut": whole[:5000], "pages": whole[:40960].ljust(len(whole), b"\xff")}
    path.write_bytes(damaged[damage]) if damage in damaged else path.unlink()
    with opened(tmp_path) as records:
        report = add(records, "pass", "pass")
        assert (report.series, report.sequence) == (last.series, 102)
        assert "records-lost" in [failure.cause for failure in report.unacknowledged]
        assert covered(records)[0][-2:] == [101, 102]
        assert records.acknowledge()
        report = add(records, "pass")
        assert (report.unacknowledged, report.trouble) == ((), ())
    assert len(list(tmp_path.glob("*.damaged-*"))) == (damage in damaged)


def test_one_bad_page_costs_only_the_reports_near_it(tmp_path):
    with opened(tmp_path, 1 << 30) as records:
        add(records, *["pass"] * 300, "fail")
    path = tmp_path / "outbox.sqlite"
    whole = path.read_bytes()
    page = whole.index(b'"sequence":30,') // 4096 * 4096
    path.write_bytes(whole[:page] + bytes(4096) + whole[page + 4096 :])
    with opened(tmp_path, 1 << 30) as records:
        with records.store.guarded():
            list(records.store.disk)
        add(records, "pass")
        assert len(covered(records)[0]) > 280
        assert [message.last for message in records.store.disk.due(Lane.FAILURES, 0, 9)] == [301]


def test_a_damaged_counter_alone_changes_nothing(tmp_path):
    with opened(tmp_path) as records:
        last = add(records, "pass")
    (tmp_path / "counter").write_bytes(b"\0" * 64)
    with opened(tmp_path) as records:
        report = add(records, "pass")
    assert (report.series, report.sequence, report.trouble, report.unacknowledged) == (last.series, 2, (), ())


def test_a_damaged_key_is_reported_and_left_alone(tmp_path):
    device_key(tmp_path)
    (tmp_path / "device.key").write_bytes(b"junk")
    with opened(tmp_path) as records:
        assert "a temporary key" in add(records, "fail").trouble[0]
    assert (tmp_path / "device.key").read_bytes() == b"junk"


def test_a_key_whose_making_was_cut_off_is_finished(tmp_path):
    device_key(tmp_path)
    public = (tmp_path / "device.pub").read_bytes()
    (tmp_path / "device.pub").unlink()
    device_key(tmp_path)
    assert (tmp_path / "device.pub").read_bytes() == public


def test_a_file_in_place_of_the_folder_stops_no_report(tmp_path):
    (tmp_path / "state").touch()
    with opened(tmp_path / "state") as records:
        report = add(records, "fail", "pass")
        assert (report.sequence, len(report.trouble), len(report.unacknowledged)) == (2, 2, 1)


@pytest.fixture
def disk(device):
    """Makes the state folder a small file system of its own. Yields a function that mounts it anew."""
    device.state.mkdir()

    def mount(options):
        command = ["mount", "-t", "tmpfs", "-o", options, "tmpfs", device.state]
        return subprocess.run(command, capture_output=True).returncode == 0

    _require(mount("size=1m,mode=700"), "mounting a small file system needs root")
    yield mount
    subprocess.run(["umount", "--lazy", device.state], check=True)


def fill(folder):
    with suppress(OSError), (folder / "filler").open("wb", buffering=0) as file:
        while file.write(os.urandom(4096)):
            pass


def test_on_a_full_disk_alerts_go_on_and_are_stored_once_there_is_room(device, disk, marked, port):
    more = "".join(device.another(f"more-{number}") for number in range(4))
    with (
        mosquitto(device.folder, port),
        collector(port) as heard,
        device.configure(url(port), more=more).run(),
    ):
        device.report()
        fill(device.state)
        wait_until(lambda: "disk is full" in str(device.reports()[-1].get("trouble")))
        assert device.status().status == "error"
        device.install(marked.tampered())
        wait_until(lambda: heard["alert"])
        (device.state / "filler").unlink()
        wait_until(lambda: "trouble" not in device.reports()[-1])
    assert heard["alert"][0] in device.stored()
    assert [json.loads(payload)["sequence"] for payload in device.stored()] == [
        *range(1, len(device.reports()) + 1)
    ]


def test_a_restart_on_a_full_disk_reuses_no_number_and_forgets_no_doubt(device, disk):
    with opened(device.state) as records:
        add(records, "pass")
        fill(device.state)
        last = add(records, *["pass"] * 20, "fail")
    with opened(device.state) as records:
        report = add(records, "pass")
        assert (report.series, report.sequence) == (last.series, 23)
        assert [failure.cause for failure in report.unacknowledged] == ["records-lost"]


def test_a_read_only_folder_still_sends_its_backlog_and_its_alerts(device, disk, port):
    device.configure(url(port)).backlog(["fail", "pass"])
    assert disk("remount,ro")
    device.model.unlink()
    with mosquitto(device.folder, port), collector(port) as heard, device.run():
        wait_until(lambda: len(heard["report"]) >= 4)
        assert device.status().status == "fail"
        assert disk("remount,rw")
        wait_until(lambda: "trouble" not in device.reports()[-1])
    old, new = map(json.loads, heard["alert"][:2])
    assert (old["status"], new["status"], new["sequence"]) == ("fail", "error", 1)
    assert new["series"] != old["series"]
    assert "readonly" in new["trouble"][0]
    assert len(set(heard["report"])) == len(heard["report"])
