import logging
import signal
import threading
from contextlib import suppress

import click

from tripmark.service.agent import run_agent
from tripmark.service.config import load_config


@click.command("agent")
@click.option("--config", required=True, metavar="FILE", help="The agent's TOML file.")
def command(config: str) -> None:
    """Check detectors on a schedule and report over MQTT, until stopped."""
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")
    stop = threading.Event()
    # An exception raised here could be swallowed by a library that is loading, and `set` takes a lock that
    # the interrupted code may hold.
    signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=stop.set).start())
    with suppress(KeyboardInterrupt):
        run_agent(load_config(config), stop)
