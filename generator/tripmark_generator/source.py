"""The model that a bundle is made from: loading it, and recognizing what kind of detector it is."""

import ast
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from tripmark import limits
from tripmark.bundle.manifest import SignedModel
from tripmark.checking.targets import RunnerTarget
from tripmark.detection.inputs import InputSpec
from tripmark.detection.layouts import LAYOUTS
from tripmark.detection.layouts.grid import Scale
from tripmark.errors import InputError, describe, one_line
from tripmark.files import PathLike
from tripmark.runners.model_file import ModelFile
from tripmark.runners.onnx import OnnxRunner, import_onnxruntime

_DEFAULT_SIDE = 640
_PADDING_LEVEL = 114  # The gray of a letterbox, which every YOLO has seen.
_SCORE_SLACK = 1e-6  # ONNX Runtime's sigmoid is an approximation, and can step just outside 0 to 1.
_REDUCED_TYPES = (onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16, onnx.TensorProto.INT8)


@dataclass(frozen=True)
class Source:
    """An ONNX detector. `target` runs it exactly as the agent would."""

    content: bytes
    graph: onnx.ModelProto
    model: SignedModel
    scales: tuple[Scale, ...]
    target: RunnerTarget


def load_source(path: PathLike, layout: str | None = None) -> Source:
    """Load an ONNX file and work out its input, layout and classes. `layout` overrides recognition."""
    if layout is not None and layout not in LAYOUTS:
        raise InputError(f"layout must be one of {', '.join(LAYOUTS)}, not {layout!r}")
    file = ModelFile.read(path)
    try:
        return _describe(file, one_line(Path(path).name), layout)
    except InputError as error:
        raise InputError(f"model {path} {error}") from error


def _describe(file: ModelFile, name: str, layout: str | None) -> Source:
    graph = _parse(file.content)
    metadata = {entry.key: entry.value for entry in graph.metadata_props}
    if metadata.get("task", "detect") != "detect":
        kind = "a classifier" if metadata["task"] == "classify" else f"for the task `{metadata['task']}`"
        raise InputError(f"is {kind}; Tripmark needs a detector of upright boxes")
    frame = _input_spec(graph, metadata)
    probe = np.full(frame.frame_shape, _PADDING_LEVEL, np.uint8)
    import_onnxruntime()  # Its absence is not the model's fault.
    try:
        runner = OnnxRunner(file)
        outputs = runner.run(frame.prepare(probe))
    except Exception as error:
        raise InputError(f"does not run: {describe(error)}") from error

    shapes = tuple(np.shape(output) for output in outputs)
    layout = _recognize(outputs, frame, layout)
    scores = LAYOUTS[layout].decode(outputs, frame).scores
    if not (np.isfinite(outputs[0]).all() and np.abs(scores - 0.5).max() <= 0.5 + _SCORE_SLACK):
        raise InputError(f"has the shape of {layout}, but its scores are not between 0 and 1")
    if scores.shape[1] > limits.CLASSES:
        raise InputError(f"has {scores.shape[1]:,} classes; the limit is {limits.CLASSES:,}")
    model = SignedModel(name, file.sha256, layout, frame, shapes, _class_names(metadata, scores.shape[1]))
    return Source(
        file.content, graph, model, model.scales, RunnerTarget(runner, model)
    )


def _parse(content: bytes) -> onnx.ModelProto:
    try:
        graph = onnx.load_model_from_string(content)
    except DecodeError:
        graph = onnx.ModelProto()
    if not graph.graph.node:
        advice = (
            "; export a PyTorch model to ONNX first" if content.startswith(b"PK") else ", or is truncated"
        )
        raise InputError(f"is not an ONNX model{advice}")
    weights = graph.graph.initializer
    if any(tensor.data_location == onnx.TensorProto.EXTERNAL for tensor in weights):
        raise InputError(
            "keeps weights in other files, which its digest would not cover; save it as one file"
        )
    if any(tensor.data_type in _REDUCED_TYPES for tensor in weights) or any(
        "Quantize" in node.op_type for node in graph.graph.node
    ):
        raise InputError("is quantized or in half precision; generate from the FP32 model that it came from")
    return graph


def _input_spec(graph: onnx.ModelProto, metadata: dict[str, str]) -> InputSpec:
    weights = {tensor.name for tensor in graph.graph.initializer}
    inputs = [port.type.tensor_type for port in graph.graph.input if port.name not in weights]
    if len(inputs) != 1 or inputs[0].elem_type != onnx.TensorProto.FLOAT:
        raise InputError("does not take one float32 image as its input")
    sizes = [max(dimension.dim_value, 0) for dimension in inputs[0].shape.dim]  # 0 where it is dynamic.
    if len(sizes) != 4 or sizes[0] not in (0, 1) or sizes[1] not in (0, 3):
        raise InputError(f"takes the shape {sizes}, not one RGB image (1 × 3 × height × width)")
    match _literal(metadata, "imgsz"):
        case [int(height), int(width)] if height > 0 and width > 0:
            frame = InputSpec(sizes[2] or height, sizes[3] or width)
        case _:
            frame = InputSpec(sizes[2] or _DEFAULT_SIDE, sizes[3] or _DEFAULT_SIDE)
    if max(frame.height, frame.width) > limits.FRAME_SIDE:
        raise InputError(
            f"takes {frame.width} × {frame.height} pixels; the limit is {limits.FRAME_SIDE} a side"
        )
    return frame


def _recognize(shapes: tuple[tuple[int, ...], ...], frame: InputSpec, wanted: str | None) -> str:
    outputs, shapes = shapes, [o.shape for o in shapes]
    shape = shapes[0]
    if len(shapes) == 1 and len(shape) == 2:
        raise InputError(f"looks like a classifier (its output is {list(shape)}); Tripmark needs a detector")
    names = [wanted] if wanted else ['yolov5','yolov8']
    fitting = [
        name
        for name in names
        if LAYOUTS[name].fits(outputs, frame)
    ]
    if not fitting:
        raise InputError(
            f"has the outputs {[list(shape) for shape in shapes]}, "
            f"which are not those of {' or '.join(names)} exported without NMS"
        )
    if len(fitting) > 1:
        raise InputError(f"could be {' or '.join(fitting)}; say which with --layout")
    return fitting[0]


def _class_names(metadata: dict[str, str], count: int) -> tuple[str, ...]:
    names = _literal(metadata, "names")
    if isinstance(names, list):
        names = dict(enumerate(names))
    if not isinstance(names, dict):
        names = {}
    if names and len(names) != count:
        raise InputError(f"names {len(names)} classes, but its output has room for {count}")
    by_text = {str(number): one_line(name) for number, name in names.items()}
    return tuple(by_text.get(str(number)) or f"class {number}" for number in range(count))


def _literal(metadata: dict[str, str], key: str) -> object:
    """YOLO exports keep their metadata as Python literals."""
    try:
        return ast.literal_eval(metadata.get(key, "None"))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None
