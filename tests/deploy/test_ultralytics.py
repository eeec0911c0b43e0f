"""The Python example, on the real Ultralytics."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support import models

METADATA = {"names": "{0: 'a', 1: 'b', 2: 'c'}", "imgsz": "[128, 160]", "task": "detect", "stride": "16"}
PICTURE = np.random.default_rng(0).choice(np.uint8([0, 255]), (128, 160, 3))


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    from deploy.python import ultralytics_example

    return ultralytics_example


def fly_through_a_check(example, model, path, verify):
    """Shows the example one picture again and again, until a check has ended, and returns the report."""
    reports = []

    def images():
        yield PICTURE
        with ThreadPoolExecutor(1) as pool:
            check = pool.submit(verify, f"unix:{path}", precision="fp32")
            while not check.done():
                yield PICTURE
        reports.append(check.result())
        yield PICTURE

    example.fly(model, images(), path)
    return reports[0]


def tracks(capsys):
    return [line for line in capsys.readouterr().out.splitlines() if line.startswith("{")]


def test_checks_pass_and_reach_neither_the_tracker_nor_the_downlink(marked, example, path, tmp_path, capsys):
    file = models.save(models.detector(metadata=METADATA), tmp_path / "model.onnx")
    report = fly_through_a_check(example, example.ultralytics.YOLO(file), path, marked.verify)
    assert (report.status, report.observed) == ("pass", "detections")
    # The picture never changes, so a check frame would show as another line, or as renumbered tracks.
    (line,) = set(tracks(capsys))
    assert "1" in json.loads(line)


def test_another_model_fails(marked, example, path, tmp_path):
    file = models.save(models.detector(seed=1, metadata=METADATA), tmp_path / "model.onnx")
    assert fly_through_a_check(example, example.ultralytics.YOLO(file), path, marked.verify).status == "fail"


def test_the_program_tracks_through_a_video(example, path, tmp_path, capsys):
    file = models.save(models.detector(metadata=METADATA), tmp_path / "model.onnx")
    cv2, video = example.cv2, str(tmp_path / "flight.avi")
    writer = cv2.VideoWriter(video, cv2.VideoWriter_fourcc(*"MJPG"), 10, (160, 128))
    for _ in range(3):
        writer.write(PICTURE)
    writer.release()
    example.main([str(file), video, str(path)])
    assert (len(tracks(capsys)), path.exists()) == (3, False)
