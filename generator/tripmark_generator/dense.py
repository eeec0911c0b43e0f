"""The form of a model that triggers are searched on: plain FP32, with every candidate in a fixed place."""

from collections.abc import Callable
from dataclasses import dataclass

import msgspec
import onnx

from tripmark.bundle.manifest import SignedModel
from tripmark.checking.targets import RunnerTarget
from tripmark.detection.candidates import Candidates
from tripmark.detection.detections import Detections
from tripmark.detection.inputs import InputSpec
from tripmark.detection.layouts.grid import Scale
from tripmark.runners import Array
from tripmark_generator.cutting import cut_before_choice
from tripmark_generator.floating import to_float
from tripmark_generator.source import Source, target_of

_PROBES = 12  # Backgrounds in which to look for a detection to cut by.

Draw = Callable[[InputSpec], Array]
"""Gives another frame to try the model on."""


@dataclass(frozen=True)
class DenseRuntime:
    """A runtime that is known to answer with candidates."""

    target: RunnerTarget

    @classmethod
    def load(cls, graph: onnx.ModelProto, model: SignedModel, *, optimize: bool = True) -> "DenseRuntime":
        return cls(target_of(graph, model, optimize=optimize))

    def observe(self, frame: Array) -> Candidates:
        answer = self.target.observe(frame)
        assert isinstance(answer, Candidates)
        return answer


@dataclass(frozen=True)
class Dense:
    """`reference` gives the answers that a bundle records. `signed` is the signed file, if it is another."""

    graph: onnx.ModelProto
    model: SignedModel
    reference: DenseRuntime
    class_count: int
    scales: tuple[Scale, ...]
    signed: DenseRuntime | None


def densify(source: Source, draw: Draw) -> Dense | None:
    """None if the model's candidates depend on a choice that it makes on the way, as in Faster R-CNN."""
    graph, model, probe = source.graph, source.model, draw(source.model.input)
    if model.precision != "fp32" or model.input.whole_levels:
        graph = to_float(graph)
        model = msgspec.structs.replace(model, input=msgspec.structs.replace(model.input, whole_levels=False))
    answer = source.target.observe(probe)
    if isinstance(answer, Detections):
        probes = (draw(model.input) for _ in range(_PROBES))
        probe = next((frame for frame in probes if _detects(source, frame)), probe)
        cut = cut_before_choice(source, graph, model.input, probe)
        if cut is None:
            return None
        shape = (1, *(size.dim_value for size in cut.graph.output[0].type.tensor_type.shape.dim[1:]))
        graph, model = cut, msgspec.structs.replace(model, layout="yolov8", output_shapes=(shape,))
    own = DenseRuntime(source.target)
    reference = own if graph is source.graph else DenseRuntime.load(graph, model)
    count, classes = reference.observe(probe).scores.shape
    signed = own if reference is not own and isinstance(answer, Candidates) else None
    return Dense(graph, model, reference, classes, model.scales or (Scale(0, count),), signed)


def _detects(source: Source, frame: Array) -> bool:
    answer = source.target.observe(frame)
    return isinstance(answer, Detections) and len(answer) > 0
