import logging
import signal
from contextlib import suppress

import click

from tripmark.service.agent import run_agent
from tripmark.service.config import load_config


@click.command("agent")
@click.option("--config", required=True, metavar="FILE", help="The agent's TOML file.")
def command(config: str) -> None:
    """Check detectors on a schedule and report over MQTT, until stopped."""
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        run_agent(load_config(config))
