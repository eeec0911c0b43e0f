"""The behavior check: send a bundle's frames to a target and judge the answers."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tripmark.bundle.container import Bundle
from tripmark.checking import hints
from tripmark.checking.comparison import compare
from tripmark.checking.explanation import explain
from tripmark.checking.reading import View, require_threshold, view
from tripmark.checking.report import PASSED, Check
from tripmark.checking.targets import Observation, RunnerTarget, Target
from tripmark.detection.detections import Detections
from tripmark.errors import BadAnswerError, CannotCheckError, TripmarkError, describe, masked, one_line
from tripmark.runners import Array
from tripmark.terms import Level, Precision

_QUOTED_CHARACTERS = 300


@dataclass(frozen=True)
class Behavior:
    """The outcome of asking a target.

    Attributes:
        queries: How many frames were sent.
        seen: The answers as they were judged, if it came to that. They are secret.
        runtime: What computed them, as far as the target says.
    """

    check: Check
    queries: int = 0
    seen: View | None = field(default=None, repr=False)
    runtime: str | None = None

    @property
    def observed(self) -> Level | None:
        """The level at which the answers were judged."""
        return self.seen.level if self.seen else None


def check_behavior(
    bundle: Bundle,
    target: Target,
    precision: Precision,
    observe: Level | None = None,
    threshold: float | None = None,
    *,
    hint: bool = True,
) -> Behavior:
    """Ask `target` about the frames of one precision. Whatever goes wrong ends in `fail` or `error`.

    Without a `threshold`, the one that the target declares is used, or else the bundle's. Without
    `hint`, a failure is not followed by more queries for its likely cause.
    """
    interview = _Interview(bundle, target, observe, threshold)
    behavior = interview.ask(precision)
    check = behavior.check
    if hint and check.status == "fail" and behavior.seen:
        check = check.adding(hints.find(bundle, precision, behavior.seen, interview.ask_again))
    return Behavior(check, interview.queries, behavior.seen, behavior.runtime)


def check_from_error(error: Exception) -> Check:
    """What it means for a check that asking the detector raised `error`."""
    if isinstance(error, BadAnswerError):
        return Check("fail", "bad-answer", describe(error))
    if isinstance(error, CannotCheckError):
        return Check("error", error.cause, describe(error))
    text = describe(error)[:_QUOTED_CHARACTERS]
    if not isinstance(error, TripmarkError):
        text = masked(text)
    return Check("error", "query-failed", f"the detector could not be asked: {text}")


@dataclass
class _Interview:
    """The questions of one check, counted."""

    bundle: Bundle
    target: Target
    observe: Level | None
    threshold: float | None
    queries: int = 0

    def ask(self, precision: Precision, *, swap_channels: bool = False) -> Behavior:
        frames = self.bundle.frames_for(precision)
        if not frames:
            reason = f"the bundle has no frames for {precision}"
            return Behavior(Check("error", "precision-unavailable", reason))
        answers = []
        try:
            for frame in frames:
                self.queries += 1
                answers.append(self._places(frame.pixels[..., ::-1] if swap_channels else frame.pixels))
            declared = getattr(self.target, "threshold", None) if self.threshold is None else self.threshold
            places = [
                _judge(self.bundle, precision, list(place), self.observe, declared)
                for place in zip(*answers, strict=True)
            ]
            check, seen = next((place for place in places if place[0].status != "pass"), places[0])
            runtime = getattr(getattr(self.target, "runner", self.target), "runtime", None)
        except Exception as error:
            return Behavior(check_from_error(error))
        return Behavior(check, seen=seen, runtime=one_line(runtime) if runtime else None)

    def _places(self, pixels: Array) -> list[Observation]:
        target = self.target
        return target.observe_places(pixels) if isinstance(target, RunnerTarget) else [target.observe(pixels)]

    def ask_again(self, precision: Precision, *, swap_channels: bool = False) -> tuple[bool, View | None]:
        behavior = self.ask(precision, swap_channels=swap_channels)
        return behavior.check.status == "pass", behavior.seen


def _judge(
    bundle: Bundle,
    precision: Precision,
    answers: Sequence[Observation],
    observe: Level | None,
    declared: float | None,
) -> tuple[Check, View]:
    manifest, frames = bundle.manifest, bundle.frames_for(precision)
    threshold = manifest.threshold if declared is None else declared
    seen = view(frames, answers, observe, threshold)
    rounded = seen.reading.score_step > 0
    require_threshold("detections" if rounded else seen.level, threshold, manifest.threshold)
    comparisons = [
        compare(frame.expected, observation, manifest.model.input, seen.reading)
        for frame, observation in zip(frames, seen.observations, strict=True)
    ]
    if all(comparison.matches for comparison in comparisons):
        if rounded:
            require_threshold("labels", threshold, manifest.threshold, "the scores are rounded, and ")
        return PASSED, seen
    reason = explain(comparisons, manifest.model.classes)
    if declared is None and isinstance(answers[0], Detections):
        reason += f"; no threshold was declared, so the bundle's {threshold:g} was assumed"
    return Check("fail", "behavior-changed", reason), seen
