"""Prometheus metrics. Only open incidents name a device, so a healthy fleet of any size has few series."""

from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from tripmark.fleet.database import Database
from tripmark.fleet.device import Device
from tripmark.fleet.intake import OUTCOMES
from tripmark.fleet.overview import census

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


@dataclass
class _Fleet(Collector):
    db: Database
    trouble: dict[str, str]
    webhook: bool

    def collect(self) -> Iterator[Metric]:
        db, counts = self.db, self.db.counts()
        devices = GaugeMetricFamily(
            "tripmark_devices", "Devices in each condition.", labels=["group", "condition"]
        )
        for labels, count in census(db).items():
            devices.add_metric(labels, count)
        incidents = GaugeMetricFamily(
            "tripmark_incident", "1 for each open incident.", labels=["group", "device", "detector", "kind"]
        )
        for device in Device.select(db, 0, "WHERE condition IN ('fail', 'alert')"):
            for kind, detector in device.incidents():
                incidents.add_metric([device.group_name, device.name, detector or "", kind], 1)
        messages = CounterMetricFamily(
            "tripmark_messages", "Messages, by what became of them.", labels=["outcome"]
        )
        for outcome in OUTCOMES:
            messages.add_metric([outcome], counts.get(outcome, 0))
        waiting = GaugeMetricFamily("tripmark_events_waiting", "Events yet to be delivered.", labels=["sink"])
        for sink in ("lines", "webhook")[: 1 + self.webhook]:
            waiting.add_metric(
                [sink], db.value("SELECT count(*) FROM events WHERE id > ?", counts.get(sink, 0))
            )
        trouble = GaugeMetricFamily(
            "tripmark_monitor_trouble", "1 while this part of the monitor does not work.", labels=["part"]
        )
        for part in ("broker", "database", "challenges"):
            trouble.add_metric([part], any(subject.startswith(part) for subject in self.trouble))
        yield from (devices, incidents, messages, waiting, trouble)


def expose(db: Database, trouble: dict[str, str], webhook: bool) -> bytes:
    return generate_latest(_Fleet(db, trouble, webhook))
