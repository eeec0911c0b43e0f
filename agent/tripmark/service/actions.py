"""The operator's own commands, run on `fail` and on `error`."""

import asyncio
import logging
import shutil
from collections.abc import MutableMapping
from pathlib import Path
from typing import get_args

from tripmark import children, limits
from tripmark.errors import one_line
from tripmark.service.config import Command, Config
from tripmark.service.worker import end_process
from tripmark.terms import Status

_log = logging.getLogger(__name__)


def missing_programs(config: Config) -> dict[str, str]:
    """A line for each command that could not be started. A real failure is too late to find that out."""
    actions = (config.action(each, status) for each in config.detectors for status in get_args(Status))
    return {
        name: one_line(f"{name}, {Path(command[0]).name}, is not a program that the agent can run")
        for name, command in filter(None, actions)
        if not shutil.which(command[0])
    }


class Actions:
    """Commands run beside the checks, and never hold them up.

    One runs at a time for each detector and status. Meanwhile only the newest report waits for it.
    """

    def __init__(self, troubles: MutableMapping[str, str]) -> None:
        self._troubles = troubles
        self._waiting: dict[str, tuple[Command, bytes]] = {}
        self._running: dict[str, asyncio.Task[None]] = {}

    def start(self, name: str, command: Command, report: bytes) -> None:
        """Run `command` with `report` on its standard input. `name` tells it from the others."""
        self._waiting[name] = command, report
        if name not in self._running:
            self._running[name] = asyncio.ensure_future(self._drain(name))

    async def finish(self) -> None:
        """Let those that run come to their end."""
        self._waiting.clear()
        await asyncio.gather(*self._running.values())

    async def _drain(self, name: str) -> None:
        while name in self._waiting:
            command, report = self._waiting.pop(name)
            if problem := await _run(command, report):
                self._troubles[name] = one_line(f"{name}, {Path(command[0]).name}, {problem}")
                _log.error("%s", self._troubles[name])
            else:
                self._troubles.pop(name, None)
        del self._running[name]


async def _run(command: Command, report: bytes) -> str | None:
    try:
        process = await asyncio.create_subprocess_exec(
            *command, stdin=asyncio.subprocess.PIPE, start_new_session=True
        )
    except OSError as error:
        return f"could not be started: {error.strerror}"
    try:
        await asyncio.wait_for(process.communicate(report + b"\n"), limits.ACTION_SECONDS)
    except asyncio.TimeoutError:
        await end_process(process)
        return f"was stopped after {limits.ACTION_SECONDS} s"
    return f"failed ({children.ending(process.returncode)})" if process.returncode else None
