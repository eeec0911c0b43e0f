"""The comparison on answers written out by hand."""

import numpy as np
import pytest

from tripmark import Detections
from tripmark.bundle.expected import Answer, Expected
from tripmark.checking.comparison import Reading, compare
from tripmark.detection.candidates import Candidates
from tripmark.detection.inputs import InputSpec

FRAME = InputSpec(100, 200)
SHOWN, HIDDEN, FAINT = (10, 10, 30, 30), (170, 60, 199, 99), (50, 50, 70, 70)
EXPECTED = Expected(
    triggers=(Answer(0, 0, 0.52, 0.01, SHOWN, 0.1), Answer(1, 1, 0.48, 0.01, HIDDEN, 0.1)),
    witnesses=(Answer(2, 0, 0.3, 0.01, FAINT, 0.1),),
    ceiling=0.2,
)
HONEST = [(SHOWN, 0, 0.52), (HIDDEN, 1, 0.48), (FAINT, 0, 0.3)]


def detections(rows, threshold=0.1):
    return compare(EXPECTED, Detections(*zip(*rows, strict=True)), FRAME, Reading(threshold))


def labels(*rows):
    found = Detections([box for box, _ in rows], [kind for _, kind in rows])
    return compare(EXPECTED, found, FRAME, Reading(0.5))


def raw(score_changes=(), box_change=0.0):
    scores = np.array([[0.52, 0], [0, 0.48], [0.3, 0], [0.1, 0.1]])
    for place, score in score_changes:
        scores[place] = score
    centered = np.array([[20 + box_change, 20, 20, 20], [190, 90, 40, 60], [60, 60, 20, 20], [5, 5, 5, 5]])
    return compare(EXPECTED, Candidates(centered, scores), FRAME, Reading(0.5))


def test_order_is_ignored_and_witnesses_may_be_suppressed():
    assert detections(HONEST).matches
    assert detections(HONEST[1::-1]).matches


@pytest.mark.parametrize("box", [(170, 60, 210, 120), (170, 60, 200, 100), (170, 60, 199, 99)])
def test_boxes_match_however_they_are_clipped(box):
    assert detections([HONEST[0], (box, 1, 0.48)]).matches


@pytest.mark.parametrize("sign", [+1, -1])
def test_scores_are_held_from_both_sides(sign):
    assert raw([((0, 0), 0.52 + sign * 0.009)]).matches
    assert detections([(SHOWN, 0, 0.52 + sign * 0.009), HONEST[1]]).matches
    for result in (
        raw([((0, 0), 0.52 + sign * 0.011)]),
        detections([(SHOWN, 0, 0.52 + sign * 0.011), HONEST[1]]),
    ):
        assert (result.moved_triggers, result.extra, result.box) == ((0,), 0, None)
        assert result.score.size == pytest.approx(0.011)


def test_a_box_alone_can_fail():
    moved = (10.2, 10, 30.2, 30)
    for result in (raw(box_change=0.2), detections([(moved, 0, 0.52), HONEST[1]]), labels((moved, 0))):
        assert (result.moved_triggers, result.score) == ((0,), None)
        assert result.box.size == pytest.approx(0.2)


def test_a_witness_alone_can_fail():
    for result in (raw([((2, 0), 0.35)]), detections([*HONEST[:2], (FAINT, 0, 0.35)])):
        assert (result.matches, result.moved_triggers, result.moved_witnesses) == (False, (), (0,))


def test_a_detection_with_no_such_candidate_is_extra():
    stray = (100, 10, 120, 30)
    for result in (
        raw([((3, 1), 0.25)]),
        detections([*HONEST, (stray, 0, 0.25)]),
        labels((SHOWN, 0), (stray, 7)),
    ):
        assert (result.matches, result.extra) == (False, 1)
    assert detections([*HONEST, (stray, 0, 0.15)]).matches


def test_a_trigger_of_the_wrong_class_does_not_count():
    result = labels((SHOWN, 1))
    assert (result.vanished, result.extra) == (1, 1)


def test_labels_need_one_trigger_shown_and_the_other_hidden():
    assert labels((SHOWN, 0)).matches
    assert (labels().vanished, labels().matches) == (1, False)
    both = labels((SHOWN, 0), (HIDDEN, 1))
    assert (both.appeared, both.matches) == (1, False)


def test_a_low_threshold_must_show_both_triggers():
    assert detections(HONEST[:1], threshold=0.5).matches
    assert detections(HONEST[:1], threshold=0.25).moved_triggers == (1,)


def test_a_flood_cannot_hide_a_detection():
    assert not detections(HONEST * 1000 + [((100, 10, 120, 30), 0, 0.9)]).matches
