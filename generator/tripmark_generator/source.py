"""The model that a bundle is made from."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np
import onnx

from tripmark.bundle.manifest import SignedModel
from tripmark.checking.targets import RunnerTarget, decode
from tripmark.detection.candidates import Candidates
from tripmark.detection.inputs import Preprocessing
from tripmark.detection.layouts import LAYOUTS
from tripmark.errors import BadAnswerError, InputError, describe, one_line
from tripmark.files import PathLike
from tripmark.runners.model_file import ModelFile
from tripmark.runners.onnx import OnnxRunner, import_onnxruntime
from tripmark_export import graphs
from tripmark_export.loading import read_onnx
from tripmark_export.specs import function_spec, is_pytorch
from tripmark_generator.recognition import ModelOptions, class_names, input_spec, recognize

_PADDING_LEVEL = 114  # The gray of a letterbox, which every YOLO has seen.
_SCORE_SLACK = 1e-3  # A sigmoid is an approximation, and can step just outside 0 to 1.


@dataclass(frozen=True)
class Source:
    """An ONNX detector. `target` runs it exactly as the agent would, and `spec` is how it was named."""

    content: bytes
    graph: onnx.ModelProto
    model: SignedModel
    target: RunnerTarget
    spec: str = ""

    def with_class_count(
        self, count: int | None, options: ModelOptions, *, guessed: bool = False
    ) -> "Source":
        """The same with its classes named. Outputs that list detections do not show how many there are."""
        with _naming(self.model.name):
            names = class_names(self.graph, options.names, count, LAYOUTS[self.model.layout].background)
        model = msgspec.structs.replace(self.model, classes=names, more_classes=guessed)
        return replace(self, model=model, target=replace(self.target, model=model))


def load_source(spec: PathLike, options: ModelOptions | None = None) -> Source:
    """Load an ONNX file, or export a `.pt` file or a `module:function`, and work out what it is."""
    spec, options = str(spec), options or ModelOptions()
    if options.layout is not None and options.layout not in LAYOUTS:
        raise InputError(f"layout must be one of {', '.join(LAYOUTS)}, not {options.layout!r}")
    if is_pytorch(spec):
        from tripmark_export.pytorch import load_model

        graph = load_model(
            spec, size=options.size, channels=1 if options.preprocessing.channels == "gray" else 3
        )
        file = ModelFile(graph.SerializeToString())
    else:
        file, graph = read_onnx(spec)
    import_onnxruntime()  # Its absence is not the model's fault.
    name = one_line(
        Path(spec).name if function_spec(spec) is None else spec.replace("\\", "/").rpartition("/")[2]
    )
    with _naming(spec):
        source, count = _describe(file, graph, name, options)
    return replace(source, spec=spec).with_class_count(count, options)


def target_of(graph: onnx.ModelProto, model: SignedModel, *, optimize: bool = True) -> RunnerTarget:
    """`graph` on ONNX Runtime, fed and read as `model` is."""
    return RunnerTarget(OnnxRunner(ModelFile(graph.SerializeToString()), optimize=optimize), model)


@contextmanager
def _naming(model: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"model {model} {str(error).removeprefix('the model ')}") from error


def _describe(
    file: ModelFile, graph: onnx.ModelProto, name: str, options: ModelOptions
) -> tuple[Source, int | None]:
    frame = input_spec(graph, options, Preprocessing())
    try:
        runner = OnnxRunner(file)
        unknown = SignedModel(name, file.sha256, "", frame, (), ())
        outputs = RunnerTarget(runner, unknown).outputs(np.full(frame.frame_shape, _PADDING_LEVEL, np.uint8))[
            0
        ]
    except Exception as error:
        raise InputError(f"does not run: {describe(error)}") from error
    layout_name = recognize(graph, outputs, frame, options.layout)
    layout = LAYOUTS[layout_name]
    model = msgspec.structs.replace(
        unknown,
        layout=layout_name,
        input=input_spec(graph, options, layout.usual),
        output_shapes=tuple((None, *out.shape[1:]) if layout.varies else out.shape for out in outputs),
        precision=graphs.precision_of(graph.graph),
        output_names=tuple(output.name for output in graph.graph.output),
        data_files=tuple(file.data),
    )
    try:
        answer = decode(outputs, model)
    except BadAnswerError as error:
        raise InputError(f"does not run: {error}") from error
    assert answer.scores is not None
    if (np.abs(answer.scores - 0.5) > 0.5 + _SCORE_SLACK).any():
        raise InputError(
            f"has the shape of {layout_name}, but its scores are not between 0 and 1; try --layout"
        )
    count = answer.scores.shape[1] if isinstance(answer, Candidates) else None
    return Source(file.content, graph, model, RunnerTarget(runner, model)), count
