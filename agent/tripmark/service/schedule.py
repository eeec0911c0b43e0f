"""When a detector is checked next. Waits are given as seconds, to be counted on the monotonic clock."""

import random
import re
from collections.abc import Callable
from datetime import datetime, timedelta

from apscheduler.triggers.combining import OrTrigger
from apscheduler.triggers.cron import CronTrigger

from tripmark import limits

Schedule = Callable[[], float]
"""Gives the seconds from now until the next check."""

_JITTER = 0.1
_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
}
_AMOUNT = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([a-z]+)")
_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_WEEKDAY_RANGE = re.compile(r"(?:\*|([0-7])(?:-([0-7]))?)(?:/([1-7]))?")


def every(text: str) -> Schedule:
    """An interval such as "5m" or "1h 30m", with up to a tenth of jitter. Raises `ValueError`."""
    words = text.lower().strip()
    amounts = _AMOUNT.findall(words)
    if not amounts or _AMOUNT.sub("", words) or any(unit not in _UNITS for _, unit in amounts):
        raise ValueError(f'`every` must be a number with a unit, such as "30s", "5m" or "2h", not "{text}"')
    seconds = float(sum(float(number) * _UNITS[unit] for number, unit in amounts))
    if not limits.MIN_INTERVAL_SECONDS <= seconds <= limits.MAX_INTERVAL_SECONDS:
        raise ValueError(f'`every` must be from one second to one year, not "{text}"')
    return lambda: seconds * (1 + random.uniform(0, _JITTER))


def cron(text: str, now: Callable[[], datetime] = lambda: datetime.now().astimezone()) -> Schedule:
    """The five fields of a crontab line, in local time. Raises `ValueError`."""
    try:
        trigger = _cron_trigger(text.lower().split())
    except ValueError as error:
        raise ValueError(f'`cron` cannot be "{text}": {error}') from error

    def wait() -> float:
        moment = now()
        # Waking a moment early must not bring the same minute round again.
        due: datetime | None = trigger.get_next_fire_time(None, moment + timedelta(seconds=1))
        if due is None:
            raise ValueError(f'`cron` cannot be "{text}": that day never comes')
        return due.timestamp() - moment.timestamp()

    wait()
    return wait


def _cron_trigger(fields: list[str]) -> OrTrigger:
    if len(fields) != 5:
        raise ValueError("it needs five fields: minute, hour, day, month and weekday")
    minute, hour, day, month, weekday = fields
    weekdays = _weekday_names(weekday)
    # Cron fires on either of a day and a weekday when both are given, and APScheduler only on both.
    days = [(day, weekdays)] if "*" in (day[0], weekday[0]) else [(day, "*"), ("*", weekdays)]
    return OrTrigger(
        [CronTrigger(minute=minute, hour=hour, day=d, month=month, day_of_week=w) for d, w in days]
    )


def _weekday_names(field: str) -> str:
    """Spell weekdays out: cron counts from Sunday, and APScheduler from Monday."""
    for number, name in enumerate(_WEEKDAYS):
        field = field.replace(name, str(number))
    names: list[str] = []
    for part in field.split(","):
        match = _WEEKDAY_RANGE.fullmatch(part)
        if match is None:
            raise ValueError("weekdays go from 0 to 7, or from sun to sat")
        first, last, step = match.groups()
        start = int(first or 0)
        stop = int(last) if last else start if first and not step else 7
        if stop < start:
            stop += 7  # As in "fri-sun".
        names += [_WEEKDAYS[number % 7] for number in range(start, stop + 1, int(step or 1))]
    return ",".join(names)
