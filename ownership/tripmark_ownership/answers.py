"""A suspect's outputs in any usual form, as one map each: how far the foreground leads, in logits."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tripmark import limits
from tripmark.errors import BadAnswerError
from tripmark.runners import Array
from tripmark_ownership.pictures import fit_map

_SURE = 1e-7  # As close as float32 comes to a probability of 1.
_ROUNDING = 0.01  # By which a quantized probability may pass 0 or 1.
_SOFT_LEVELS = 32  # More levels than this, into the upper half of a byte, are probabilities and not classes.


@dataclass(frozen=True, eq=False)
class Answers:
    """`leads` is count × height × width. From masks, it tells the side and not how sure the model is."""

    leads: Array
    masks_only: bool


def interpret(outputs: Iterable[Any], shape: tuple[int, int]) -> Answers:
    """Read logits, probabilities or masks, of any size and with the classes first or last.

    This never sees the pattern. So a wrong guess at the form can lose a mark, and cannot make one up.
    """
    leads, hard = [], []
    for output in outputs:
        lead, is_mask = _lead(_planes(output, shape))
        leads.append(fit_map(lead, shape))
        hard.append(is_mask)
    return Answers(np.stack(leads), all(hard))


def _planes(output: Any, shape: tuple[int, int]) -> Array:
    """Classes × height × width."""
    values = np.squeeze(np.asarray(output.detach().cpu() if hasattr(output, "detach") else output))
    if values.dtype.kind not in "biuf" or values.ndim not in (2, 3) or not values.size:
        raise BadAnswerError(f"an output is no segmentation: {values.dtype} of shape {list(values.shape)}")
    if not np.isfinite(values).all():
        raise BadAnswerError("an output holds NaN or infinity")
    if values.ndim == 2:
        return values[None]
    last = values.shape[1:] != shape and (values.shape[:2] == shape or values.shape[2] < values.shape[0])
    planes = np.moveaxis(values, 2, 0) if last else values
    if len(planes) > limits.MASK_CLASSES:
        raise BadAnswerError(f"an output has {len(planes):,} classes; the limit is {limits.MASK_CLASSES}")
    return planes


def _lead(planes: Array) -> tuple[Array, bool]:
    values = planes.astype(np.float64)
    if values.min() >= 0 and (values % 1 == 0).all():
        if values.max() < 128 or len(np.unique(values)) <= _SOFT_LEVELS:
            return np.where(_marked(values), 1.0, -1.0), True
        values /= 255 if values.max() <= 255 else 65535
    if values.min() >= -_ROUNDING and values.max() <= 1 + _ROUNDING:
        values = np.log((np.concatenate([1 - values, values]) if len(values) == 1 else values).clip(_SURE, 1))
    return values[0] if len(values) == 1 else values[1:].max(0) - values[0], False


def _marked(values: Array) -> Array:
    """The foreground of class numbers, of colors on black, or of one plane for each class."""
    one_hot = len(values) > 1 and ((values > 0).sum(0) == 1).all()
    return np.asarray((values[1:] if one_hot else values[:3]).any(0))
