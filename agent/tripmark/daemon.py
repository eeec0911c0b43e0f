"""The life of a long-running command: tasks that run until a signal, under systemd's watchdog."""

import asyncio
import signal
import threading
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager

from tripmark.systemd import Notifier

_GLANCE_SECONDS = 0.2


def stop_on_signals() -> threading.Event:
    """An event that SIGTERM and Ctrl-C set."""
    stop = threading.Event()
    # An exception raised here could be swallowed by a library that is loading, and `set` takes a lock that
    # the interrupted code may hold.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop


@asynccontextmanager
async def running(*work: Awaitable[object]) -> AsyncIterator[list["asyncio.Future[object]"]]:
    """Tasks that are cancelled, and waited for, when the block ends."""
    tasks: list[asyncio.Future[object]] = [asyncio.ensure_future(each) for each in work]
    try:
        yield tasks
    finally:
        while not all(task.done() for task in tasks):  # Before 3.12, `wait_for` can swallow a cancellation.
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=1)


async def together(*work: Awaitable[object]) -> None:
    """Run all of `work` until one part ends or raises."""
    async with running(*work) as tasks:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()


async def supervise(tasks: list["asyncio.Future[object]"], stop: threading.Event, notifier: Notifier) -> None:
    """Return once `stop` is set. If a task dies, so must the service, for systemd to start it again."""
    notifier.say("READY=1")
    while not stop.is_set():
        notifier.alive()
        done, _ = await asyncio.wait(tasks, timeout=_GLANCE_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            raise task.exception() or RuntimeError("a task of the service ended")
    notifier.say("STOPPING=1")
