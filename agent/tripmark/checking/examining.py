"""Operations' side of a challenge: choose a seed, work out the right answer, and judge the one that comes."""

import secrets
import time
from dataclasses import dataclass, field

import numpy as np

from tripmark.bundle.container import Bundle, Frame
from tripmark.bundle.expected import Answer, Expected
from tripmark.bundle.manifest import Slack
from tripmark.checking.answering import FLOOR, unseal
from tripmark.checking.comparison import Comparison, compare
from tripmark.checking.explanation import explain
from tripmark.checking.reading import require_threshold, view
from tripmark.checking.report import PASSED, Check
from tripmark.checking.targets import Observation, Target
from tripmark.checking.variation import vary
from tripmark.detection.boxes import clip, overlap
from tripmark.detection.candidates import Candidates
from tripmark.detection.detections import Detections
from tripmark.detection.nms import MIN_NMS_OVERLAP, suppress
from tripmark.errors import BadAnswerError, CannotCheckError, InputError, describe
from tripmark.terms import PRECISIONS, Precision

SEED_BYTES = 16
_ENOUGH = 4  # Detections that every honest copy must show. A seed with fewer is drawn again.
_SEARCH_SECONDS, _MOST_SEEDS = 0.4, 64
# Where the model does its own NMS, its rivals cannot be known, and rounding may keep one of those instead.
_UNKNOWN_RIVALS = 0.25


@dataclass(frozen=True)
class Exam:
    """One challenge, to be used once.

    Attributes:
        precision: The coarsest at which the device may answer.
        labels: It may answer without scores, or with rounded ones.
        right: The signed model's own answer.
    """

    bundle: Bundle
    seed: bytes
    precision: Precision
    labels: bool
    right: Observation = field(repr=False)

    def judge(self, sealed: bytes) -> Check:
        """The verdict on a device's sealed answer. What the operator did not allow gives `error`."""
        try:
            comparison = self._compare(sealed)
        except BadAnswerError as error:
            return Check("fail", "bad-answer", describe(error))
        except CannotCheckError as error:
            return Check("error", error.cause, describe(error))
        wrong = len(comparison.moved_triggers) + len(comparison.moved_witnesses) + comparison.extra
        if wrong <= _UNKNOWN_RIVALS * self.demanded * isinstance(self.right, Detections):
            return PASSED
        return Check("fail", "behavior-changed", explain([comparison], self.bundle.manifest.model.classes))

    @property
    def demanded(self) -> int:
        """How many detections every honest copy shows, whatever its threshold."""
        threshold = self.bundle.manifest.threshold
        return sum(t.score - t.score_tolerance > threshold for t in self._expected(self.precision).triggers)

    def _compare(self, sealed: bytes) -> Comparison:
        manifest, given = self.bundle.manifest, unseal(self.bundle, self.seed, sealed)
        # What a device says of itself may tighten the test, and never loosen it.
        if PRECISIONS.index(given.precision) > PRECISIONS.index(self.precision):
            reason = f"the device runs at {given.precision}, and only {self.precision} is allowed"
            raise CannotCheckError("precision-unavailable", reason)
        expected = self._expected(
            given.precision if given.precision in manifest.challenge else self.precision
        )
        frame = Frame(self.precision, self.bundle.frames[0].pixels, expected)
        seen = view([frame], [given.found], None, given.threshold)
        unscored = seen.level == "labels"
        if unscored and len(given.found) and not self.labels:
            raise CannotCheckError(
                "level-unavailable", "the device shows no scores or rounded ones, and that is not allowed"
            )
        require_threshold(
            "labels" if given.found.scores is None else "detections", given.threshold, manifest.threshold
        )
        return compare(expected, given.found, manifest.model.input, seen.reading)

    def _expected(self, precision: Precision) -> Expected:
        manifest = self.bundle.manifest
        slack, floor = manifest.challenge[precision], FLOOR * manifest.threshold
        known = above(self.right, max(floor - slack.score, floor / 2))
        best = suppress(self.right, floor) if isinstance(self.right, Candidates) else above(self.right, floor)
        # Applications differ in their NMS, so a box that touches a better one need not be shown.
        touching = overlap(best.boxes[:, None], best.boxes) > MIN_NMS_OVERLAP / 2
        alone = ~np.tril(touching, -1).any(axis=1)
        ceiling = max(floor, floor / 2 + slack.score)
        return Expected(self._answers(best, slack, alone), self._answers(known, slack), ceiling)

    def _answers(self, found: Detections, slack: Slack, chosen: object = slice(None)) -> tuple[Answer, ...]:
        assert found.scores is not None
        table = np.column_stack(
            [found.classes, found.scores, clip(found.boxes, self.bundle.manifest.model.input)]
        )
        rows = table[chosen].tolist()  # type: ignore[call-overload]
        return tuple(
            Answer(0, int(kind), score, slack.score, tuple(box), slack.box) for kind, score, *box in rows
        )


def set_exam(
    bundle: Bundle, signed: Target, precision: Precision | None = None, labels: bool = False
) -> Exam:
    """A new challenge. `signed` runs the signed model; `precision` is by default `fp16`, or that model's own.

    Raises:
        InputError: The bundle has no tolerance for challenges at this precision.
        CannotCheckError: No seed gave a frame in which the model surely detects something.
    """
    precision = challenge_precision(bundle, precision)
    best, deadline = None, time.monotonic() + _SEARCH_SECONDS
    for _ in range(_MOST_SEEDS):
        seed = secrets.token_bytes(SEED_BYTES)
        exam = Exam(bundle, seed, precision, labels, signed.observe(vary(bundle.frames, seed)))
        best = max(exam, best or exam, key=lambda each: each.demanded)
        if best.demanded >= _ENOUGH or (best.demanded and time.monotonic() > deadline):
            break
    if not (best and best.demanded):
        raise CannotCheckError("no-challenge", f"the model detects nothing in {_MOST_SEEDS} varied frames")
    return best


def challenge_precision(bundle: Bundle, wanted: Precision | None) -> Precision:
    """Raises `InputError` if the bundle cannot be challenged at it."""
    precision = wanted or max("fp16", bundle.manifest.model.precision, key=PRECISIONS.index)
    if precision not in bundle.manifest.challenge:
        raise InputError(f"bundle {bundle.id} has no tolerance for challenges at {precision}")
    return precision


def above(observation: Observation, floor: float) -> Detections:
    """Every class of every box that scores over `floor`, best first."""
    if isinstance(observation, Candidates):
        rows, classes = np.nonzero(observation.scores > floor)
        observation = Detections(observation.corners(rows), classes, observation.scores[rows, classes])
    assert observation.scores is not None
    order = np.argsort(-observation.scores)[: np.count_nonzero(observation.scores > floor)]
    return Detections(observation.boxes[order], observation.classes[order], observation.scores[order])
