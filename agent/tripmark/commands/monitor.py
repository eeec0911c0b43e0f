import click

from tripmark.commands import options
from tripmark.daemon import stop_on_signals
from tripmark.fleet.config import load_config
from tripmark.fleet.monitor import run_monitor
from tripmark.systemd import start_logging


@click.command("monitor")
@options.monitor_config
def command(config: str) -> None:
    """Hear the fleet, raise alerts, and serve the status page and the metrics, until stopped."""
    start_logging()
    stop = stop_on_signals()
    run_monitor(load_config(config), stop)
