"""Enrolling and checking with a state folder of the test's own."""

import copy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import tripmark
from tripmark.checking.provenance import record_export
from tripmark.runners.model_file import ModelFile


@dataclass(frozen=True)
class Device:
    marked: object
    folder: Path

    @property
    def state(self):
        return self.folder / "state"

    @property
    def enrollment(self):
        return self.folder / "ships.enrollment"

    def record(self, path, precision="fp16"):
        """Note `path` as an export of the signed model."""
        source, result = self.marked.source.model.sha256, ModelFile.read(path).sha256
        record_export(self.state, source_sha256=source, result_sha256=result, precision=precision)
        return path

    def enroll(self, model, **options):
        options = {"out": self.enrollment, "state_dir": self.state, "rounds": 1, **options}
        return tripmark.enroll(self.marked.path, model, pub=self.marked.pub, **options)

    def verify(self, model, **options):
        return self.marked.verify(
            model, **{"enrollment": self.enrollment, "state_dir": self.state, **options}
        )


def swayed_by_batch(model, change):
    """A test detector that takes any batch, and whose outputs grow by `change` with each image in it."""
    model = copy.deepcopy(model)
    graph = model.graph
    shapes = {node.input[1] for node in graph.node if node.op_type == "Reshape"}
    for tensor in graph.initializer:
        if tensor.name in shapes:
            tensor.CopyFrom(numpy_helper.from_array(np.r_[0, numpy_helper.to_array(tensor)[1:]], tensor.name))
    graph.initializer.extend(
        numpy_helper.from_array(np.float32(value), name) for name, value in (("change", change), ("one", 1))
    )
    graph.node.extend(
        [
            helper.make_node("Shape", ["images"], ["count"], end=1),
            helper.make_node("Cast", ["count"], ["batch"], to=TensorProto.FLOAT),
            helper.make_node("Mul", ["batch", "change"], ["growth"]),
            helper.make_node("Add", ["growth", "one"], ["factor"]),
            helper.make_node("Mul", [graph.output[0].name, "factor"], ["swayed"]),
        ]
    )
    graph.output[0].name = "swayed"
    for port in (graph.input[0], graph.output[0]):
        port.type.tensor_type.shape.dim[0].dim_param = "batch"
    return model
