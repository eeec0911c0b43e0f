"""Every layout and kind of input goes from generation to a pass, and to a failure after a small change."""

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import QuantType, quantize_dynamic
from PIL import Image

import tripmark
from tests.support import models, variants
from tripmark.bundle.summary import summarize
from tripmark.detection.inputs import InputSpec, Preprocessing
from tripmark.detection.layouts import LAYOUTS
from tripmark.errors import InputError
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


@pytest.fixture
def busy_images(tmp_path):
    """The random detector fires on noise, as a trained one does on its own subjects."""
    (tmp_path / "busy").mkdir()
    for seed, side in enumerate((90, 110, 130)):
        pixels = np.random.default_rng(seed).integers(0, 2, (side, side, 3), np.uint8) * 255
        Image.fromarray(pixels).save(tmp_path / "busy" / f"{seed}.png")
    return tmp_path / "busy"


@pytest.mark.parametrize("layout", ["yolox", "obb", "detr", "end-to-end", "rt-detr", "d-fine", "torchvision"])
def test_a_layout_with_gradients_gets_triggers_on_the_threshold(mark, tmp_path, layout):
    marked = mark(variants.in_layout(layout), options=ModelOptions(layout))
    assert (marked.bundle.manifest.method, len(summarize(marked.bundle).covered)) == ("packed", 3)
    assert marked.bundle.manifest.uncovered_classes == []
    assert marked.verify(observe="labels").status == "pass"
    assert_watched(marked, tmp_path)


@pytest.mark.parametrize("layout", ["rt-detr-logits", "end-to-end-obb"])
def test_a_layout_without_them_gets_ordinary_frames_and_says_what_is_lost(
    mark, busy_images, tmp_path, layout
):
    marked = mark(variants.in_layout(layout), images=busy_images, threshold=0.2, options=ModelOptions(layout))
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
        ("detr", [[[[0, 9], [np.log(3), 0]]], [[[0] * 4, [0.5, 0.5, 0.25, 0.5]]]], (24, 8, 40, 24), 0.75),
    ],
)
def test_outputs_are_decoded_as_their_makers_describe(layout, outputs, box, score):
    candidates = LAYOUTS[layout].decode([np.array(output) for output in outputs], InputSpec(32, 64))
    assert candidates.corners([1])[0] == pytest.approx(box)
    assert candidates.scores[1] == pytest.approx([score])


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
