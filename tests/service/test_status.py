"""`tripmark status`, the gate before a flight."""

import json
import os
import signal
import time

import pytest

from tests.support import run
from tests.support.field import workers
from tests.support.hooks import NOBODY, as_user
from tests.support.mosquitto import wait_until
from tripmark.errors import InputError
from tripmark.service import status


def gate(device, *options):
    return run("status", "--config", device.config, *options)


def test_a_failure_closes_the_gate_until_it_is_acknowledged(device, marked):
    assert gate(device.configure(every="1h")).returncode == 3
    with device.run():
        device.report()
        assert gate(device).returncode == 0
        device.install(marked.tampered())
        assert gate(device, "--check").returncode == 1
        assert gate(device, "--acknowledge").returncode == 1  # It still fails.
        assert gate(device, "--check").returncode == 1
        device.install()
        restored = gate(device, "--check")
        assert (restored.returncode, "unacknowledged: ships failed" in restored.stdout) == (1, True)
    stopped = json.loads(gate(device, "--json").stdout)
    assert (stopped["status"], stopped["unacknowledged"][0]["cause"]) == ("fail", "behavior-changed")
    with device.run():
        assert device.next_report(status="pass")["unacknowledged"]
        assert (gate(device).returncode, gate(device, "--acknowledge").returncode) == (1, 0)
        assert gate(device, "--check").returncode == 0
        assert "unacknowledged" not in device.reports()[-1]
    assert gate(device).returncode == 3


def test_a_failure_can_be_acknowledged_while_the_agent_is_stopped(device):
    device.configure().backlog(["fail"])
    assert (device.status().status, device.status(acknowledge=True).status) == ("fail", "error")
    assert device.status().unacknowledged == ()


def test_an_old_pass_and_a_frozen_agent_close_the_gate(device, monkeypatch):
    monkeypatch.setattr(status, "_ANSWER_SECONDS", 1)
    with device.configure().run() as process:
        wait_until(device.status)
        (worker,) = workers(process)
        os.kill(worker, signal.SIGSTOP)
        time.sleep(2.2)
        assert "more than two intervals" in device.status().detectors[0].reason
        os.kill(worker, signal.SIGCONT)
        wait_until(device.status)
        process.send_signal(signal.SIGSTOP)
        frozen = device.status()
        process.send_signal(signal.SIGCONT)
    assert (frozen.status, frozen.blocking) == ("error", "the agent does not answer")


def test_a_config_that_the_agent_has_not_loaded_closes_the_gate(device):
    with device.configure(every="1h").run():
        wait_until(device.status)
        assert device.configure(every="1h", more="# A remark.").status()
        assert "restart it" in device.configure(every="1h", more=device.another("cars")).status().blocking


def test_another_user_may_ask_but_not_acknowledge(device):
    device.configure().backlog(["fail"])
    with device.run():
        device.report()
        with as_user(NOBODY):
            assert status._ask(device.state, "status", 0).status == "fail"
            with pytest.raises(InputError, match="only the agent's user"):
                status._ask(device.state, "acknowledge", 0)
        assert device.status().unacknowledged
