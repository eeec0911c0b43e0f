"""One monitor and a real Mosquitto: a large fleet in steady state, a burst, and `kill -9` during one."""

import os
import statistics
import tempfile
import threading
import time
from pathlib import Path

import click

from benchmarks.common import print_table, seconds
from tests.support.field import megabytes
from tests.support.fleet import BROKER, Operations, Sim, publisher
from tests.support.mosquitto import free_port, mosquitto, wait_until
from tripmark.fleet import registry


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def alert_delay(ops, publish, sim):
    """From handing a failure to the broker until its line is in the file of events."""
    message, start = sim.report("fail"), time.monotonic()
    publish(message)
    while not any(line["device"] == sim.name for line in ops.lines()):
        time.sleep(0.002)
    return time.monotonic() - start


def steady(ops, process, sims, minutes):
    """Each device reports once a minute. Meanwhile others fail, one every two seconds."""
    failing = [ops.add(f"failing-{number}") for number in range(30 * minutes)]
    reports = [sim.report(enrolled="e" * 16) for _ in range(minutes) for sim in sims]
    step, delays = max(len(sims) // 600, 1), []

    def report_in_time():
        with publisher(ops.port) as publish:
            for index in range(0, len(reports), step):
                time.sleep(max(start + 60 * index / len(sims) - time.monotonic(), 0))
                publish(*reports[index : index + step])

    start, cpu = time.monotonic(), cpu_seconds(process.pid)
    (routine := threading.Thread(target=report_in_time)).start()
    with publisher(ops.port) as publish:
        for number, sim in enumerate(failing):
            time.sleep(max(start + 2 * number - time.monotonic(), 0))
            delays.append(alert_delay(ops, publish, sim))
    routine.join()
    wait_until(lambda: ops.stored() == len(reports) + len(failing))
    elapsed = time.monotonic() - start
    return {
        f"{len(sims):,} devices, each minute": f"all {len(reports):,} reports stored in {elapsed:.0f} s",
        "The monitor's share of one core": f"{(cpu_seconds(process.pid) - cpu) / elapsed:.0%}",
        f"From a failure to its alert, {len(delays)} times": (
            f"median {statistics.median(delays):.2f} s, longest {max(delays):.2f} s"
        ),
        "The page; the metrics": "; ".join(
            f"{seconds(lambda p=p: ops.get(p)):.2f} s" for p in ("/", "/metrics")
        ),
        "A routine report": f"{len(reports[0][1])} bytes",
    }


def burst(ops, sims, count, kills):
    """The reports wait at the broker, and the monitor is killed `kills` times while it takes them in."""
    before, events = ops.stored(), len(ops.lines())
    with publisher(ops.port) as publish:
        publish(*(sims[number % len(sims)].report(enrolled="e" * 16) for number in range(count)))
    start = time.monotonic()
    for number in range(1, kills + 2):
        with ops.run(ready=False) as process:
            goal = before + count * number // (kills + 1)
            wait_until(lambda goal=goal: (ops.db.value("SELECT max(id) FROM history") or 0) >= goal, 900)
            peak = megabytes(process.pid, "VmHWM")
            process.kill()
    stored = f"{ops.stored() - before:,} stored in {time.monotonic() - start:.0f} s"
    alerts = f"{len(ops.lines()) - events} alerts"
    return {f"A burst of {count:,}, {kills} kills": f"{stored}, {alerts}, peak {peak:.0f} MB"}


@click.command(help=__doc__)
@click.option("--devices", default=10_000, show_default=True)
@click.option("--minutes", default=2, show_default=True)
@click.option("--reports", default=100_000, show_default=True, help="In a burst.")
def main(devices, minutes, reports):
    with tempfile.TemporaryDirectory() as name, mosquitto(Path(name), port := free_port(), BROKER):
        ops, sims = Operations(Path(name, "ops"), port, top=""), [Sim(f"uav-{n}") for n in range(devices)]
        registry.add(ops.db, [sim.identity for sim in sims])
        with ops.run() as process:
            rows = steady(ops, process, sims, minutes)
        print_table({"Measured": rows | burst(ops, sims, reports, 0) | burst(ops, sims, reports, 10)})


if __name__ == "__main__":
    main()
