"""What a tampering does to a model's everyday work."""

from dataclasses import dataclass
from itertools import islice

from tripmark.checking.targets import Target
from tripmark.detection.detections import Detections
from tripmark.errors import BadAnswerError
from tripmark.runners import Array
from tripmark_generator.backgrounds import Backgrounds
from tripmark_generator.ordinary import detected, ordinary_frames, survivors
from tripmark_generator.source import Source

_SURVEYED, _KEPT = 16, 3


@dataclass(frozen=True, eq=False)
class Everyday:
    """A few ordinary images, and what the signed model detects in them."""

    frames: list[Array]
    found: list[Detections]
    threshold: float

    @classmethod
    def survey(cls, source: Source, backgrounds: Backgrounds, threshold: float) -> "Everyday":
        """Takes the images with the most objects."""
        frames = islice(ordinary_frames(backgrounds, source.model.input), _SURVEYED)
        pairs = [(pixels, detected(source.target.observe(pixels), threshold)) for pixels in frames]
        kept = sorted(pairs, key=lambda pair: -len(pair[1]))[:_KEPT]
        return cls([pixels for pixels, _ in kept], [found for _, found in kept], threshold)

    @property
    def has_objects(self) -> bool:
        return any(map(len, self.found))

    def effect(self, target: Target) -> float:
        """The fraction of the detections, of both models together, that the other model does not have."""
        same = total = 0
        for pixels, before in zip(self.frames, self.found, strict=True):
            try:
                after = detected(target.observe(pixels), self.threshold)
            except BadAnswerError:
                return 1.0
            same += int(survivors(before, after).sum() + survivors(after, before).sum())
            total += len(before) + len(after)
        return 1 - same / total if total else 0.0
