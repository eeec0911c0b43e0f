"""Messages from the broker, on their way into the history. None is believed without its signature."""

import logging
import sqlite3
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from tripmark import limits
from tripmark.configs import NAME
from tripmark.errors import SignatureError, one_line
from tripmark.fleet import rules
from tripmark.fleet.config import MonitorConfig
from tripmark.fleet.database import Database
from tripmark.fleet.device import Device
from tripmark.messaging.documents import DeviceReport, Farewell, Summary
from tripmark.messaging.orders import Response
from tripmark.signing import Kind, open_signed

_log = logging.getLogger(__name__)

_REPORTS = msgspec.json.Decoder(DeviceReport)
_DOCUMENTS: dict[str, tuple[Kind, msgspec.json.Decoder[Any]]] = {
    "report": ("report", _REPORTS),
    "alert": ("report", _REPORTS),
    "summary": ("summary", msgspec.json.Decoder(Summary)),
    "farewell": ("farewell", msgspec.json.Decoder(Farewell)),
    "response": ("response", msgspec.json.Decoder(Response)),
}
LEAVES = (*_DOCUMENTS, "online")
OUTCOMES = (
    "accepted",
    "duplicate",
    "conflicting",
    "unsigned",
    "unknown",
    "revoked",
    "oversized",
    "malformed",
    "flood",
)


@dataclass
class Intake:
    """One batch, within a transaction. The caller saves the `devices`.

    Attributes:
        responses: To challenges, with good signatures.
    """

    db: Database
    config: MonitorConfig
    now: float
    devices: dict[str, Device] = field(default_factory=dict)
    responses: list[Response] = field(default_factory=list)

    def take(self, messages: Iterable[tuple[str, bytes]]) -> "Intake":
        """Topics and payloads. Each ends in one of the `OUTCOMES`, which are counted."""
        for outcome, count in Counter(self._guarded(*message) for message in messages).items():
            self.db.count(outcome, count)
        return self

    def _guarded(self, topic: str, payload: bytes) -> str:
        """A message that raised would come again after each restart, and stop the monitor for good."""
        try:
            return self._take(topic, payload)
        except sqlite3.DatabaseError:
            raise
        except Exception as error:
            _log.error("a message on %s could not be taken in: %s", one_line(topic), type(error).__name__)
            return "malformed"

    def _take(self, topic: str, payload: bytes) -> str:
        name, _, leaf = topic.removeprefix(f"{self.config.mqtt.prefix}/").partition("/")
        if len(payload) > limits.MESSAGE_BYTES:
            return "oversized"
        if leaf not in LEAVES or not NAME.fullmatch(name):
            return "malformed"
        device = self.devices.get(name) or Device.find(self.db, self.now, name)
        if device is None:
            return self._stranger(name)
        if device.revoked:
            return "revoked"
        self.devices[name] = device
        return _take_presence(device, payload) if leaf == "online" else self._document(device, leaf, payload)

    def _document(self, device: Device, leaf: str, payload: bytes) -> str:
        kind, decoder = _DOCUMENTS[leaf]
        try:
            document = decoder.decode(payload)
            open_signed(kind, payload, device.key)
            if document.device != device.name:
                raise SignatureError(f"it was signed for the device {document.device}")
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return "malformed"
        except SignatureError as error:
            device.alert("signature", None, f"a {kind} was refused: {error}")
            return "unsigned"
        if isinstance(document, DeviceReport):
            return self._report(device, document, payload)
        if isinstance(document, Summary):
            if not document.ranges or max(len(document.ranges), len(document.runs)) > limits.SUMMARIZED:
                return "malformed"
            rules.take_summary(device, document)
            self._store(device, document.series, document.ranges[-1][1], "summary", payload)
        elif isinstance(document, Farewell):
            rules.take_farewell(device, document)
        else:
            self.responses.append(document)
        return "accepted"

    def _report(self, device: Device, report: DeviceReport, payload: bytes) -> str:
        key = device.id, report.series, report.sequence
        if self._store(device, *key[1:], "report", payload):
            rules.take_report(device, report, self.config.errors)
            return "accepted"
        where = "device = ? AND series = ? AND sequence = ?"
        stored = self.db.value(f"SELECT payload FROM history WHERE {where} AND kind = 'report'", *key)
        if stored == payload:
            rules.take_duplicate(device, report)
            return "duplicate"
        if self.db.value(f"SELECT payload FROM history WHERE {where} AND kind = 'conflict'", *key) == payload:
            return "duplicate"
        self._store(device, *key[1:], "conflict", payload)
        rules.take_conflict(device, _REPORTS.decode(stored), report)
        return "conflicting"

    def _store(self, device: Device, series: str, sequence: int, kind: str, payload: bytes) -> bool:
        values = device.id, series, sequence, kind, self.now, payload
        return (
            self.db.run("INSERT OR IGNORE INTO history VALUES (NULL, ?, ?, ?, ?, ?, ?)", *values).rowcount > 0
        )

    def _stranger(self, name: str) -> str:
        seen = self.db.run(
            "UPDATE strangers SET heard = ?, messages = messages + 1 WHERE name = ?", self.now, name
        )
        if not seen.rowcount:
            row = self.db.run("INSERT INTO strangers VALUES (?, ?, 1)", name, self.now).lastrowid or 0
            self.db.run("DELETE FROM strangers WHERE rowid <= ?", row - limits.STRANGERS)
        return "unknown"


def _take_presence(device: Device, payload: bytes) -> str:
    """It is not signed, so it only ever says when to ask a device something."""
    if payload not in (b"true", b"false"):
        return "malformed"
    device.facts.flips += 1
    device.facts.online = payload == b"true"
    return "accepted"
