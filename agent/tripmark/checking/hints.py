"""Looks for an innocent likeness in a failure. A hint changes the wording, and never the verdict."""

from itertools import pairwise
from typing import Protocol

import numpy as np

from tripmark.bundle.container import Bundle, Frame
from tripmark.checking.comparison import Reading
from tripmark.checking.provenance import exported_precision
from tripmark.checking.reading import View
from tripmark.checking.values import read_values
from tripmark.errors import InputError
from tripmark.files import PathLike
from tripmark.runners import Array
from tripmark.terms import PRECISIONS, Precision

_SAME_TRIGGER_PIXELS = 8.0  # Rounding moves a box by less.
_SLIGHT_SHIFT = 0.02  # Of a score, or of a corner in pixels. Other colors move some trigger by more.


class Ask(Protocol):
    """Asks the target again. Says whether it passed, and gives its answers if they could be judged."""

    def __call__(self, precision: Precision, *, swap_channels: bool = False) -> tuple[bool, View | None]: ...


def find(bundle: Bundle, precision: Precision, seen: View, ask: Ask) -> str | None:
    """A hint for the failed answers `seen`. One is given only if the target passes once it is allowed for."""
    if coarser := _rounding(bundle, precision, seen, ask):
        return (
            f"it looks like rounding to {coarser}, at which it passes: "
            f"if you deployed {coarser}, give that as the precision"
        )
    colored = bundle.manifest.model.input.channels != "gray"
    if colored and not _is_slight(_shifts(bundle, precision, seen)) and ask(precision, swap_channels=True)[0]:
        return "it looks like swapped color channels (RGB and BGR): with red and blue exchanged, it passes"
    return None


def origin(sha256: str, bundle: Bundle, precision: Precision, state_dir: PathLike | None) -> str | None:
    """A hint for a file that is not the signed one, if it was exported from that on this machine."""
    try:
        exported = exported_precision(state_dir, sha256, bundle.manifest.model.sha256)
    except (InputError, OSError, RuntimeError):  # No key, or no home folder. The failure must still go out.
        return None
    if exported is None:
        return None
    likeness = "it looks like a coarser precision: " * (
        PRECISIONS.index(exported) > PRECISIONS.index(precision)
    )
    return f"{likeness}the file was exported from the signed one at {exported}, so enroll it"


def _rounding(bundle: Bundle, precision: Precision, seen: View | None, ask: Ask) -> Precision | None:
    """The first coarser precision at which the target passes, if it is rough at each one before."""
    for finer, coarser in pairwise(PRECISIONS[PRECISIONS.index(precision) :]):
        if not (seen and _is_rough(_shifts(bundle, finer, seen), bundle.frames_for(finer)[0], seen.reading)):
            break
        passed, seen = ask(coarser)
        if passed:
            return coarser
    return None


def _shifts(bundle: Bundle, precision: Precision, seen: View) -> list[Array]:
    """For each frame, triggers × 5: how far the score and each corner moved, or NaN where not shown."""
    shifts = []
    for frame, answer in zip(bundle.frames_for(precision), seen.observations, strict=True):
        known = frame.expected.columns
        values = read_values(frame.expected, answer, bundle.manifest.model.input, _SAME_TRIGGER_PIXELS)
        rows = np.column_stack([values.scores - known.scores, values.boxes - known.boxes])
        shifts.append(rows[: len(frame.expected.triggers)])
    return shifts


def _is_slight(shifts: list[Array]) -> bool:
    sizes = np.abs(np.concatenate(shifts))
    return bool(np.isfinite(sizes).any() and np.nanmax(sizes) < _SLIGHT_SHIFT)


def _is_rough(shifts: list[Array], frame: Frame, reading: Reading) -> bool:
    """Whether most triggers moved by different amounts in the first two twins.

    Slightly changed weights pass at a coarser precision too, so passing there is no sign of rounding. But
    twins are almost one image: changed weights move both alike, and rounding moves each its own way.
    """
    known, count = frame.expected.columns, len(frame.expected.triggers)
    if [len(part) for part in shifts[:2]] != [count, count]:
        return False
    gaps = np.abs(shifts[0] - shifts[1])
    rough = gaps[:, 0] > known.score_tolerances[:count] + reading.score_step
    rough |= gaps[:, 1:].max(axis=1) > known.box_tolerances[:count] + 2 * reading.box_step
    return bool(rough.sum() > np.isfinite(gaps[:, 1]).sum() / 2)
