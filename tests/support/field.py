"""A device in the field: a real agent, its log, and the accidents that befall it."""

import json
import random
import re
import shutil
import socket
import sqlite3
import threading
from collections import defaultdict
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from tests.support.mosquitto import agent, free_port, mosquitto, wait_until, write_config
from tripmark.checking.report import PASSED, Check, Checks, conclude
from tripmark.files import write_secret
from tripmark.service.outbox import Outbox
from tripmark.service.records import Records
from tripmark.service.status import status

REPORTS = {
    name: conclude(
        Checks(check, PASSED), "file", queries=2, bundle="ab" * 8, precision="fp32", observed="raw"
    )
    for name, check in {
        "pass": PASSED,
        "fail": Check("fail", "behavior-changed", "12 of 40 triggers moved"),
        "error": Check("error", "query-failed", "the detector could not be asked"),
    }.items()
}
TIMES = {"started": "2027-01-01T12:00:00.000Z", "finished": "2027-01-01T12:00:00.050Z"}


def url(port):
    return f'url = "mqtt://127.0.0.1:{port}"'


class Device:
    """`uav-07` in a folder of its own, with a copy of the model."""

    def __init__(self, folder, bundle, pub, model):
        self.folder, self.bundle, self.pub, self.original = folder, bundle, pub, model
        self.state, self.model, self.config = folder / "state", folder / "ships.onnx", folder / "agent.toml"
        shutil.copy(model, self.model)

    def configure(self, mqtt="", model="ships.onnx", **options):
        write_config(self.folder, self.bundle, self.pub, model, mqtt, **options)
        return self

    def another(self, name, every="1s", bundle=None, model="ships.onnx"):
        """The table of a further detector."""
        files = f"bundle = '{bundle or self.bundle}'\npub = '{self.pub}'\nmodel = '{model}'"
        return f"[[detector]]\nname = '{name}'\n{files}\nevery = '{every}'\n"

    def run(self, **environment):
        return agent(self.config, **environment)

    def install(self, graph=None):
        write_secret(self.model, graph.SerializeToString() if graph else self.original.read_bytes())

    def status(self, **options):
        return status(self.config, **options)

    def log(self):
        return self.config.with_suffix(".log").read_text()

    def reports(self):
        return [json.loads(found) for found in re.findall(r'\{"status".*=="\}(?=\n)', self.log())]

    def next_report(self, **wanted):
        """Wait for a report, later than those so far, with the `wanted` fields."""
        count = len(self.reports())
        return self.report(after=count, **wanted)

    def report(self, after=0, **wanted):
        def matches():
            return [report for report in self.reports()[after:] if wanted.items() <= report.items()]

        wait_until(matches)
        return matches()[0]

    def stored(self):
        with closing(Outbox(self.state / "outbox.sqlite")) as outbox:
            return [message.payload for message in outbox]

    def backlog(self, statuses):
        """Store reports with these statuses, as if the device had been offline."""
        self.state.mkdir(exist_ok=True)
        with closing(Records(self.state, "uav-07", 1 << 30)) as records:
            mark, disk = records.mark, records.store.disk
            with disk.transaction():  # One write, where the agent would make one for each.
                for name in statuses:
                    mark, _, message = records._number(REPORTS[name], {"detector": "ships", **TIMES})
                    disk.add(message)
                    records.mark = mark
                disk.set_mark(msgspec.json.encode(mark))


def workers(process):
    tasks = Path(f"/proc/{process.pid}/task").glob("*/children")
    found = []
    for task in tasks:
        with suppress(OSError):
            found += map(int, task.read_text().split())
    return found


def megabytes(pid, field="VmRSS"):
    """`VmHWM` is the peak."""
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6


@contextmanager
def collector(port):
    """Yields what has arrived, by the topic's last level. Its session outlives restarts of the broker."""
    heard, subscribed = defaultdict(list), threading.Event()
    client = Client(CallbackAPIVersion.VERSION2, "collector", clean_session=False)
    client.on_connect = lambda *_: client.subscribe("#", qos=1)
    client.on_subscribe = lambda *_: subscribed.set()

    def hear(_client, _data, message):
        heard["topics"].append(message.topic)
        heard[message.topic.rpartition("/")[2]].append(message.payload)

    client.on_message = hear
    client.reconnect_delay_set(0.2, 0.2)
    client.connect("127.0.0.1", port)
    client.loop_start()
    try:
        assert subscribed.wait(30)
        yield heard
    finally:
        client.disconnect()
        client.loop_stop()


class Relay:
    """A radio link to `port`. While it is `deaf` it swallows what it is sent; `cut` ends its connections."""

    def __init__(self, port):
        self._target, self._ends, self.deaf = ("127.0.0.1", port), [], False
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        while self._ends:
            with suppress(OSError), self._ends.pop() as end:
                end.shutdown(socket.SHUT_RDWR)
        self.deaf = False

    def close(self):
        self._ends.append(self._listener)
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                far = socket.socket()
                self._ends += [near, far]
                far.connect_ex(self._target)
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                if not self.deaf:
                    sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


def power_cuts(device, rounds, seed):
    """Kill the agent at random moments, among broker restarts and cut links. Returns what came of it."""
    rng, port, pause = random.Random(seed), free_port(), threading.Event().wait
    lasting = f"persistence true\npersistence_location {device.folder}/\nmax_queued_messages 0"
    more = "".join(device.another(f"more-{number}") for number in range(7))
    ever_stored, started = set(), 0
    with (
        mosquitto(device.folder, port, lasting) as broker,
        collector(port) as heard,
        closing(Relay(port)) as relay,
    ):
        device.configure(url(relay.port), more=more + device.another("missing", model="missing.onnx"))
        device.config.with_suffix(".log").touch()
        for number in range(rounds):
            count = len(device.reports())
            with device.run() as process:
                if number % 4:  # The other rounds cut into the start itself.
                    device.report(after=count)
                    rng.choice([broker.restart, relay.cut, lambda: setattr(relay, "deaf", True), int])()
                pause(rng.uniform(0, 1.1))
                started += process.poll() is None
                process.kill()
            relay.cut()
            with suppress(sqlite3.OperationalError):  # No folder yet.
                ever_stored.update(device.stored())
        count = len(device.reports())
        with device.run():
            device.report(after=count)
            wait_until(lambda: device.status().waiting == 0, 120)
        ever_stored.update(device.stored())
        with suppress(AssertionError):
            wait_until(lambda: ever_stored <= set(heard["report"]))
    reports = [json.loads(payload) for payload in {*ever_stored, *heard["report"]}]
    numbers = {report["sequence"] for report in reports}
    alerts = {payload for payload in ever_stored if json.loads(payload)["status"] != "pass"}
    return {
        "running when killed": started,
        "stored": len(ever_stored),
        "lost": len(ever_stored - set(heard["report"])) + len(alerts - set(heard["alert"])),
        "reused": len(reports) - len(numbers),
        "skipped": max(numbers) - len(numbers),
        "with trouble": sum("trouble" in report or "unacknowledged" in report for report in reports),
    }
