"""Reading an ONNX file, with the weights that it keeps in other files."""

from collections.abc import Iterator
from pathlib import PurePath

import onnx
from google.protobuf.message import DecodeError
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from tripmark import limits
from tripmark.errors import InputError, one_line
from tripmark.files import PathLike
from tripmark.runners.model_file import ModelFile


def read_onnx(path: PathLike) -> tuple[ModelFile, onnx.ModelProto]:
    """The bytes that the digest covers, and the model in those same bytes, with all its weights inside."""
    file = ModelFile.read(path)
    try:
        model = onnx.load_model_from_string(file.content)
    except DecodeError:
        model = onnx.ModelProto()
    if not model.graph.node:
        raise InputError(f"model {path} is not an ONNX model, or is truncated")
    try:
        outside = [
            (tensor, ExternalDataInfo(tensor))
            for tensor in _tensors(model.graph)
            if uses_external_data(tensor)
        ]
    except ValueError as error:
        raise InputError(f"model {path} is damaged: {one_line(error)}") from error
    if not outside:
        return file, model
    names = sorted({place.location for _, place in outside})
    if any(PurePath(name).anchor or ".." in PurePath(name).parts for name in names):
        raise InputError(f"model {path} keeps weights outside its own folder")
    file = ModelFile(file.content, ModelFile.read(path, names).data)
    if len(file.content) + sum(map(len, file.data.values())) > limits.MODEL_BYTES:
        raise InputError(f"model {path} has more than {limits.MODEL_BYTES:,} bytes with its data files")
    for tensor, place in outside:
        data, start = file.data[place.location], place.offset or 0
        end = len(data) if place.length is None else start + place.length
        if end > len(data):
            raise InputError(f"model data {one_line(place.location)} is truncated")
        tensor.raw_data = data[start:end]
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")
    return file, model


def _tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for node in graph.node:
        for attribute in node.attribute:
            yield attribute.t
            if attribute.HasField("g"):
                yield from _tensors(attribute.g)
