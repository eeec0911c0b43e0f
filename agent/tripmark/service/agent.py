"""The agent's loop: check whichever detector is due, sign the report, and send it."""

import logging
import threading
import time
from contextlib import nullcontext
from datetime import datetime, timezone

import msgspec

from tripmark.service.config import Config
from tripmark.service.mqtt import Publisher
from tripmark.service.state import State
from tripmark.service.watch import Watch
from tripmark.signing import sign

_log = logging.getLogger(__name__)


def run_agent(config: Config, stop: threading.Event | None = None) -> None:
    """Check every detector now and then on its schedule, one at a time, until `stop` is set."""
    stop = stop or threading.Event()
    connection = Publisher(config.mqtt, config.device) if config.mqtt else nullcontext()
    state = State(config.state_dir)
    due = {Watch(detector, config.state_dir): time.monotonic() for detector in config.detectors}
    with connection as publisher:
        while True:
            watch = min(due, key=due.__getitem__)
            if stop.wait(max(due[watch] - time.monotonic(), 0)):
                return
            due[watch] = time.monotonic() + watch.schedule()
            started = _now()
            report = watch.check()
            document = {
                **msgspec.to_builtins(report),
                "device": config.device,
                "detector": watch.name,
                "sequence": state.next_sequence(),
                "started": started,
                "finished": _now(),
            }
            signed = sign("report", msgspec.json.encode(document), state.key)
            _log.log(logging.INFO if report else logging.ERROR, "%s", signed.decode())
            if publisher:
                publisher.publish(signed, alert=not report)


def _now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")
