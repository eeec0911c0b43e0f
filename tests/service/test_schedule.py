from datetime import datetime, timedelta
from pathlib import Path

import pytest

from tests.support.field import REPORTS
from tripmark.checking.report import unchecked
from tripmark.configs import Duration
from tripmark.service.config import DetectorConfig, Location
from tripmark.service.duty import Duty
from tripmark.service.outcome import Outcome
from tripmark.service.schedule import Schedule

FRIDAY_NOON = datetime(2027, 1, 1, 12).astimezone()


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("1s", 1), ("5m", 300), (" 5 Min ", 300), ("1h 30m", 5400), ("1.5h", 5400), ("2d", 172800)],
)
def test_intervals_have_up_to_a_tenth_of_jitter(text, seconds):
    waits = [Schedule.every(Duration.parse(text)).wait() for _ in range(100)]
    assert seconds <= min(waits) < max(waits) <= 1.1 * seconds


@pytest.mark.parametrize("text", ["", "5", "0s", "0.5s", "-5m", "5ms", "1,5h", "5m later", "1mo", "9999d"])
def test_unclear_intervals_are_refused(text):
    with pytest.raises(ValueError, match="must be"):
        Duration.parse(text)


@pytest.mark.parametrize(
    ("text", "wait"),
    [
        ("*/5 * * * *", timedelta(minutes=5)),
        ("0 12 * * 0", timedelta(days=2)),
        ("0 12 * * 7", timedelta(days=2)),
        ("0 12 * * 1-5", timedelta(days=3)),
        ("0 12 * * SAT-SUN", timedelta(days=1)),
        ("0 12 * * 2,4", timedelta(days=4)),
        ("0 12 * * */3", timedelta(days=1)),
        ("0 12 3 * 2", timedelta(days=2)),  # The 3rd or a Tuesday, whichever comes first.
        ("0 12 20 * 2", timedelta(days=4)),
    ],
)
def test_cron_means_what_it_means_in_cron(text, wait):
    assert Schedule.cron(text).until(1, FRIDAY_NOON) == wait.total_seconds()


@pytest.mark.parametrize("text", ["* * * *", "61 * * * *", "* * * * 8", "0 0 30 2 *"])
def test_impossible_cron_lines_are_refused(text):
    with pytest.raises(ValueError, match="cron"):
        Schedule.cron(text)


def test_cron_has_jitter_and_knows_its_second_firing():
    weekdays = Schedule.cron("0 12 * * 1-5")
    assert weekdays.until(2, FRIDAY_NOON) == timedelta(days=4).total_seconds()
    extra = [weekdays.wait() - weekdays.until(1) for _ in range(100)]
    assert 0 <= min(extra) < 3 < max(extra) <= 6.1


def test_a_running_copy_gets_its_grace_again_after_an_update():
    config = DetectorConfig(
        "ships", Path("pub"), releases=Path("r"), model=Location("unix:s"), every=Duration(60)
    )
    duty, away = Duty(config), unchecked("application-unreachable", "it is not running", "application")
    steps = [(REPORTS["pass"], "old"), (away, "old"), (away, "new"), (REPORTS["pass"], "new"), (away, "new")]
    reported = [duty.end(Outcome(report, {}, None, install), []) for report, install in steps]
    assert reported == [True, True, False, True, True]
