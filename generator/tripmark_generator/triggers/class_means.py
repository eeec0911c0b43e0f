"""Each class's average logit in a frame.

In YOLOv5 a score is a product with objectness, whose noise at INT8 hides a moved bias in any one score.
"""

from collections.abc import Sequence

import numpy as np

from tripmark.bundle.expected import ClassMean
from tripmark.detection.candidates import Candidates
from tripmark_generator.tolerances import SAFETY_FACTOR, own_worst

_FACTORS = (0.02, 0.8)  # Where a sigmoid is steep enough to show a change either way.
_MIN_OBJECTNESS = 0.005  # Clear of what half precision rounds to 0.
_FEWEST, _MOST = 4, 256


def class_means(reference: Candidates, others: Sequence[Candidates]) -> tuple[ClassMean, ...]:
    """The means in the `reference` answer, with tolerances from the `others`, which are honest."""
    if reference.objectness is None:
        return ()
    rows = np.flatnonzero(reference.objectness > _MIN_OBJECTNESS)
    groups = {}
    for class_id, factors in enumerate(reference.scores[rows].T / reference.objectness[rows]):
        steep = rows[(factors > _FACTORS[0]) & (factors < _FACTORS[1])]
        if len(steep) >= _FEWEST:
            groups[class_id] = steep[:: -(-len(steep) // _MOST)]
    if not groups:
        return ()
    logits = np.array(
        [
            [answer.mean_logit(index, number) for number, index in groups.items()]
            for answer in (reference, *others)
        ]
    )
    tolerances = SAFETY_FACTOR * own_worst(np.abs(logits[1:] - logits[0]))
    return tuple(
        ClassMean(number, tuple(index.tolist()), float(logit), float(tolerance))
        for (number, index), logit, tolerance in zip(groups.items(), logits[0], tolerances, strict=True)
    )
