"""The monitor's reasoning, on a clock of the test's own, so that days pass and every order can be tried."""

import itertools
import json
import random
from datetime import datetime, timezone

import msgspec
import pytest

from tests.support.fleet import Operations
from tripmark import limits
from tripmark.checking.report import Enrolled
from tripmark.errors import InputError
from tripmark.fleet import registry
from tripmark.fleet.device import Device
from tripmark.fleet.facts import Expectation, Track
from tripmark.fleet.intake import Intake
from tripmark.fleet.review import Review
from tripmark.messaging.documents import Failure
from tripmark.service.folding import summarize
from tripmark.service.outbox import Message
from tripmark.signing import sign

HOUR, DAY = 3600, 86400


class Clocked(Operations):
    def __init__(self, folder):
        super().__init__(folder, top="")
        self.db.run("PRAGMA synchronous = OFF")
        self.challenged = []
        self.now, self.listening, self.tasks = datetime.now(timezone.utc).timestamp() + 1, 0, []

    def hear(self, *messages):
        for message in messages:
            self.hear_at_once(message)

    def hear_at_once(self, *messages):
        with self.db.transaction():
            self._review(Intake(self.db, self.config, self.now).take(messages).devices.values())

    def wait(self, seconds):
        """Looks at a device only when it asked to be looked at, as the monitor does."""
        end = self.now + seconds
        while (wake := self.db.value("SELECT min(wake) FROM devices")) is not None and wake <= end:
            self.now = max(self.now, wake)
            with self.db.transaction():
                self._review(Device.select(self.db, self.now, "WHERE wake <= ?", self.now))
        self.now = end

    def _review(self, devices):
        for device in devices:
            review = Review(device, self.config, self.listening).run()
            self.tasks += review.tasks
            self.challenged += review.challenges
            device.save()


@pytest.fixture
def ops(tmp_path):
    return Clocked(tmp_path)


@pytest.fixture
def sim(ops):
    return ops.add("uav")


def summary(sim, *messages):
    return sim.signed("summary", summarize([Message("pass", "", 0, 0, payload) for _, payload in messages]))


def expect(ops, bundle, **options):
    registry.expect(ops.db, "uavs", "ships", Expectation(bundle, None, "", "", ""), **options)


def test_no_order_of_arrival_hides_a_failure_or_raises_anything_else(ops):
    for number, order in enumerate(itertools.permutations(range(4))):
        sim = ops.add(f"uav-{number}")
        reports = [sim.report(status) for status in ("pass", "fail", "fail", "pass")]
        ops.hear(*(reports[index] for index in order * 2))
        assert (ops.story(sim.name), ops.condition(sim.name)) == (["+fail"], "fail")


def test_an_honest_device_raises_nothing_through_restarts_duplicates_and_days_offline(ops, sim):
    rng = random.Random(0)
    for flight in range(20):
        sim.usual["boot"] = f"{flight:x}"
        backlog = [sim.report("error" if n % 7 == 3 else "pass", "e1") for n in range(rng.randrange(1, 60))]
        rng.shuffle(backlog)
        ops.hear(
            sim.online(), *sorted(backlog, key=lambda message: b'"error"' not in message[1]), *backlog[:9]
        )
        for _ in range(5):
            ops.wait(300)
            ops.hear(sim.report(enrolled="e1"))
        ops.hear(sim.farewell(), sim.online(False))
        ops.wait(3 * DAY)
    assert (ops.story("uav"), ops.condition("uav"), ops.tasks) == ([], "shut down", [])


def test_a_failure_is_seen_in_a_summary_and_in_a_later_pass(ops, sim):
    ops.hear(summary(sim, sim.report(), sim.report("fail")))
    other = ops.add("other")
    other.report("fail")
    ops.hear(other.report(unacknowledged=(Failure("ships", "file-changed", "5e" * 6, 1),)))
    assert ops.story("uav") == ops.story("other") == ["+fail"]


def test_an_acknowledgement_covers_what_was_seen_and_nothing_later(ops, sim):
    old = [sim.report("fail") for _ in range(3)]
    ops.hear(old[0], old[2])
    assert registry.acknowledge(ops.db, "uav") == ["fail ships"]
    ops.hear(*old, sim.report(unacknowledged=(Failure("ships", "file-changed", "5e" * 6, 3),)))
    assert (ops.story("uav"), ops.condition("uav")) == (["+fail", "-fail"], "pass")
    assert {task.sequence for task in ops.tasks} == {3}
    ops.hear(sim.report("fail"))
    assert ops.story("uav")[2:] == ["+fail"]


