"""Stands in for operations: hears a device's messages on a local broker."""

import queue
import threading
from collections import defaultdict

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from tripmark.errors import TripmarkError
from tripmark_generator.demo.broker import HOST


class Listener:
    """Subscribed to every topic from the moment it is entered."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._messages: defaultdict[str, queue.Queue[bytes]] = defaultdict(queue.Queue)
        self._lock = threading.Lock()
        self._client = Client(CallbackAPIVersion.VERSION2)

    def __enter__(self) -> "Listener":
        subscribed = threading.Event()
        self._client.on_connect = lambda client, *_: client.subscribe("#", qos=1)
        self._client.on_subscribe = lambda *_: subscribed.set()
        self._client.on_message = lambda _client, _data, message: self._inbox(message.topic).put(
            bytes(message.payload)
        )
        self._client.connect(HOST, self._port)
        self._client.loop_start()
        if not subscribed.wait(10):
            raise TripmarkError("the broker did not accept a subscription")
        return self

    def __exit__(self, *_: object) -> None:
        self._client.disconnect()
        self._client.loop_stop()

    def next(self, topic: str, timeout: float = 120) -> bytes:
        """The oldest message on `topic` that has not been taken yet."""
        try:
            return self._inbox(topic).get(timeout=timeout)
        except queue.Empty:
            raise TripmarkError(f"nothing arrived on {topic} within {timeout:g} seconds") from None

    def _inbox(self, topic: str) -> queue.Queue[bytes]:
        with self._lock:
            return self._messages[topic]
