"""When a detector is checked next. Waits are given as seconds, to be counted on the monotonic clock."""

import random
import re
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone

from apscheduler.triggers.base import BaseTrigger
from apscheduler.triggers.combining import OrTrigger
from apscheduler.triggers.cron import CronTrigger
from apscheduler.triggers.interval import IntervalTrigger

_JITTER = 0.1  # Of an interval, or of cron's minute. It keeps a fleet from reporting all at once.
_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_WEEKDAY_RANGE = re.compile(r"(?:\*|([0-7])(?:-([0-7]))?)(?:/([1-7]))?")


@dataclass(frozen=True)
class Schedule:
    """A trigger that is only ever asked about the present, so a step of the clock leaves nothing to catch up.

    Attributes:
        jitter: The most seconds that are added to a wait.
        lead: Seconds to skip, so that waking a moment early does not bring the same minute round again.
    """

    trigger: BaseTrigger
    jitter: float
    lead: float = 0

    @classmethod
    def every(cls, seconds: float) -> "Schedule":
        return cls(IntervalTrigger(seconds=seconds, timezone=timezone.utc), seconds * _JITTER)

    @classmethod
    def cron(cls, text: str) -> "Schedule":
        """The five fields of a crontab line, in local time. Raises `ValueError`."""
        try:
            schedule = cls(_cron_trigger(text.lower().split()), 60 * _JITTER, lead=1)
            schedule.until(1)
        except ValueError as error:
            raise ValueError(f'`cron` cannot be "{text}": {error}') from error
        except LookupError as error:
            raise ValueError(
                f"`cron` needs a time zone with a name, such as TZ=Europe/Berlin: {error}"
            ) from error
        return schedule

    def wait(self) -> float:
        """The seconds from now until the next check."""
        return self.until(1) + random.uniform(0, self.jitter)

    def until(self, count: int, now: datetime | None = None) -> float:
        """The seconds from `now` until the trigger has fired `count` times, without jitter."""
        due = now = now or datetime.now(timezone.utc)
        for _ in range(count):
            moment = due.astimezone(timezone.utc) + timedelta(seconds=self.lead)
            due = self.trigger.get_next_fire_time(None if self.lead else moment, moment)
            if due is None:
                raise ValueError("that day never comes")
        return due.timestamp() - now.timestamp()


def _cron_trigger(fields: list[str]) -> OrTrigger:
    if len(fields) != 5:
        raise ValueError("it needs five fields: minute, hour, day, month and weekday")
    minute, hour, day, month, weekday = fields
    minute, hour = ("0" if minute == "*/60" else minute), ("0" if hour == "*/24" else hour)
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