def test_only_a_new_highest_number_ends_silence(ops, sim):
    first, late, third = (sim.report() for _ in range(3))
    farewell = sim.farewell()
    ops.hear(first, third, farewell, sim.report(), sim.online(False))
    ops.wait(HOUR)
    ops.hear(first, late, farewell, sim.online())
    ops.wait(HOUR)
    assert ops.story("uav") == ["+silence"]
    ops.hear(sim.report())
    assert ops.story("uav") == ["+silence", "-silence"]


def test_silence_is_set_for_each_group(ops):
    registry.configure(ops.db, "satellites", silence=DAY)
    registry.configure(ops.db, "stations", silence=60, after_shutdown=600)
    satellite, station = ops.add("satellite", "satellites"), ops.add("station", "stations")
    ops.hear(satellite.report(), station.report(), station.farewell())
    ops.wait(599)
    assert ops.story("station") == []
    ops.wait(DAY - 600)
    assert (ops.story("satellite"), ops.story("station")) == ([], ["+silence"])
    ops.wait(2)
    assert ops.story("satellite") == ["+silence"]


def test_a_monitor_that_was_away_gives_the_broker_time(ops, sim):
    ops.hear(sim.report())
    ops.now = ops.listening = ops.now + DAY
    ops.wait(100)
    assert ops.story("uav") == []
    ops.wait(100)
    assert ops.story("uav") == ["+silence"]


def test_a_summary_closes_a_gap_and_an_offline_device_is_not_blamed_for_one(ops, sim):
    registry.configure(ops.db, "uavs", silence=None)
    missing = [sim.report() for _ in range(5)]
    ops.hear(sim.report(), sim.online(False))
    ops.wait(DAY)
    assert (ops.story("uav"), ops.tasks) == ([], [])
    ops.hear(sim.online())
    ops.wait(HOUR)
    assert (ops.story("uav"), ops.tasks[0].ranges) == (["+gap"], ((1, 5),))
    ops.hear(summary(sim, *missing))
    assert ops.story("uav") == ["+gap", "-gap"]


def test_gaps_are_exact_whatever_the_order():
    numbers, track = random.Random(0).sample(range(1, 200), 120), Track(1)
    for number in numbers:
        track.cover(number, number)
    missing = [number for first, last in track.gaps for number in range(first, last + 1)]
    assert missing == sorted(set(range(1, max(numbers))) - set(numbers))


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_the_first_enrollment_is_the_earliest_and_not_the_first_to_arrive(ops, sim, order):
    reports = [sim.report(), sim.report(enrolled="first"), sim.report(enrolled="second")]
    ops.hear(*(reports[index] for index in order))
    with pytest.raises(InputError, match="no enrollment first"):
        registry.approve(ops.db, "uav", "first")
    assert registry.approve(ops.db, "uav") == ["second"]
    ops.hear(sim.report(enrolled="second"), sim.report(enrolled="other", bundle="cd" * 8))
    assert ops.story("uav") == ["+enrollment", "-enrollment"]
    ops.hear(sim.report())
    assert "has been dropped" in ops.db.events("ORDER BY id DESC")[0].detail


def test_a_rollout_gets_its_time_and_a_backlog_is_not_the_present(ops, sim):
    new = "cd" * 8
    expect(ops, "ab" * 8)
    expect(ops, new, within=DAY)
    registry.configure(ops.db, "uavs", silence=None)
    ops.hear(sim.report())
    ops.wait(2 * DAY)
    backlog = [sim.report(), sim.report(cause="update-pending")]
    ops.hear(backlog[1], sim.report(bundle=new), *backlog)
    assert ops.story("uav") == []
    ops.hear(sim.report())
    assert ops.story("uav") == ["+release"]


def test_an_update_cannot_be_pending_for_ever_nor_a_release_hide_behind_another_detector(ops, sim):
    expect(ops, "cd" * 8)
    other = ops.add("other")
    for _ in range(3 * 24 * 4):
        assert ops.story("uav") == [] or sim.sequence > 2 * 24 * 4
        ops.hear(
            sim.report(cause="update-pending"), *reversed([other.report(), other.report(detector="cars")])
        )
        ops.wait(900)
    assert ops.story("uav") == ops.story("other") == ["+release"]


