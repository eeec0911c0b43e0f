"""The agent as a process of its own: what it checks, when, and what it does on the device."""

import json
import os
import signal
import socket
import stat
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support import run
from tests.support.field import megabytes, url, workers
from tests.support.hooks import application, faked_clock
from tests.support.mosquitto import mosquitto, wait_until


def test_without_a_broker_reports_go_to_the_log_and_count_on_after_a_restart(device):
    for number in (1, 2):
        with device.configure(every="1h").run():
            device.report(status="pass", sequence=number)
    assert len(device.reports()) == 2
    assert stat.S_IMODE(device.state.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in device.state.glob("*[!b]")} == {0o600}


def test_one_detectors_bad_files_do_not_stop_the_others(device, marked):
    (device.folder / "cut").write_bytes(marked.path.read_bytes()[:-1])
    more = device.another("cars", bundle="cut") + device.another("planes", model="missing.onnx")
    with device.configure(more=more).run():
        wait_until(lambda: len(device.reports()) >= 6)
    assert {(report["detector"], report["status"], report["cause"]) for report in device.reports()} == {
        ("ships", "pass", "unchanged"),
        ("cars", "error", "bundle-unusable"),
        ("planes", "error", "model-unreadable"),
    }


def test_a_changed_file_is_checked_at_once_and_the_worker_rests_between_far_checks(device, marked):
    with device.configure(every="1h").run() as process:
        device.report(status="pass")
        wait_until(lambda: not workers(process))
        before = device.model.stat()
        device.model.write_bytes(marked.tampered().SerializeToString())
        os.utime(device.model, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert not device.status()
        assert device.report(after=1)["status"] == "fail"


def test_a_second_agent_on_the_same_state_is_refused(device):
    with device.configure().run():
        device.report()
        second = run("agent", "--config", device.config)
        device.next_report(status="pass")
    assert (second.returncode, "another agent" in second.stderr) == (2, True)


def test_the_service_is_small_and_its_worker_stands_back(device, port):
    with mosquitto(device.folder, port), device.configure(url(port)).run() as process:
        device.report(sequence=2)
        (worker,) = workers(process)
        assert megabytes(process.pid, "VmHWM") < 50
        assert "numpy" not in Path(f"/proc/{process.pid}/maps").read_text()
        assert os.getpriority(os.PRIO_PROCESS, worker) == min(
            os.getpriority(os.PRIO_PROCESS, process.pid) + 10, 19
        )
        assert Path(f"/proc/{worker}/oom_score_adj").read_text() == "1000\n"


@pytest.mark.parametrize(
    ("accident", "cause", "words"),
    [
        (signal.SIGSEGV, "worker-died", "Segmentation fault"),
        (signal.SIGKILL, "worker-died", "memory"),
        (signal.SIGSTOP, "time-limit", "within 4 s"),
    ],
)
def test_a_crash_or_a_hang_is_an_error_and_the_next_check_runs(device, path, raw, accident, cause, words):
    accidents = [accident]

    def detect(frame):
        if accidents:
            os.kill(*workers(process), accidents.pop())
        return raw(frame)

    device.configure(model=f"unix:{path}", more="time_limit = '4s'")
    with device.run() as process, application(path, detect):
        assert words in device.report(status="error", cause=cause)["reason"]
        device.next_report(status="pass")
        assert len(workers(process)) == 1


def test_a_changed_file_fails_even_if_its_check_hangs(device, path, marked):
    release = threading.Event()
    device.install(marked.tampered())
    device.configure(model=f"unix:{path}", more="file = 'ships.onnx'\ntime_limit = '4s'")
    with application(path, lambda _: release.wait(60)), device.run():
        report = device.report()
        release.set()
    assert (report["cause"], report["checks"]["behavior"]["cause"]) == ("file-changed", "time-limit")


def test_a_worker_in_mid_check_dies_with_the_service(device, path):
    asked, release = threading.Event(), threading.Event()
    with application(path, lambda _: asked.set() or release.wait(60)):
        with device.configure(model=f"unix:{path}").run() as process:
            assert asked.wait(30)
            (worker,) = workers(process)
            process.kill()

        def gone():
            with suppress(OSError):
                return Path(f"/proc/{worker}/stat").read_text().split()[2] == "Z"
            return True

        wait_until(gone, 5)
        release.set()


def test_an_application_gets_time_to_start_but_none_to_die(device, path, raw):
    with device.configure(model=f"unix:{path}").run():
        wait_until(lambda: "is not running (" in device.status().to_json())
        assert (device.reports(), device.status().status) == ([], "error")
        with application(path, raw):
            assert device.report()["status"] == "pass"
        device.next_report(cause="application-unreachable")


def test_the_grace_period_ends_and_never_covers_a_changed_file(device, path, marked):
    with device.configure(model=f"unix:{path}", more="grace = '1s'").run():
        assert device.report()["cause"] == "application-unreachable"
    device.install(marked.tampered())
    with device.configure(model=f"unix:{path}", more="file = 'ships.onnx'\ngrace = '1h'").run():
        device.next_report(status="fail", cause="file-changed")


def test_a_busy_application_puts_checks_off_up_to_the_limit(device, path, raw):
    device.configure(model=f"unix:{path}", more="busy_limit = '3s'")
    with application(path, raw) as hook, device.run():
        device.report(status="pass")
        hook.busy, start = True, time.monotonic()
        assert device.status(check=True).status == "error"
        device.report(status="error", cause="application-busy")
        assert time.monotonic() - start >= 3
        hook.busy = False
        device.next_report(status="pass")


def test_commands_run_on_fail_and_on_error_with_the_report_and_no_shell(device, marked):
    def saving(name):
        program = "import sys; open(sys.argv[1], 'w').write(sys.stdin.read())"
        return json.dumps([sys.executable, "-c", program, str(device.folder / name)])

    def saved(name):
        wait_until(lambda: (device.folder / name).exists() and (device.folder / name).read_text())
        return json.loads((device.folder / name).read_text())

    device.configure(every="1h", top=f"on_error = {saving('$HOME; x')}", more=f"on_fail = {saving('failed')}")
    with device.run():
        device.report(status="pass")
        assert not (device.folder / "failed").exists()
        device.install(marked.tampered())
        assert saved("failed") == device.report(status="fail")
        device.model.unlink()
        assert saved("$HOME; x")["cause"] == "model-unreadable"


def test_a_command_that_is_missing_or_fails_is_reported(device):
    device.model.unlink()
    with device.configure(more="on_fail = ['./missing']\non_error = ['false']").run():
        assert "`on_fail` of ships, missing, is not a program" in device.report()["trouble"][0]
        wait_until(
            lambda: "`on_error` of ships, false, failed (exit code 1)" in device.reports()[-1]["trouble"]
        )


@pytest.mark.parametrize(("start", "step"), [("+0", "-1h"), ("+0", "+55y"), ("@1970-01-01 00:00:10", "+0")])
def test_checks_keep_their_pace_whatever_the_clock_does(device, port, start, step):
    clock = device.folder / "clock"
    faked = faked_clock(clock, start)
    with device.configure(url(port)).run(**faked):
        before = device.report(sequence=2)
        clock.write_text(step)
        stepped = time.monotonic()
        with mosquitto(device.folder, port):
            after = device.report(sequence=6)
            assert 2 < time.monotonic() - stepped < 20
            wait_until(lambda: device.status().waiting == 0 and device.status())
    years = int(after["started"][:4]) - int(before["started"][:4])
    assert after["started"] < before["started"] if step == "-1h" else years >= 54
    assert {report["status"] for report in device.reports()} == {"pass"}


def test_systemd_hears_that_it_is_ready_alive_and_stopping(device, path):
    device.configure().config.with_suffix(".log").touch()
    log = device.config.with_suffix(".log").stat()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(path))
        manager.settimeout(30)
        journal = f"{log.st_dev}:{log.st_ino}"
        with device.run(NOTIFY_SOCKET=str(path), WATCHDOG_USEC="1000000", JOURNAL_STREAM=journal) as process:
            assert [manager.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
            device.report()
            process.terminate()
            wait_until(lambda: manager.recv(99) == b"STOPPING=1")
            assert process.wait(10) == 0
    assert device.log().startswith('<6>{"status":"pass"')
