"""The agent's whole conversation with its broker."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import NoReturn

import msgspec

from tripmark.daemon import running
from tripmark.messaging.documents import Farewell
from tripmark.messaging.link import Link, LinkError, Session, client_id
from tripmark.messaging.settings import MqttConfig
from tripmark.service.records import Records
from tripmark.service.sender import Sender
from tripmark.signing import sign

_FAREWELL_SECONDS = 3


class Uplink:
    """Sends the outbox whenever the broker can be reached.

    Attributes:
        listeners: Each runs on every connection, beside the sending.
    """

    def __init__(self, config: MqttConfig, device: str, records: Records) -> None:
        self._config, self._device, self._records = config, device, records
        self.topic = partial(config.topic, device)
        self._link = Link(config, client_id(config, device, records.key), will=self.topic("online"))
        self._session: Session | None = None
        self.sender = Sender(records.store, self.topic)
        self.listeners: list[Callable[[Session], Awaitable[NoReturn]]] = []

    @property
    def state(self) -> str:
        """For people."""
        denials = "".join(f"; it denies {topic} ({why})" for topic, why in self.sender.denied.items())
        return f"{self._config.url} {self._link.trouble or 'is connected'}{denials}"

    async def run(self) -> NoReturn:
        await self._link.keep(self._use)

    async def leave(self) -> None:
        """Send what is left if that is quick, and tell operations that this silence is meant."""
        if (session := self._session) is None:
            return
        mark = self._records.mark
        document = msgspec.json.encode(Farewell(self._device, mark.series, mark.sequence))
        with suppress(LinkError):
            await session.during(self.sender.idle.wait(), _FAREWELL_SECONDS)
        with suppress(LinkError):
            session.publish(self.topic("farewell"), sign("farewell", document, self._records.key))
            await session.during(
                session.publish(self.topic("online"), b"false", retain=True), _FAREWELL_SECONDS
            )
            await session.leave()

    async def _use(self, session: Session) -> None:
        self._session = session
        try:
            session.publish(self.topic("online"), b"true", retain=True)
            async with running(
                self.sender.run(session), *(each(session) for each in self.listeners)
            ) as tasks:
                await next(asyncio.as_completed(tasks))
        finally:
            self._session = None
