"""PyTorch to ONNX. This is the package's only use of torch."""

import copy
import logging
import warnings
from collections.abc import Sequence

import onnx
import torch

from tripmark.detection.inputs import InputSpec
from tripmark.errors import InputError, describe

# The newest that JetPack 6's TensorRT and ONNX Runtime both read.
_OPSET = 18
_IR_VERSION = 9


def to_onnx(model: torch.nn.Module, frame: InputSpec, class_names: Sequence[str]) -> onnx.ModelProto:
    """Export a model that takes one image, with its weights inside and its classes named as YOLO does."""
    example = torch.zeros(1, 3, frame.height, frame.width)
    log = logging.getLogger("torch.onnx")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                copy.deepcopy(model).cpu().eval(),
                (example,),
                input_names=["images"],
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise InputError(
            f"the model cannot be exported to ONNX: {describe(error.__cause__ or error)}"
        ) from error
    finally:
        log.setLevel(level)
    assert program is not None
    graph: onnx.ModelProto = program.model_proto
    _drop_provenance(graph.graph)
    graph.ir_version = _IR_VERSION
    onnx.helper.set_model_props(graph, {"names": repr(dict(enumerate(class_names)))})
    return graph


def _drop_provenance(graph: onnx.GraphProto) -> None:
    """The exporter notes stack traces, with the workstation's paths, in a file that is about to ship."""
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")
