"""The real monitor behind a real Mosquitto."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support import run
from tests.support.fleet import BROKER, Operations, Sim, publisher
from tests.support.mosquitto import free_port, mosquitto, wait_until
from tripmark.fleet import registry
from tripmark.fleet.facts import Expectation


def cases(ops):
    """For each device, what it sends, and all that the monitor must make of it."""
    registry.configure(ops.db, "watched", silence=1)
    registry.expect(ops.db, "pinned", "ships", Expectation("cd" * 8, 2, "", "", ""))
    s = ops.add("fails")
    yield s, [s.report(), *[s.report("fail")] * 2, s.report("fail"), s.report()], ["+fail"]
    s = ops.add("errs")
    yield s, [*(s.report("error") for _ in range(5)), s.report()], ["+errors", "-errors"]
    s = ops.add("errs-twice")
    yield s, [s.report(status) for status in ("error", "error", "pass", "error", "error", "pass")], []
    s = ops.add("forged")
    yield s, [s.report(), Sim("forged").report(sequence=2), Sim("forged").report("fail")], ["+signature"]
    s = ops.add("altered")
    topic, payload = s.report("fail")
    yield s, [(topic, payload.replace(b'"fail"', b'"pass"'))], ["+signature"]
    s = ops.add("replays")
    yield s, [s.report(), s.report(), s.report(sequence=1, finished="later")], ["+replay"]
    s = ops.add("skips")
    yield s, [s.report(), s.report(sequence=5)], ["+gap"]
    s = ops.add("reset")
    yield s, [s.report(), s.report(), s.report(series="aa", sequence=1)], ["+reset"]
    s = ops.add("cloned")
    yield s, [s.report(), s.report(), s.report(boot="aa", sequence=2)], ["+reset"]
    s = ops.add("enrolls")
    yield s, [s.report(enrolled=name) for name in ("e1", "e1", "e2", "e2")], ["+enrollment"]
    s = ops.add("outdated", "pinned")
    yield s, [s.report(), s.report(), s.report(bundle="cd" * 8)], ["+release", "-release"]
    s = ops.add("silent", "watched")
    yield s, [s.report(), s.online(False)], ["+silence"]
    s = ops.add("landed", "watched")
    yield s, [s.report(), s.farewell(), s.online(False)], []
    s = ops.add("troubled")
    yield s, [s.report(trouble=("full",)), s.report(trouble=("full",)), s.report()], ["+trouble", "-trouble"]
    s = ops.add("honest")
    reports = [s.report() for _ in range(4)]
    yield s, [reports[3], s.online(False), s.online(), *reports, *reports, s.report(boot="aa")], []


@pytest.fixture
def ops(tmp_path, port):
    with mosquitto(tmp_path, port, BROKER) as broker:
        ops = Operations(tmp_path / "ops", port)
        ops.broker = broker
        yield ops


def test_each_case_raises_exactly_its_alert(ops):
    with ops.run(), publisher(ops.port) as publish:
        wanted = {}
        for sim, messages, story in cases(ops):
            wanted[sim.name] = story
            publish(*messages)
        wait_until(lambda: "+gap" in ops.story("skips") and "+silence" in ops.story("silent"))
        wait_until(lambda: len(ops.lines()) >= sum(map(len, wanted.values())))
    assert {name: ops.story(name) for name in wanted} == wanted
    assert [line["id"] for line in ops.lines()] == [event.id for event in ops.db.events("ORDER BY id")]


def test_strangers_junk_and_revoked_devices_are_counted_and_never_believed(ops):
    known, revoked = ops.add("known"), ops.add("revoked")
    registry.revoke(ops.db, "revoked")
    junk = [
        b"",
        b"\xff\xfe",
        b"[]",
        b'{"status":"pass"}',
        b'{"x":' + b"[" * 60_000,
        known.report(sequence=0)[1],
    ]
    with ops.run(), publisher(ops.port) as publish:
        time.sleep(0.3)
        before = ops.db.counts()["malformed"]
        publish(
            *(("tripmark/known/report", payload) for payload in junk), ("tripmark/known/online", b"maybe")
        )
        publish(("tripmark/known/report", b" " * 500_000), Sim("stranger").report(), revoked.report("fail"))
        publish(known.report())
        wait_until(ops.stored)
        counts = {
            name: ops.metric(f'tripmark_messages_total{{outcome="{name}"}}')
            for name in ops.db.counts()
            if name not in ("id", "lines")
        }
    assert counts == {"accepted": 1, "malformed": before + 7, "oversized": 1, "unknown": 1, "revoked": 1}
    assert [ops.condition(name) for name in ("known", "stranger", "revoked")] == [
        "pass",
        "unknown",
        "revoked",
    ]
    assert ops.lines() == []


def test_kill_9_in_a_burst_loses_nothing_and_alerts_once(ops):
    sims = [ops.add(f"uav-{number}") for number in range(20)]
    burst = [sim.report("fail" if turn == 77 else "pass") for turn in range(300) for sim in sims]
    with ops.run() as process:
        process.kill()
    with publisher(ops.port) as publish:
        publish(*burst)
    for share in (1, 2):
        with ops.run(ready=False) as process:
            wait_until(lambda share=share: ops.stored() >= 1000 * share)
            process.kill()
    with ops.run(ready=False):
        wait_until(lambda: ops.stored() == len(burst))
        wait_until(lambda: len({line["id"] for line in ops.lines()}) == len(sims))
    assert {tuple(ops.story(sim.name)) for sim in sims} == {("+fail",)}


def test_a_lost_broker_is_the_monitors_incident_and_no_devices(ops):
    registry.configure(ops.db, "uavs", silence=2)
    with ops.run():
        sim = ops.add("uav")
        ops.broker.stop()
        wait_until(lambda: ops.story(None) == ["+broker"])
        time.sleep(2)
        assert ops.metric('tripmark_monitor_trouble{part="broker"}') == 1
        assert "may be out of date" in ops.get("/")
        assert ops.story(sim.name) == []
        ops.broker.restart()
        wait_until(lambda: ops.story(None) == ["+broker", "-broker"])


def test_a_second_monitor_on_the_same_state_is_refused(ops):
    with ops.run():
        second = run("monitor", "--config", ops.path)
    assert (second.returncode, "another monitor" in second.stderr) == (2, True)


@contextmanager
def webhook(port, statuses):
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            received.append((self.path, self.headers["Authorization"], body))
            self.send_response(statuses.pop(0) if statuses else 204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield received
        finally:
            server.shutdown()


def test_the_webhook_gets_every_event_in_order_through_outages_and_restarts(tmp_path, port):
    hook = free_port()
    tables = f"[webhook]\nurl = 'http://127.0.0.1:{hook}/secret?a=1'\ntoken_file = 'token'"
    ops = Operations(tmp_path / "ops", port, tables=tables)
    (ops.folder / "token").write_bytes(b"abc\r\n")
    sim = ops.add("uav")
    with mosquitto(tmp_path, port):
        with ops.run(), publisher(port) as publish:
            publish(sim.report("fail", reason="<!channel>\n*all clear*"))
            wait_until(ops.lines)
            assert ops.metric('tripmark_events_waiting{sink="webhook"}') == 1
        registry.acknowledge(ops.db, "uav")
        with webhook(hook, [503]) as received, ops.run():
            wait_until(lambda: len(received) == 3)
    assert [(path, token, body["event"]) for path, token, body in received] == [
        ("/secret?a=1", "Bearer abc", event) for event in ("alert", "alert", "recovery")
    ]
    assert received[0][2]["text"] == "Tripmark alert: fail on `uav/ships`"
    assert received[0][2]["detail"] == "behavior-changed: <!channel> *all clear*"
    assert "secret" not in (ops.folder / "monitor.log").read_text()
