"""The honest ways to run a model at each precision, whose disagreement sets the tolerances."""

import torch

from tripmark.errors import InputError
from tripmark.terms import PRECISIONS, Precision
from tripmark_export.int8 import to_int8
from tripmark_generator.backgrounds import Backgrounds
from tripmark_generator.dense import Dense, DenseRuntime
from tripmark_generator.differentiable import Differentiable
from tripmark_generator.rounding import emulate_fp16, emulate_tf32

Runtime = DenseRuntime | Differentiable

_CALIBRATIONS = (2, 4)  # Mosaics of nine images each, for two quantizations with ranges of their own.


def honest_runtimes(
    dense: Dense, copy: Differentiable, backgrounds: Backgrounds
) -> dict[Precision, list[Runtime]]:
    """All but the reference, for the model's own precision and each coarser one that it can be given."""
    graph, model = dense.graph, dense.model
    runtimes: dict[Precision, list[Runtime]] = {}
    for precision in PRECISIONS[PRECISIONS.index(model.precision) :]:
        others: list[Runtime] = [dense.signed] if dense.signed else []
        if precision == "fp32":
            forms = [graph]
            others += [copy, Differentiable(graph, model, copy.device, torch.float64)]
        elif precision == "fp16":
            forms = [emulate_fp16(graph), emulate_tf32(graph)]
        else:
            calibrations = (
                [model.input.prepare(backgrounds.draw(model.input)) for _ in range(n)] for n in _CALIBRATIONS
            )
            try:
                forms = [to_int8(graph, calibration) for calibration in calibrations]
            except InputError:  # Then `export` cannot quantize it either.
                continue
        runtimes[precision] = [*(DenseRuntime.load(form, model, optimize=False) for form in forms), *others]
    return runtimes
