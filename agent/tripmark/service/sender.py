"""Carries the outbox to the broker: alerts first, and nothing counted as sent until it is accepted."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NoReturn

from tripmark import host
from tripmark.messaging.link import LinkError, Session
from tripmark.service.outbox import Lane, Message
from tripmark.service.store import Store

_log = logging.getLogger(__name__)

_RETRY_SECONDS = 30
_ANSWER_SECONDS = 60
_NOTE_SECONDS = 1  # Between writes of what was sent. A power cut makes that much arrive twice.
_DENIALS = 20  # In a row. Then it is the topic that is denied, and its lane stands back.
_STRIKES = 3  # Connections that end on one message. Some brokers deny by hanging up.


@dataclass
class _Queue:
    """How far this process has got in one lane of one outbox. It holds even if the disk cannot be written."""

    cursor: int = 0
    newest: int = 0
    denials: int = 0
    rests_until: float = 0
    retry_at: float | None = None
    accepted: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class _Flight:
    outbox: str
    lane: Lane
    id: int


class Sender:
    """Outlives connections. `topic` maps a topic's last level to the whole.

    Attributes:
        denied: For each topic whose last message was denied, the broker's reason.
    """

    def __init__(self, store: Store, topic: Callable[[str], str]) -> None:
        self._store, self._topic = store, topic
        self._queues: defaultdict[tuple[str, Lane], _Queue] = defaultdict(_Queue)
        self._flights: dict[asyncio.Future[str | None], _Flight] = {}
        self._stirred = asyncio.Event()
        self._strikes: tuple[_Flight | None, int] = None, 0
        self._noted = self._answered = 0.0
        self._damaged = store.damaged
        self.denied: dict[str, str] = {}
        self.idle = asyncio.Event()

    def wake(self) -> None:
        """There is a new message."""
        self.idle.clear()
        self._stirred.set()

    def send_again(self, series: str, ranges: Sequence[tuple[int, int]]) -> None:
        """Queue these numbers once more, as far as they are still kept."""
        self._note()
        for outbox in self._store.outboxes.values():
            with self._store.guarded(), outbox.transaction():
                for first, last in ranges:
                    outbox.send_again(series, first, last)
        for queue in self._queues.values():
            queue.retry_at = 0
        self.wake()

    async def run(self, session: Session) -> NoReturn:
        try:
            while True:
                self._stirred.clear()
                self._collect()
                self._fill(session)
                if not self._flights or host.uptime() - self._noted > _NOTE_SECONDS:
                    self._note()
                (self.idle.clear if self._flights else self.idle.set)()
                if self._flights and host.uptime() - self._answered > _ANSWER_SECONDS:
                    raise LinkError("has stopped acknowledging messages")
                timer = asyncio.get_running_loop().call_later(1, self._stirred.set)
                await self._stirred.wait()
                timer.cancel()
        finally:
            self._collect()
            self._recall()
            self._note()

    def _fill(self, session: Session) -> None:
        now = host.uptime()
        if not self._flights:
            self._answered = now
        if self._damaged != self._store.damaged:  # A new file counts its ids from the start.
            self._damaged = self._store.damaged
            self._queues.clear()
            self._flights.clear()
        # After a connection that ended unanswered, one message at a time shows which is to blame.
        window = 1 if self._strikes[1] else session.window
        for lane in Lane:
            for name, outbox in self._store.outboxes.items():
                queue, room = self._queues[name, lane], window - len(self._flights)
                if room <= 0 or now < queue.rests_until:
                    continue
                with self._store.guarded():
                    due = outbox.due(lane, queue.cursor, room)
                    if not (due or self._flights) and queue.retry_at is not None and now >= queue.retry_at:
                        self._note()
                        queue.retry_at, queue.newest, due = None, 0, outbox.due(lane, 0, room)
                    if lane == Lane.REPORTS and due and not self._strikes[1]:
                        # The present goes ahead of a backlog, or operations would take the past for it.
                        newest = outbox.newest_due(lane)
                        if newest.id > max(queue.newest, due[0].id):
                            self._launch(session, name, lane, newest)
                            queue.newest, due = newest.id, due[: room - 1]
                    for message in due:
                        queue.cursor = message.id
                        if message.id != queue.newest:
                            self._launch(session, name, lane, message)

    def _launch(self, session: Session, outbox: str, lane: Lane, message: Message) -> None:
        reply = session.publish(self._topic(lane.leaf), message.payload)
        reply.add_done_callback(lambda _: self._stirred.set())
        self._flights[reply] = _Flight(outbox, lane, message.id)

    def _collect(self) -> None:
        for reply in [reply for reply in self._flights if reply.done()]:
            flight, denial = self._flights.pop(reply), reply.result()
            self._answered, self._strikes = host.uptime(), (None, 0)
            if denial:
                self._deny(flight, denial, 1)
            else:
                queue = self._queues[flight.outbox, flight.lane]
                queue.accepted.append(flight.id)
                queue.denials = 0
                self.denied.pop(self._topic(flight.lane.leaf), None)

    def _deny(self, flight: _Flight, reason: str, weight: int) -> None:
        queue, topic = self._queues[flight.outbox, flight.lane], self._topic(flight.lane.leaf)
        if self.denied.get(topic) != reason:
            _log.error("the broker denied a message on %s (%s); it is kept and tried again", topic, reason)
        self.denied[topic] = reason
        later = host.uptime() + _RETRY_SECONDS
        queue.retry_at = later if queue.retry_at is None else queue.retry_at
        queue.denials += weight
        if queue.denials >= _DENIALS:
            queue.denials, queue.rests_until = 0, later

    def _recall(self) -> None:
        """Take back what was on its way when the connection ended."""
        flights = list(self._flights.values())
        self._flights.clear()
        if flights:
            count = self._strikes[1] + 1 if self._strikes[0] == flights[0] else 1
            self._strikes = (flights[0], count) if count < _STRIKES else (None, 0)
            if count == _STRIKES:
                self._deny(flights.pop(0), "it hangs up", _DENIALS // 2)
        for flight in flights:
            queue = self._queues[flight.outbox, flight.lane]
            queue.cursor, queue.newest = min(queue.cursor, flight.id - 1), 0

    def _note(self) -> None:
        self._noted = host.uptime()
        for (name, lane), queue in self._queues.items():
            with suppress(KeyError), self._store.guarded():
                if queue.accepted:
                    with (outbox := self._store.outboxes[name]).transaction():
                        outbox.sent([(lane, number) for number in queue.accepted])
            queue.accepted.clear()
