"""Every part of the examination, in the order in which faults bring each other about."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from tripmark.doctor import broker, detectors, permissions, runtimes, system
from tripmark.doctor.finding import Finding
from tripmark.errors import InputError, describe
from tripmark.files import PathLike
from tripmark.service.config import Config, load_config
from tripmark.users import as_owner_of

_Part = Callable[[], Iterator[Finding]]


def examine(path: PathLike) -> Iterator[Finding]:
    """Look at the device that the config at `path` describes. Root looks as the agent's user does."""
    path = Path(path).absolute()
    try:
        config = load_config(path)
    except InputError as error:
        fix = "correct that file" if os.path.lexists(path) else "run `tripmark provision`, or give --config"
        yield Finding("problem", "config", describe(error), fix)
        return
    yield from _run("service", system.service)
    with ExitStack() as stack:
        try:
            stack.enter_context(as_owner_of(config.state_dir))
        except InputError as error:
            if os.path.lexists(config.state_dir):
                yield Finding("problem", "state", describe(error), "run `sudo tripmark doctor`")
                return  # What this user may do says nothing of the agent.
        # Whoever takes the findings must not do so as another user.
        findings = [finding for topic, part in _parts(config, path) for finding in _run(topic, part)]
    yield from findings


def _parts(config: Config, path: Path) -> Iterator[tuple[str, _Part]]:
    yield "config", partial(permissions.config_file, config, path)
    yield "state", partial(permissions.state, config, path)
    yield "secrets", partial(permissions.secrets, config)
    yield "commands", partial(system.commands, config)
    yield "clock", partial(system.clock, config, path)
    yield "runtime", partial(runtimes.examine, config)
    for detector in config.detectors:
        yield detector.name, partial(detectors.examine, detector, config.state_dir)
    yield "broker", partial(broker.examine, config)


def _run(topic: str, part: _Part) -> Iterator[Finding]:
    """One part's trouble must not hide what the others find."""
    try:
        yield from part()
    except (InputError, OSError) as error:
        yield Finding("problem", topic, describe(error), "put that file right; the agent's user must read it")
