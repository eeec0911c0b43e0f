"""An MQTT 3.1.1 broker in this process, for this machine only."""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from amqtt.broker import Broker

HOST = "127.0.0.1"
_TIMEOUT_SECONDS = 20


def free_port() -> int:
    """A loopback port that nothing listens on."""
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def local_broker() -> Iterator[int]:
    """Run a broker on a free loopback port, and yield the port."""
    for name in ("amqtt", "transitions"):  # They log every state change, and every disconnect as a warning.
        logging.getLogger(name).setLevel(logging.ERROR)
    port = free_port()
    config = {
        "listeners": {"default": {"type": "tcp", "bind": f"{HOST}:{port}"}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }
    started, stop = threading.Event(), threading.Event()

    async def serve() -> None:
        broker = Broker(config)
        await broker.start()
        started.set()
        await asyncio.to_thread(stop.wait)
        await broker.shutdown()

    thread = threading.Thread(target=lambda: asyncio.run(serve()), daemon=True)
    thread.start()
    try:
        if not started.wait(_TIMEOUT_SECONDS):
            raise TimeoutError("the broker did not start")
        yield port
    finally:
        stop.set()
        thread.join(_TIMEOUT_SECONDS)
