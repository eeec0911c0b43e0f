"""Sends reports to a broker, which may be away for any length of time."""

import logging
import ssl
import sys
import threading
from typing import Any

from paho.mqtt.client import Client, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from tripmark import limits
from tripmark.errors import InputError, one_line
from tripmark.files import read_file
from tripmark.service.config import MqttConfig

_log = logging.getLogger(__name__)

_AT_LEAST_ONCE = 1
_KEEPALIVE_SECONDS = 30
_RECONNECT_SECONDS = (1, 30)
_FAREWELL_SECONDS = 3


class Publisher:
    """One connection, kept up by paho's thread. Messages wait in memory while the broker is away."""

    def __init__(self, config: MqttConfig, device: str) -> None:
        self._config = config
        self._topic = f"{config.prefix}/{device}"
        self._changed = threading.Condition()
        self._unacknowledged = 0
        self._trouble: str | None = None

        protocol = MQTTv5 if config.protocol == "5" else MQTTv311
        self._client = client = Client(CallbackAPIVersion.VERSION2, f"tripmark-{device}", protocol=protocol)
        client.suppress_exceptions = True  # One that escaped a callback would end paho's thread.
        client.reconnect_delay_set(*_RECONNECT_SECONDS)
        client.will_set(f"{self._topic}/online", b"false", _AT_LEAST_ONCE, retain=True)
        client.on_connect = self._on_connect
        client.on_connect_fail = self._on_connect_fail
        client.on_disconnect = self._on_disconnect
        client.on_publish = self._on_publish
        if config.tls:
            client.tls_set_context(_tls_context(config))
        if config.username:
            file = config.password_file
            password = read_file(file, "password file", limits.KEY_BYTES).rstrip(b"\r\n") if file else None
            client.username_pw_set(config.username, password)  # type: ignore[arg-type]

    def __enter__(self) -> "Publisher":
        self._client.connect_async(self._config.host, self._config.port, _KEEPALIVE_SECONDS)
        self._client.loop_start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._client.is_connected():
            self._send("online", b"false", retain=True)  # A clean disconnect cancels the will.
            with self._changed:
                self._changed.wait_for(lambda: not self._unacknowledged, _FAREWELL_SECONDS)
        if self._unacknowledged:
            _log.warning(
                "%d messages did not reach the broker; their reports are in this log", self._unacknowledged
            )
        self._client.disconnect()

    def publish(self, report: bytes, *, alert: bool) -> None:
        """Send a signed report, and send it as an alert too unless it is a pass."""
        if self._unacknowledged >= (limits.QUEUED_MESSAGES if alert else limits.QUEUED_PASSES):
            _log.warning("too many messages wait for the broker; this report stays in the log only")
            return
        if alert:
            self._send("alert", report)
        self._send("report", report)

    def _send(self, leaf: str, payload: bytes, *, retain: bool = False) -> None:
        with self._changed:
            self._unacknowledged += 1
        # Offline, paho returns an error code, yet keeps the message and sends it later.
        self._client.publish(f"{self._topic}/{leaf}", payload, _AT_LEAST_ONCE, retain)

    def _on_connect(self, _client: Client, _data: Any, _flags: Any, reason: ReasonCode, _extra: Any) -> None:
        if reason.is_failure:
            self._note(f"refused the connection: {reason}")
            return
        self._trouble = None
        _log.info("connected to %s", self._config.url)
        self._send("online", b"true", retain=True)

    def _on_connect_fail(self, _client: Client, _data: Any) -> None:
        # paho passes no cause, but calls this while it handles the exception.
        self._note(f"cannot be reached: {one_line(sys.exc_info()[1])}")

    def _on_disconnect(
        self, _client: Client, _data: Any, _flags: Any, reason: ReasonCode, _extra: Any
    ) -> None:
        if reason.is_failure and self._trouble is None:
            self._note(f"dropped the connection: {reason}")

    def _on_publish(self, _client: Client, _data: Any, _id: int, reason: ReasonCode, _extra: Any) -> None:
        if reason.is_failure:
            _log.error("the broker denied a message under %s: %s", self._topic, reason)
        with self._changed:
            self._unacknowledged -= 1
            self._changed.notify_all()

    def _note(self, trouble: str) -> None:
        if trouble != self._trouble:
            _log.warning("%s %s; trying again", self._config.url, trouble)
        self._trouble = trouble


def _tls_context(config: MqttConfig) -> ssl.SSLContext:
    """Checks the broker's certificate and host name, against `ca` or else the system's authorities."""
    try:
        context = ssl.create_default_context(cafile=config.ca)
    except OSError as error:
        raise InputError(f"cannot use `ca` {config.ca}: {one_line(error)}") from error
    if config.certificate:
        try:
            # An empty password makes an encrypted key an error, where OpenSSL would prompt for one.
            context.load_cert_chain(config.certificate, config.certificate_key, password="")
        except OSError as error:
            raise InputError(f"cannot use `certificate` {config.certificate}: {one_line(error)}") from error
    return context
