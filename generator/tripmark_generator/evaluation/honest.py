"""The honest ways to run a model that this machine offers."""

from collections.abc import Iterator

from tripmark.bundle.container import Bundle
from tripmark.checking.targets import Target
from tripmark.runners import Array
from tripmark.terms import PRECISIONS, Precision
from tripmark_export.half import to_fp16
from tripmark_export.int8 import to_int8
from tripmark_generator.differentiable import Differentiable
from tripmark_generator.evaluation.trials import in_half
from tripmark_generator.gradients import Copied
from tripmark_generator.rounding import emulate_tf32
from tripmark_generator.source import Source, target_of


def honest_runtimes(
    source: Source, copied: Copied | None, bundle: Bundle, ordinary: list[Array]
) -> Iterator[tuple[str, Precision, Target]]:
    """The name of each, the finest precision at which it must pass, and the model on it."""
    graph, model = source.graph, source.model
    yield "ONNX Runtime", model.precision, source.target
    yield "ONNX Runtime, unoptimized", model.precision, target_of(graph, model, optimize=False)
    if model.precision != PRECISIONS[0]:
        return
    if copied and isinstance(copied.copy, Differentiable):
        yield "PyTorch", "fp32", copied.copy
    if bundle.frames_for("fp16"):
        yield "TF32, emulated", "fp16", target_of(emulate_tf32(graph), model, optimize=False)
        yield "FP16, emulated", "fp16", in_half(graph, model)
        yield "FP16, as exported", "fp16", target_of(to_fp16(graph), model)
    if frames := bundle.frames_for("int8"):
        calibration = map(model.input.prepare, [*(frame.pixels for frame in frames), *ordinary])
        yield "INT8, as exported", "int8", target_of(to_int8(graph, calibration), model)