@pytest.mark.parametrize("reported", [0, 1])
def test_an_expected_detector_must_report_while_the_others_do(ops, sim, reported):
    expect(ops, "ab" * 8)
    ops.hear(*(sim.report() for _ in range(reported)), sim.report(detector="cars"), sim.farewell())
    ops.wait(DAY)
    for minute in range(40):
        assert ops.story("uav") == [] or minute > 20
        ops.hear(sim.report(detector="cars"))
        ops.wait(60)
    ops.hear(sim.report())
    assert ops.story("uav") == ["+silence", "-silence"]


def test_saying_offline_after_each_report_dodges_neither_challenges_nor_gaps(ops, sim):
    expect(ops, "ab" * 8)
    registry.configure(ops.db, "uavs", challenge_every=HOUR)
    sim.report("fail")
    for _ in range(5):
        ops.hear_at_once(sim.report(), sim.online(False))
        ops.wait(300)
    assert (ops.story("uav"), set(ops.challenged)) == (["+gap"], {"ships"})


def test_a_device_is_not_challenged_until_it_is_heard_after_an_outage(ops, sim):
    expect(ops, "ab" * 8)
    ops.hear(sim.report())
    ops.now = ops.listening = ops.now + 10
    registry.configure(ops.db, "uavs", challenge_every=HOUR)
    ops.wait(600)
    assert ops.challenged == []
    ops.hear(sim.report())
    assert ops.challenged == ["ships"]


def test_a_farewell_neither_covers_a_missing_report_nor_ends_silence(ops, sim):
    other = ops.add("other")
    ops.hear(sim.report(), other.report())
    sim.report("fail")
    ops.hear(sim.farewell())
    ops.wait(HOUR)
    ops.hear(other.farewell())
    assert ops.story("uav") == ops.story("other") == ["+silence"]


def test_invented_bundles_do_not_make_a_second_enrollment_the_first(ops, sim):
    expect(ops, "ab" * 8)
    ops.hear(sim.report(enrolled="first"))
    ops.hear_at_once(*(sim.report(detector="cars", bundle=f"{n}") for n in range(300)))
    ops.hear(sim.report(enrolled="second"))
    assert ops.story("uav") == ["+enrollment"]


def test_a_device_that_flaps_cannot_flood_the_events(ops, sim):
    ops.hear_at_once(*(sim.report(trouble=("full",) * (n % 2)) for n in range(1000)))
    assert len(ops.story("uav")) == 2 * limits.RECOVERIES_AN_HOUR + 1


def test_no_depth_of_nesting_raises(ops, sim):
    for depth in range(850, 1000):
        nested = sim.report()[1][:-104] + b',"x":' + b"[" * depth + b"]" * depth + b"}"
        ops.hear(("tripmark/uav/report", sign("report", nested, sim.key)), sim.report(sequence=sim.sequence))
    assert ops.story("uav") == ["+replay"]


def test_a_conflicting_report_cannot_hide_its_failure(ops, sim):
    ops.hear(sim.report(), sim.report("fail", sequence=1))
    assert ops.story("uav") == ["+replay", "+fail"]


def test_history_is_pruned_by_age_and_size_and_a_pruned_report_is_no_news(ops, sim):
    old = [sim.report(status) for status in ("fail", "pass")]
    ops.hear(*old)
    registry.acknowledge(ops.db, "uav")
    ops.wait(40 * DAY)
    ops.hear(sim.report())
    ops.wait(HOUR)
    ops.db.prune(ops.now - ops.config.keep, 1 << 30, 100)
    assert ops.stored() == 1
    ops.hear(*old)
    assert ops.story("uav") == ["-silence", "+silence"]
    ops.db.prune(0, 1, 100)
    assert ops.stored() == 0


def test_a_device_cannot_make_its_row_grow_without_limit(ops, sim):
    for n in range(400):
        ops.hear(
            sim.report("fail", f"{n}", detector=f"d{n}", series=f"{n:x}", bundle=f"{n}", reason="x" * 9000)
        )
    facts = Device.find(ops.db, 0, "uav").facts
    assert len(facts.detectors) == 2 * limits.DETECTORS + 1
    assert len(msgspec.json.encode(facts)) < 200_000


def test_a_routine_report_of_an_enrolled_application_is_under_700_bytes(sim):
    enrollment = Enrolled("e" * 16, datetime.now(timezone.utc).replace(microsecond=0), False, False)
    fields = {"scope": "application", "observed": "detections", "release": 1000, "sequence": 10**8}
    _, payload = sim.report(
        enrollment=enrollment, device="uav-3f9a1c20be47", detector="vehicles-north", **fields
    )
    assert json.loads(payload)["enrollment"]["id"] and len(payload) < 700
