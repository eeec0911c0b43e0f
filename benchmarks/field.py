"""The agent in the field: power cuts, memory over many checks, and a long backlog, on a small model."""

import os
import tempfile
import time
from pathlib import Path

import click

import tripmark
from benchmarks.common import generate, print_table
from tests.support import models
from tests.support.field import Device, collector, megabytes, power_cuts, url, workers
from tests.support.mosquitto import free_port, mosquitto, wait_until
from tripmark import limits
from tripmark.service.counter import read_counter


def kills(device, rounds):
    return {
        f"`kill -9` {rounds} times: {name}": f"{n:,}" for name, n in power_cuts(device, rounds, 1).items()
    }


def growth(device, checks):
    """As many detectors as a device may have, each checked every second. A small cap keeps folding busy."""
    port, more = free_port(), "".join(device.another(f"more-{n}") for n in range(limits.DETECTORS - 1))
    device.configure(url(port), more=more, top="outbox_megabytes = 1")
    samples = []
    with mosquitto(device.folder, port), device.run() as process:
        for count in (checks // 5, checks // 5 + checks):
            wait_until(lambda count=count: (read_counter(device.state) or ("", 0))[1] >= count, 3600)
            pids = (process.pid, *workers(process))
            samples.append([(pid, megabytes(pid), len(os.listdir(f"/proc/{pid}/fd"))) for pid in pids])  # noqa: PTH208
        peak = megabytes(process.pid, "VmHWM")
    rows = {"Service, peak": f"{peak:.1f} MB"}
    for name, before, after in zip(("Service", "Worker"), *samples, strict=True):
        assert before[0] == after[0], "the process was replaced"
        rows[f"{name}, before and after {checks:,} checks"] = (
            f"{before[1]:.1f} and {after[1]:.1f} MB; {before[2]} and {after[2]} descriptors"
        )
    return rows


def backlog(device, reports):
    port = free_port()
    device.configure(url(port), every="1h").backlog(["pass"] * reports)
    with (
        mosquitto(device.folder, port, "max_queued_messages 0"),
        collector(port) as heard,
        device.run() as process,
    ):
        start = time.monotonic()
        wait_until(lambda: len(heard["report"]) > reports and len(set(heard["report"])) > reports, 3600)
        seconds, peak = time.monotonic() - start, megabytes(process.pid, "VmHWM")
    return {f"A backlog of {reports:,} reports": f"all arrived in {seconds:.0f} s; peak {peak:.1f} MB"}


@click.command(help=__doc__)
@click.option("--rounds", default=200, show_default=True)
@click.option("--checks", default=10_000, show_default=True)
@click.option("--reports", default=100_000, show_default=True)
def main(rounds, checks, reports):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        keys, model = tripmark.keygen(folder), models.save(models.detector(), folder / "model.onnx")
        generate(model, keys.private, folder / "bundle", seed=1)
        for measure, size in ((backlog, reports), (growth, checks), (kills, rounds)):
            (own := folder / measure.__name__).mkdir()
            print_table({"Measured": measure(Device(own, folder / "bundle", keys.public, model), size)})


if __name__ == "__main__":
    main()
