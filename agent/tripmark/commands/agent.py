import click

from tripmark.daemon import stop_on_signals
from tripmark.service.agent import run_agent
from tripmark.systemd import start_logging
from tripmark.terms import DEFAULT_CONFIG


@click.command("agent")
@click.option("--config", default=DEFAULT_CONFIG, show_default=True, metavar="FILE", help="Its TOML file.")
def command(config: str) -> None:
    """Check detectors on a schedule and report over MQTT, until stopped."""
    start_logging()
    stop = stop_on_signals()
    run_agent(config, stop)
