"""Comparing a suspect's answers with a pattern. All of it is pure."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

import msgspec
import numpy as np

from tripmark.runners import Array
from tripmark_ownership.answers import Answers
from tripmark_ownership.chance import FALSE_CLAIM, FORGER_TRIES_LOG2, chance_of
from tripmark_ownership.evidence import Evidence
from tripmark_ownership.pattern import GRID, Pattern
from tripmark_ownership.pictures import cell_means, iou, ssim

_POLARITIES = 2  # Masks are saved white on black or black on white, so each way is a try.

METHOD = (
    "The expected bits are a hash of the committed evidence, images included. A model that was not trained "
    "on them therefore matches each like a fair coin. The chance is the binomial tail, times 2 for inverted "
    "masks, times the number of copies asked about. A forger who changes a key or a pixel only draws new "
    f"bits, and is granted 2^{FORGER_TRIES_LOG2} draws. Proven means that even that chance is under 1e-9."
)


class Match(msgspec.Struct, frozen=True):
    """How many of a mark's bits came out right, and bounds on the chance of as many without the mark."""

    matched: int
    bits: int
    unrelated_chance: float
    forger_chance: float

    @classmethod
    def of(cls, read: Array, expected: Array, copies: int) -> "Match":
        matched, tries = int((read == expected).sum()), _POLARITIES * copies
        chances = [chance_of(matched, expected.size, n) for n in (tries, tries << FORGER_TRIES_LOG2)]
        return cls(matched, expected.size, *chances)

    @property
    def proven(self) -> bool:
        return self.forger_chance < FALSE_CLAIM


class Reading(msgspec.Struct, frozen=True):
    """What was found of one marked copy. Only `triggers` count.

    Attributes:
        created: The date in the commitment, which is only the claimant's word.
        ssim: Of the answers to the triggers and their pictures. Likewise `iou`.
        spatial: From the committed ordinary images. None from masks, which do not show it. Whoever has
            seen one output can copy it into another model, so it proves nothing.
        chosen_ssim: For the owner's own picture, which a forger could draw too.
        other_outputs: The spatial mark in outputs that were not committed to, and that a forger could pick.
    """

    licensee: str | None
    evidence: str
    created: datetime | None = None
    triggers: Match | None = None
    ssim: float | None = None
    iou: float | None = None
    spatial: Match | None = None
    chosen_ssim: float | None = None
    other_outputs: Match | None = None

    @property
    def forger_chance(self) -> float:
        return self.triggers.forger_chance if self.triggers else 1.0

    @property
    def proven(self) -> bool:
        return self.triggers is not None and self.triggers.proven


class Verdict(msgspec.Struct, frozen=True):
    """`licensees` names the proven copies that have one. `copies` has the best match first."""

    status: Literal["proven", "not-proven"]
    licensees: tuple[str, ...]
    unrelated_chance: float
    forger_chance: float
    method: str
    copies: tuple[Reading, ...]

    @classmethod
    def of(cls, readings: Sequence[Reading]) -> "Verdict":
        unrelated = [one.triggers.unrelated_chance if one.triggers else 1.0 for one in readings]
        ranked = tuple(readings[number] for number in np.argsort(unrelated, kind="stable"))
        names = tuple(dict.fromkeys(one.licensee for one in ranked if one.proven and one.licensee))
        status: Literal["proven", "not-proven"] = "proven" if ranked[0].proven else "not-proven"
        return cls(status, names, min(unrelated), ranked[0].forger_chance, METHOD, ranked)

    def __bool__(self) -> bool:
        return self.status == "proven"


def compare(evidence: Evidence, pattern: Pattern, answers: Answers, copies: int = 1) -> Reading:
    """Read both marks from the answers to `evidence.queries`. `copies` is how many are being tried."""
    header, chosen = evidence.header, evidence.chosen
    inverted = read_triggers(pattern, -answers.leads[: header.triggers], copies).proven
    drawn, ordinary, last = np.split(
        -answers.leads if inverted else answers.leads, np.cumsum([header.triggers, header.ordinary])
    )
    return Reading(
        header.licensee,
        evidence.digest,
        triggers=read_triggers(pattern, drawn, copies),
        ssim=_likeness(drawn, pattern.pictures),
        iou=iou(drawn > 0, pattern.pictures),
        spatial=read_spatial(pattern, Answers(ordinary, answers.masks_only), copies),
        chosen_ssim=None if chosen is None else _likeness(last, chosen[None]),
    )


def read_triggers(pattern: Pattern, leads: Array, copies: int = 1) -> Match:
    """A cell's bit is the side that most of its pixels take."""
    cells = cell_means(leads > 0, pattern.shape[0] // GRID, pattern.shape[1] // GRID) > 0.5
    return Match.of(cells, pattern.cells, copies)


def read_spatial(pattern: Pattern, answers: Answers, copies: int = 1) -> Match | None:
    """The median over the images sets aside those whose content differs between a bit's two places."""
    if answers.masks_only:
        return None
    leads = pattern.at_places(answers.leads)
    return Match.of(np.median(leads[:, 0] - leads[:, 1], 0) > 0, pattern.bits, copies)


def _likeness(leads: Array, pictures: Array) -> float:
    """Of masks, so that it is the same from probabilities and from masks alone."""
    return float(
        np.mean([ssim((lead > 0) * 1.0, one * 1.0) for lead, one in zip(leads, pictures, strict=True)])
    )
