"""The agent's end of `tripmark status`."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from tripmark.peers import ROOT, peer_user
from tripmark.service.standing import Standing
from tripmark.service.status import Reply, address

_log = logging.getLogger(__name__)

_MOST_CLIENTS = 32
_SECONDS = 2  # For a request to arrive, and between signs of life.


@dataclass
class Control:
    """Any local user may see the standing and ask for a check. `acknowledge` says why it could not."""

    state_dir: Path
    fingerprint: int
    standing: Callable[[], Standing]
    check: Callable[[], Awaitable[object]]
    acknowledge: Callable[[], str | None]
    _clients: int = 0

    async def listen(self) -> asyncio.AbstractServer:
        """Raises `OSError`."""
        return await asyncio.start_unix_server(self._serve, address(self.state_dir), limit=64)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._clients += 1
        with closing(writer), suppress(OSError, ValueError, asyncio.TimeoutError, asyncio.CancelledError):
            if self._clients <= _MOST_CLIENTS:
                refusal = await self._do(await asyncio.wait_for(reader.readline(), _SECONDS), writer)
                reply = Reply(os.path.realpath(self.state_dir), self.fingerprint, self.standing(), refusal)
                writer.write(msgspec.json.encode(reply) + b"\n")
        self._clients -= 1

    async def _do(self, request: bytes, writer: asyncio.StreamWriter) -> str | None:
        if request == b"check\n":
            checks = asyncio.ensure_future(self.check())
            while (await asyncio.wait([checks], timeout=_SECONDS))[1]:
                writer.write(b"\n")
                await writer.drain()
        elif request == b"acknowledge\n":
            user = peer_user(writer.get_extra_info("socket"))
            if user not in (ROOT, os.geteuid()):
                return "only the agent's user and root may acknowledge failures"
            _log.warning("user %d acknowledges the failures", user)
            return self.acknowledge()
        return None
