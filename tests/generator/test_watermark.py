"""What a bundle lets through and what it catches, on small models. `tests/real` repeats it on real ones."""

import numpy as np
import pytest
import torch

from tests.support import models
from tests.support.applications import check_levels, on_onnxruntime, on_pytorch, statuses, with_nms
from tripmark.bundle.summary import summarize
from tripmark.terms import PRECISIONS
from tripmark_export.int8 import to_int8
from tripmark_generator.rounding import emulate_tf32
from tripmark_generator.tampering import tamper


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_twins_hold_every_class_and_scale_from_both_sides(each_layout, precision):
    above, below = each_layout.bundle.frames_for(precision)
    assert {trigger.class_id for trigger in above.expected.triggers} == {0, 1, 2}
    for high, low in zip(above.expected.triggers, below.expected.triggers, strict=True):
        assert (high.candidate, high.class_id) == (low.candidate, low.class_id)
        assert low.score + low.score_tolerance < 0.5 < high.score - high.score_tolerance
    assert min(summarize(each_layout.bundle).triggers_by_stride.values()) >= 8


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(
    "runtime",
    [on_onnxruntime, lambda model: on_onnxruntime(model, optimize=False, threads=1), on_pytorch],
    ids=["onnxruntime", "unoptimized", "pytorch"],
)
def test_untouched_model_passes_at_every_level(each_layout, runtime, precision):
    assert statuses(each_layout.bundle, runtime(each_layout.source.graph), precision) == {"pass"}


def test_half_precision_passes_only_where_it_is_declared(each_layout):
    half = on_pytorch(each_layout.source.graph, torch.float16)
    assert statuses(each_layout.bundle, half, "fp16") == {"pass"}
    assert statuses(each_layout.bundle, half, "fp32") == {"fail"}


def test_tf32_passes_as_fp16_only(each_layout):
    tf32 = on_onnxruntime(emulate_tf32(each_layout.source.graph), optimize=False)
    assert statuses(each_layout.bundle, tf32, "fp16") == {"pass"}
    assert statuses(each_layout.bundle, tf32, "fp32") == {"fail"}


def test_int8_passes_only_where_it_is_declared_and_fails_with_a_moved_bias(each_layout):
    model = each_layout.source.model
    frames = [model.input.prepare(frame.pixels) for frame in each_layout.bundle.frames]
    quantized = on_onnxruntime(to_int8(each_layout.source.graph, frames))
    assert statuses(each_layout.bundle, quantized, "int8") == {"pass"}
    assert statuses(each_layout.bundle, quantized, "fp16") == {"fail"}
    for name in ("raise-scores", "silence-class"):
        moved = on_onnxruntime(to_int8(each_layout.tampered(name, 3), frames))
        assert check_levels(each_layout.bundle, moved, "int8")["raw"].status == "fail"


def test_faint_noise_fails_at_every_level(each_layout):
    noisy = on_onnxruntime(each_layout.tampered("conv-noise", 1e-6))
    assert statuses(each_layout.bundle, noisy, "fp32") == {"fail"}


def test_noise_under_half_precision_fails_at_every_level(each_layout):
    noisy = on_pytorch(each_layout.tampered("conv-noise", 1e-3), torch.float16)
    assert statuses(each_layout.bundle, noisy, "fp16") == {"fail"}


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(("name", "strength"), [("raise-scores", 0.5), ("silence-class", 20)])
def test_moved_biases_fail_at_every_level(each_layout, name, strength, precision):
    changed = on_onnxruntime(each_layout.tampered(name, strength))
    assert statuses(each_layout.bundle, changed, precision) == {"fail"}


def test_a_silenced_class_is_the_one_that_is_named(each_layout):
    named = set()
    for seed in range(8):
        silenced = on_onnxruntime(tamper(each_layout.source, "silence-class", 20, seed))
        frame = each_layout.bundle.frames[0].pixels
        scores = silenced(frame)[0][0]
        quietest = (scores[:, 5:] if each_layout.layout == "yolov5" else scores.T[:, 4:]).max(axis=0).argmin()
        for report in check_levels(each_layout.bundle, silenced, "fp32").values():
            assert report.reason.endswith(f"classes: kind{quietest}")
        named.add(quietest)
    assert len(named) > 1


def test_another_model_of_the_same_shape_fails(each_layout):
    other = on_onnxruntime(models.detector(each_layout.layout, seed=1))
    assert statuses(each_layout.bundle, other, "fp16") == {"fail"}


@pytest.mark.parametrize(
    "fault", [lambda frame: frame[..., ::-1], lambda frame: frame * np.float32(255 / 256)]
)
def test_wrong_preprocessing_fails(each_layout, fault):
    raw = on_onnxruntime(each_layout.source.graph)
    assert statuses(each_layout.bundle, lambda frame: raw(fault(frame)), "fp32") == {"fail"}


@pytest.mark.parametrize(
    "nms",
    [
        {"overlap": 0.3, "agnostic": True},
        {"overlap": 1.0},
        {"threshold": 0.001, "top": 5000},
        {"threshold": 0.001, "top": 12},
        {"threshold": 0.5},
    ],
    ids=str,
)
def test_honest_applications_may_differ_in_their_nms(each_layout, nms):
    detect = with_nms(on_onnxruntime(each_layout.source.graph), each_layout.layout, **nms)
    report = each_layout.verify(detect, precision="fp32", threshold=nms.get("threshold", 0.25))
    assert (report.status, report.observed) == ("pass", "detections")
