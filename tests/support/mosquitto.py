"""A real Mosquitto on loopback, and a real agent beside it."""

import getpass
import os
import secrets
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace

from tests.support import command

PROGRAM = shutil.which("mosquitto", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")


def free_port():
    """From below the range that connections draw from, so that it is still free when it is wanted."""
    while True:
        with (
            suppress(OSError),
            socket.create_server(("127.0.0.1", port := 10_000 + secrets.randbelow(22_000))),
        ):
            return port


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)


@contextmanager
def _process(arguments, log, **environment):
    with (
        log.open("ab") as output,
        subprocess.Popen(arguments, stdout=output, stderr=output, env=os.environ | environment) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()


def _listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def mosquitto(folder, port, extra=""):
    """Listens without a password on `port`. `extra` is added to its config."""
    config = folder / "mosquitto.conf"
    config.write_text(
        f"user {getpass.getuser()}\nper_listener_settings true\n"
        f"listener {port} 127.0.0.1\nallow_anonymous true\n{extra}\n"
    )
    with ExitStack() as stack:

        def restart():
            stack.close()
            stack.enter_context(_process([PROGRAM, "-c", config], folder / "mosquitto.log"))
            wait_until(lambda: _listening(port))

        restart()
        yield SimpleNamespace(restart=restart, stop=stack.close)


def write_config(folder, bundle, pub, model, mqtt="", every="1s", more="", top=""):
    """A config for the device `uav-07`, with the detector `ships`."""
    path = folder / "agent.toml"
    path.write_text(
        f'device = "uav-07"\nstate_dir = "state"\n{top}\n'
        + (f"[mqtt]\n{mqtt}\n" if mqtt else "")
        + f"[[detector]]\nname = 'ships'\nbundle = '{bundle}'\npub = '{pub}'\nmodel = '{model}'\n"
        + f"every = '{every}'\n{more}\n"
    )
    return path


def agent(config, **environment):
    """Logs to `agent.log` beside the config."""
    # Its worker gives way to everything else, and would starve among other tests.
    priority = ["nice", "-n", "-10"] if os.geteuid() == 0 else []
    return _process(
        [*priority, *command("agent", "--config", config)], config.with_suffix(".log"), **environment
    )
