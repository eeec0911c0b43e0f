"""Every layout and kind of input goes from generation to a pass, and to a failure after a small change."""

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import QuantType, quantize_dynamic

import tripmark
from tests.support import models, variants
from tripmark.bundle.summary import summarize
from tripmark.detection.inputs import InputSpec, Preprocessing
from tripmark.detection.layouts import LAYOUTS
from tripmark.errors import InputError
from tripmark.runners.model_file import ModelFile
from tripmark_export.half import to_fp16
from tripmark_export.int8 import to_int8
from tripmark_generator.recognition import ModelOptions
from tripmark_generator.source import load_source


def assert_watched(marked, tmp_path, name="conv-noise", strength=1e-5):
    assert marked.verify().status == "pass"
    changed = models.save(marked.tampered(name, strength), tmp_path / "changed.onnx")
    assert marked.verify(changed, behavior_only=True).cause == "behavior-changed"


def precisions(marked):
    return list(summarize(marked.bundle).precisions)


@pytest.mark.parametrize("layout", ["yolox", "obb", "end-to-end", "rt-detr", "d-fine", "torchvision"])
def test_a_layout_with_gradients_gets_triggers_on_the_threshold(mark, tmp_path, layout):
    marked = mark(variants.in_layout(layout), options=ModelOptions(layout))
    assert (marked.bundle.manifest.method, len(summarize(marked.bundle).covered)) == ("packed", 3)
    assert marked.bundle.manifest.uncovered_classes == []
    assert marked.verify(observe="labels").status == "pass"
    assert_watched(marked, tmp_path)


@pytest.mark.parametrize("layout", ["detr", "rt-detr-logits", "end-to-end-obb"])
def test_a_layout_without_them_gets_ordinary_frames_and_says_what_is_lost(mark, tmp_path, layout):
    marked = mark(variants.in_layout(layout), threshold=0.2, options=ModelOptions(layout))
    assert any(line.startswith("LOST") for line in summarize(marked.bundle).lines())
    assert_watched(marked, tmp_path)


@pytest.mark.parametrize(
    ("layout", "metadata"),
    [
        ("yolox", {}),
        ("torchvision", {}),
        ("d-fine", {}),
        ("end-to-end-obb", {}),
        ("obb", {"task": "obb"}),
        ("end-to-end", {"head": "Detect", "end2end": "True"}),
        ("end-to-end", {"head": "Detect", "args": "{'nms': True}"}),
        ("rt-detr", {"head": "RTDETRDecoder"}),
    ],
)
def test_a_layout_is_recognized_by_its_shape_or_metadata(tmp_path, layout, metadata):
    path = models.save(variants.in_layout(layout, metadata), tmp_path / "model.onnx")
    assert load_source(path).model.layout == layout


@pytest.mark.parametrize("layout", ["end-to-end", "rt-detr", "detr", "obb"])
def test_a_shape_that_could_be_two_layouts_is_never_guessed(tmp_path, layout):
    with pytest.raises(InputError, match="--layout"):
        load_source(models.save(variants.in_layout(layout), tmp_path / "model.onnx"))


@pytest.mark.parametrize(
    ("layout", "outputs", "box", "score"),
    [
        # The second candidate of stride 32: center (1 + 0.5, 0.25) cells, size 2 × 1 cells.
        ("yolox", [[[[0] * 6, [0.5, 0.25, np.log(2), 0, 0.5, 0.8]]]], (16, -8, 80, 24), 0.4),
        ("obb", [[[[0, 30], [0, 16], [0, 20], [0, 10], [0, 0.7], [0, np.pi / 2]]]], (25, 6, 35, 26), 0.7),
    ],
)
def test_outputs_are_decoded_as_their_makers_describe(layout, outputs, box, score):
    candidates = LAYOUTS[layout].decode([np.array(output) for output in outputs], InputSpec(32, 64))
    assert candidates.corners([1])[0] == pytest.approx(box)
    assert candidates.scores[1] == pytest.approx([score])


