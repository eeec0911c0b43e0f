"""One bundle for each real detector, from generation to an alert. `benchmarks/` repeats this many times."""

import json
import shutil

import pytest
import torch

import tripmark
from tests.support import REAL_IMAGES, REAL_MODELS
from tests.support.applications import on_onnxruntime, on_pytorch, statuses
from tests.support.mosquitto import agent, free_port, mosquitto, write_config
from tripmark.bundle.summary import summarize
from tripmark.files import write_secret
from tripmark_generator.demo.listener import Listener

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def bundles(needs_shared, mark):
    return {name: mark(path, images=REAL_IMAGES) for name, path in REAL_MODELS.items()}


@pytest.fixture(params=REAL_MODELS)
def real(request, bundles):
    return bundles[request.param]


def test_two_queries_hold_every_class_and_scale(real):
    summary = summarize(real.bundle)
    assert (len(summary.covered), summary.uncovered) == (20, [])
    assert [part.queries for part in summary.precisions.values()] == [2] * 3
    assert all(2 * 20 <= part.triggers <= 2 * 56 for part in summary.precisions.values())
    assert list(summary.triggers_by_stride) == [8, 16, 32]
    assert all(summary.triggers_by_stride.values())


def test_honest_runtimes_pass(real):
    graph = real.source.graph
    for raw in (on_onnxruntime(graph), on_onnxruntime(graph, optimize=False), on_pytorch(graph)):
        assert statuses(real.bundle, raw, "fp32") == {"pass"}
    assert statuses(real.bundle, on_pytorch(graph, torch.float16), "fp16") == {"pass"}


@pytest.mark.parametrize(
    ("name", "strength"), [("conv-noise", 1e-6), ("raise-scores", 0.5), ("silence-class", 20)]
)
def test_tamperings_fail(real, name, strength):
    assert statuses(real.bundle, on_onnxruntime(real.tampered(name, strength)), "fp32") == {"fail"}


def test_noise_under_half_precision_fails(real):
    noisy = on_pytorch(real.tampered("conv-noise", 1e-3), torch.float16)
    assert statuses(real.bundle, noisy, "fp16") == {"fail"}


def test_the_other_detector_fails(real):
    (other,) = set(REAL_MODELS.values()) - {real.model}
    assert real.verify(other, behavior_only=True).status == "fail"


def test_ultralytics_passes_until_a_weight_changes_in_memory(bundles):
    from ultralytics import YOLO

    real = bundles["yolov8n-dior"]
    model = YOLO(real.model.with_suffix(".pt"))

    def detect(frame):
        boxes = model.predict(frame[..., ::-1], conf=0.25, imgsz=640, device="cpu", verbose=False)[0].boxes
        return tripmark.Detections(boxes=boxes.xyxy, classes=boxes.cls, scores=boxes.conf)

    assert real.verify(detect, precision="fp32", threshold=0.25).status == "pass"
    with torch.inference_mode():
        next(model.predictor.model.model.parameters())[0, 0, 0, 0] *= -1
    assert real.verify(detect, precision="fp32", threshold=0.25).status == "fail"


def test_a_replaced_file_raises_an_alert(real, needs_mosquitto, tmp_path):
    port, changed = free_port(), real.tampered("conv-noise", 1e-6).SerializeToString()
    deployed = shutil.copy(real.model, tmp_path / "ships.onnx")
    mqtt = f'url = "mqtt://127.0.0.1:{port}"'
    config = write_config(tmp_path, real.path, real.pub, deployed, mqtt, "3s", "behavior_only = true")
    with mosquitto(tmp_path, port), Listener(port) as listener, agent(config):
        assert json.loads(listener.next("tripmark/uav-07/report"))["status"] == "pass"
        write_secret(deployed, changed)
        alert = json.loads(listener.next("tripmark/uav-07/alert"))
    assert (alert["cause"], alert["sequence"]) == ("behavior-changed", 2)
