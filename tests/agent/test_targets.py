"""Engines (on a fake TensorRT), servers and applications, through the checker and the agent."""

import dataclasses
import threading
from contextlib import contextmanager

import msgspec
import pytest

import tripmark
from tests.support import fake_tensorrt_setup as gpu
from tests.support.applications import on_onnxruntime, with_nms
from tests.support.enrolling import Device
from tests.support.mosquitto import write_config
from tests.support.servers import Triton
from tripmark.hook import Hook
from tripmark.runners import tensorrt
from tripmark.runners.model_file import ModelFile
from tripmark.runners.onnx import OnnxRunner
from tripmark.service.config import load_config
from tripmark.service.watch import Watch


@pytest.fixture
def device(marked, tmp_path):
    return Device(marked, tmp_path)


@pytest.fixture
def engine(marked, tmp_path, monkeypatch):
    gpu.install(monkeypatch, tmp_path)
    (tmp_path / "ships.engine").write_bytes(gpu.engine(marked.source.graph))
    return tmp_path / "ships.engine"


@pytest.fixture
def loads(monkeypatch):
    """The engines that this process was asked to load."""
    files, real = [], tensorrt.TensorRtRunner
    monkeypatch.setattr(
        tensorrt, "TensorRtRunner", lambda file, *more: files.append(file) or real(file, *more)
    )
    return files


@contextmanager
def application(folder, model, runtime="runtime 1"):
    detect, stop = with_nms(on_onnxruntime(model), "yolov8", threshold=0.25), threading.Event()

    def loop():
        while not stop.wait(0.001):
            hook.poll()

    with Hook(folder / "s", detect, threshold=0.25, runtime=runtime) as hook:
        thread = threading.Thread(target=loop)
        thread.start()
        try:
            yield f"unix:{folder / 's'}"
        finally:
            stop.set()
            thread.join()


@pytest.mark.parametrize("name", ["ships.engine", "ships.plan", "SHIPS.TRT"])
@pytest.mark.parametrize("behavior_only", [False, True])
def test_an_engine_that_is_not_enrolled_is_an_error_and_is_not_loaded(
    marked, engine, loads, name, behavior_only
):
    report = marked.verify(engine.rename(engine.with_name(name)), behavior_only=behavior_only)
    assert (report.status, report.cause, report.queries, loads) == ("error", "not-enrolled", 0, [])


def test_an_engine_is_loaded_only_with_the_enrolled_digest(device, engine, loads, monkeypatch):
    assert device.enroll(device.record(engine, "fp32")).precision == "fp16"
    assert device.verify(engine) and len(loads) == 1

    gpu.install(monkeypatch, device.folder, version="11.4.1")
    upgraded = device.verify(engine)
    assert (upgraded.status, upgraded.cause) == ("error", "runtime-changed")
    assert "TensorRT 10.3.0" in upgraded.reason and "enroll it again" in upgraded.reason

    loads.clear()
    engine.write_bytes(gpu.engine(device.marked.tampered()))
    for behavior_only in (False, True):
        report = device.verify(engine, behavior_only=behavior_only)
        assert (report.status, report.cause, report.checks.behavior.status) == (
            "fail",
            "file-changed",
            "skipped",
        )
    assert not loads


def test_a_junk_engine_does_not_enroll_even_on_trust(device, engine):
    engine.write_bytes(b"junk")
    assert device.enroll(engine, trust_file=True).cause == "model-unloadable"
    assert not device.enrollment.exists()


def test_a_server_is_enrolled_and_checked_beside_its_file(device, marked, tmp_path):
    def serving(model):
        runner = OnnxRunner(ModelFile(model.SerializeToString()))
        return lambda inputs: {"output": runner.run([inputs["images"]])[0]}

    (tmp_path / "token").write_text("secret\n")
    options = {"file": marked.model, "token_file": tmp_path / "token"}
    with Triton(serving(marked.source.graph), [("images", "FP32", [1, 3, 128, 160])]) as server:
        server.token = "secret"
        assert device.enroll(server.url, **options)
        report = device.verify(server.url, **options)
        assert (report.status, report.scope, report.precision) == ("pass", "server", "fp16")
        server.compute = serving(marked.tampered("conv-noise", 1e-6))
        checks = device.verify(server.url, **options).checks
        assert (checks.behavior.status, checks.file.status) == ("fail", "pass")


def test_an_application_is_judged_at_the_threshold_that_it_declares(marked, engine, tmp_path):
    with application(tmp_path, marked.source.graph) as address:
        report = marked.verify(address, file=marked.model)
        assert (report.status, report.scope, report.checks.file.status) == ("pass", "application", "pass")
        assert (report.precision, report.observed) == ("fp16", "detections")
        assert marked.verify(address, observe="labels").cause == "threshold-mismatch"
        assert marked.verify(address, file=engine).cause == "not-enrolled"


def test_an_application_cannot_soften_a_failure_by_naming_another_runtime(device, marked, tmp_path):
    def verdict(model, runtime):
        with application(tmp_path, model, runtime) as address:
            report = device.verify(address, file=marked.model)
        return report.status, report.cause

    with application(tmp_path, marked.source.graph) as address:
        assert device.enroll(address, file=marked.model)
    faint, gross = marked.tampered("conv-noise", 1e-6), marked.tampered("raise-scores", 1)
    assert verdict(marked.source.graph, "runtime 1") == ("pass", "unchanged")
    assert verdict(faint, "runtime 1") == ("fail", "behavior-changed")
    assert verdict(faint, "runtime 2") == ("fail", "runtime-changed")
    assert verdict(gross, "runtime 2") == ("fail", "behavior-changed")


def test_the_agent_waits_for_an_enrollment_and_follows_a_restart(device, marked, tmp_path):
    more = f"enrollment = '{device.enrollment.name}'\nfile = '{marked.model}'\ntimeout = 5"
    config = load_config(write_config(tmp_path, marked.path, marked.pub, "unix:s", more=more))
    watch = Watch(config.detectors[0], config.state_dir)
    report = watch.check().report
    assert (report.status, report.cause, report.scope) == ("error", "setup-unusable", "application")
    with application(tmp_path, marked.source.graph) as address:
        assert device.enroll(address, file=marked.model)
        assert watch.check().report.enrollment.exact
    assert watch.check().report.cause == "application-unreachable"
    with application(tmp_path, marked.tampered("conv-noise", 1e-6)):
        checks = watch.check().report.checks
    assert (checks.behavior.status, checks.file.status) == ("fail", "pass")


def test_the_default_precision_is_never_finer_than_the_signed_one(marked):
    manifest, replace = marked.bundle.manifest, msgspec.structs.replace
    bundle = dataclasses.replace(
        marked.bundle, manifest=replace(manifest, model=replace(manifest.model, precision="fp16"))
    )
    assert tripmark.Checker(bundle, marked.model).check().precision == "fp16"


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        ("ships.onnx", {"token_file": "token"}, "go with a server"),
        ("ships.onnx", {"user": "root"}, "goes with unix:"),
        ("ships.onnx", {"timeout": 0}, "timeout"),
        ("unix:", {}, "needs a path"),
        ("grpc://127.0.0.1/ships", {}, "must look like"),
    ],
)
def test_an_option_that_does_not_fit_the_target_is_refused_before_any_check(marked, model, options, words):
    with pytest.raises(tripmark.InputError, match=words):
        tripmark.Checker(marked.bundle, model, **options)