@pytest.mark.parametrize(
    ("layout", "logits"), [("detr", [0, np.log(6), 0]), ("rt-detr-logits", [-9, np.log(3), -9])]
)
def test_queries_are_decoded_as_their_makers_describe(layout, logits):
    found = LAYOUTS[layout].decode(
        [np.array([[logits]]), np.array([[[0.5, 0.5, 0.25, 0.5]]])], InputSpec(32, 64)
    )
    assert [*found.boxes[0], *found.classes, *found.scores] == pytest.approx([24, 8, 40, 24, 1, 0.75])


@pytest.mark.parametrize("kind", ["gray", "uint8", "unbatched", "bgr", "batch"])
def test_inputs_are_taken_as_they_come(mark, tmp_path, kind):
    options = ModelOptions(preprocessing=Preprocessing("bgr", 1)) if kind == "bgr" else None
    marked = mark(variants.with_batch(2) if kind == "batch" else variants.taking(kind), options=options)
    assert_watched(marked, tmp_path)
    shown = []
    marked.verify(shown.append)
    assert (shown[0].shape, shown[0].dtype) == ((128, 160, 3), np.uint8)


def test_scaling_follows_the_options(tmp_path):
    options = ModelOptions(preprocessing=Preprocessing("bgr", 2, (1, 2, 3), (10,)), names=["a", "b", "c"])
    model = load_source(models.save(models.detector(), tmp_path / "model.onnx"), options).model
    (tensor,) = model.input.prepare(np.full((128, 160, 3), (20, 40, 60), np.uint8))
    assert tensor[0, :, 0, 0] == pytest.approx([2.9, 1.8, 0.7])
    assert model.classes == ("a", "b", "c")


def test_external_data_is_covered_by_the_digest(mark, tmp_path):
    onnx.save(models.detector(), tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    marked = mark(tmp_path / "model.onnx")
    checker = tripmark.Checker(marked.bundle, marked.model)
    assert checker.check().status == "pass"
    weights = np.fromfile(tmp_path / "weights", np.float32)
    (weights * np.float32(1.001)).tofile(tmp_path / "weights")
    checks = checker.check().checks
    assert (checks.behavior.status, checks.file.status) == ("fail", "fail")


def test_a_half_precision_model_is_never_checked_finer(mark, tmp_path):
    marked = mark(to_fp16(models.detector()))
    assert precisions(marked) == ["fp16", "int8"]
    assert_watched(marked, tmp_path, strength=1e-2)


@pytest.mark.parametrize("form", ["static", "dynamic"])
def test_a_quantized_model_is_searched_through_a_dequantized_copy(marked, mark, tmp_path, form):
    path = tmp_path / "int8.onnx"
    if form == "static":
        models.save(
            to_int8(models.detector(), [marked.source.model.input.prepare(marked.bundle.frames[0].pixels)]),
            path,
        )
    else:
        quantize_dynamic(marked.model, path, weight_type=QuantType.QUInt8)
    quantized = mark(path)
    assert precisions(quantized) == ["int8"]
    assert quantized.verify().status == "pass"
    other = models.save(marked.tampered("silence-class", 20), tmp_path / "other.onnx")
    assert quantized.verify(other, behavior_only=True).cause == "behavior-changed"


@pytest.mark.parametrize("place", [0, 1])
def test_every_place_in_a_batch_is_judged(mark, tmp_path, place):
    marked = mark(variants.with_batch(2))
    blinded = models.then(marked.source.graph, "Mul", np.eye(2)[1 - place].reshape(2, 1, 1))
    assert marked.verify(models.save(blinded, tmp_path / "blinded.onnx"), behavior_only=True).status == "fail"


def test_a_tensor_named_like_a_data_file_does_not_need_that_file(tmp_path):
    whole = models.save(models.detector(), tmp_path / "whole.onnx")
    assert ModelFile.read(whole, ["weight0"]).data == {}
