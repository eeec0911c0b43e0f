"""The agent's whole conversation with its broker."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import NoReturn

import msgspec

from tripmark.daemon import together
from tripmark.messaging.documents import Farewell
from tripmark.messaging.link import Link, LinkError, Session, client_id
from tripmark.messaging.settings import MqttConfig
from tripmark.service.records import Records
from tripmark.service.sender import Sender
from tripmark.signing import sign

_log = logging.getLogger(__name__)

_FAREWELL_SECONDS = 3


class Uplink:
    """Sends the outbox whenever the broker can be reached.

    Attributes:
        obey: If set, it runs on every connection, which then receives the topic of orders.
    """

    def __init__(self, config: MqttConfig, device: str, records: Records) -> None:
        self._config, self._device, self._records = config, device, records
        self.topic = partial(config.topic, device)
        self._link = Link(config, client_id(config, device, records.key), will=self.topic("online"))
        self._session: Session | None = None
        self.sender = Sender(records.store, self.topic)
        self.obey: Callable[[Session], Awaitable[None]] | None = None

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
        # Orders come as soon as the device is online, so it must be listening by then.
        if self.obey and (denial := await session.subscribe([self.topic("order")])):
            _log.error("the broker denied the subscription to %s (%s)", self.topic("order"), denial)
        session.publish(self.topic("online"), b"true", retain=True)
        self._session = session
        try:
            await together(self.sender.run(session), *([self.obey(session)] if self.obey else []))
        finally:
            self._session = None
