import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

from tests.support import REAL_IMAGES, REAL_MODELS, models
from tripmark.detection.boxes import overlap
from tripmark.detection.inputs import InputSpec
from tripmark.detection.layouts import LAYOUTS
from tripmark.detection.nms import suppress
from tripmark.errors import InputError
from tripmark.runners.model_file import ModelFile
from tripmark.runners.onnx import OnnxRunner
from tripmark_export import graphs
from tripmark_export.feeding import Calibration
from tripmark_export.half import to_fp16
from tripmark_export.int8 import to_int8

SPEC = InputSpec(128, 160)
FRAMES = [SPEC.prepare(frame) for frame in np.random.default_rng(0).integers(0, 256, (3, 128, 160, 3))]
CONVERSIONS = {"fp16": to_fp16, "int8": lambda model: to_int8(model, FRAMES)}


def runner(model):
    return OnnxRunner(ModelFile(model.SerializeToString()))


@pytest.mark.parametrize(("precision", "error"), [("fp16", 0.005), ("int8", 0.15)])
def test_a_conversion_answers_nearly_alike_and_keeps_ports_and_metadata(precision, error):
    model = models.detector()
    before = model.SerializeToString()
    converted = CONVERSIONS[precision](model)
    onnx.checker.check_model(converted, full_check=True)
    (ours,), (theirs,) = runner(converted).run(FRAMES[0]), runner(model).run(FRAMES[0])
    assert 0 < np.abs(ours - theirs)[:, 4:].max() < error
    assert graphs.precision_of(converted.graph) == precision
    assert (ours.dtype, runner(converted).inputs) == (np.float32, runner(model).inputs)
    assert converted.metadata_props == model.metadata_props
    assert model.SerializeToString() == before


@pytest.mark.parametrize("precision", CONVERSIONS)
def test_boxes_are_decoded_in_full_precision(precision):
    converted = CONVERSIONS[precision](models.then(models.detector(), "Add", 1e5))  # Beyond FP16's range.
    (output,) = runner(converted).run(FRAMES[0])
    assert np.isfinite(output).all()
    assert len(np.unique(output[:, 0])) > 256


def test_fp16_halves_every_layer():
    converted = to_fp16(models.detector())
    types = {tensor.name: tensor.data_type for tensor in converted.graph.initializer}
    assert [types[node.input[1]] for node in graphs.layers(converted.graph)] == [TensorProto.FLOAT16] * 6
    assert converted.ByteSize() < 0.6 * models.detector().ByteSize()


def test_fp16_refuses_weights_that_it_cannot_hold():
    model = models.detector()
    first = model.graph.initializer[0]
    first.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(first) * np.float32(1e6), first.name))
    with pytest.raises(InputError, match="too large for fp16"):
        to_fp16(model)


def test_fp16_keeps_what_a_branch_reads():
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]> test (float[1,1] x) => (float[1,1] y)'
        "<float[1,1] w = {2.0}, bool yes = {1}> { a = MatMul(x, w) b = MatMul(a, w) y = If(yes) <"
        "then_branch = one () => (float[1,1] c) { c = Add(a, b) },"
        "else_branch = two () => (float[1,1] d) { d = Add(a, w) }> }"
    )
    assert runner(to_fp16(model)).run([np.float32([[1]])])[0].item() == 6


def test_int8_is_symmetric_and_by_channel_even_from_an_old_opset_with_a_fixed_batch():
    model = models.detector()
    model.opset_import[0].version = 12
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 2
    for tensor in model.graph.initializer:
        if tensor.data_type == TensorProto.INT64:
            shape = numpy_helper.to_array(tensor).copy()
            shape[0] = 2
            tensor.CopyFrom(numpy_helper.from_array(shape, tensor.name))
    model.graph.output[0].type.tensor_type.shape.dim[0].dim_value = 2
    graph = to_int8(model, FRAMES).graph
    values = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    makers = {node.output[0]: node for node in graph.node}
    convolutions = [node for node in graph.node if node.op_type == "Conv"]
    assert len(convolutions) == 6
    for node in convolutions:
        data, weights = (makers[name] for name in node.input[:2])
        assert data.op_type == weights.op_type == "DequantizeLinear"
        assert values[weights.input[1]].shape == values[node.input[2]].shape  # A scale for each bias.
        for zero in (values[data.input[2]], values[weights.input[2]]):
            assert zero.dtype == np.int8 and not zero.any()


@pytest.mark.parametrize("second", CONVERSIONS)
@pytest.mark.parametrize("first", CONVERSIONS)
def test_a_model_is_not_rounded_twice(first, second):
    with pytest.raises(InputError, match=f"is {first} already"):
        CONVERSIONS[second](CONVERSIONS[first](models.detector()))


def test_int8_needs_an_image():
    with pytest.raises(InputError, match="at least one image"):
        to_int8(models.detector(), [])


@pytest.mark.real
@pytest.mark.parametrize("name", REAL_MODELS)
def test_real_detectors_find_the_same_objects(needs_shared, name):
    spec, model = InputSpec(640, 640), onnx.load(REAL_MODELS[name])
    frames = list(Calibration(REAL_IMAGES, spec, limit=8))

    def detect(model, threshold):
        run, decode = runner(model).run, LAYOUTS[name[:6]].decode
        return [suppress(decode(run(frame), spec), threshold) for frame in frames[1::2]]

    originals = detect(model, 0.6)
    assert sum(map(len, originals)) >= 5
    for converted in (to_fp16(model), to_int8(model, frames[::2])):
        for original, found in zip(originals, detect(converted, 0.25), strict=True):
            for box, number in zip(original.boxes, original.classes, strict=True):
                assert overlap(box, found.boxes[found.classes == number]).max() > 0.5
