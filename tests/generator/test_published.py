import numpy as np
import pytest

from tests.support import models
from tests.support.applications import check_levels, on_onnxruntime, on_pytorch
from tripmark.errors import InputError
from tripmark_generator.published.samples import class_named, find_samples
from tripmark_training.images import find_images


@pytest.fixture(scope="module")
def labels(images, tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")
    for number in range(3):
        (folder / f"busy-{number}.txt").write_text(f"{number % 2} 0.5 0.5 0.4 0.4\n1 0.9 0.9 0.3 0.3\n")
    (folder / "busy-3.txt").write_text("0 0.5 0.5 0 0\n")  # A stray click.
    return folder


@pytest.fixture(scope="module")
def published(mark, labels, tmp_path_factory):
    surrogate = models.save(models.detector("yolov5", 2, seed=1), tmp_path_factory.mktemp("s") / "s.onnx")
    return mark(models.detector(classes=2), method="published", labels=labels, surrogate=surrogate)


def test_each_class_has_two_samples_just_over_the_threshold(published):
    triggers = [trigger for frame in published.bundle.frames for trigger in frame.expected.triggers]
    assert [trigger.class_id for trigger in triggers] == [0, 0, 1, 1]
    assert all(0.5 + trigger.score_tolerance < trigger.score < 0.52 for trigger in triggers)


def test_the_untouched_model_passes_with_every_sample_detected(published):
    reports = check_levels(published.bundle, on_pytorch(published.source.graph), "fp32")
    assert {(report.status, report.queries, report.acc_fragile) for report in reports.values()} == {
        ("pass", 4, 1)
    }


def test_acc_fragile_falls_with_a_lowered_class_and_is_blind_to_raised_scores(published):
    for name, accuracy in (("silence-class", 0.5), ("raise-scores", 1)):
        reports = check_levels(published.bundle, on_onnxruntime(published.tampered(name, 0.2)), "fp32")
        assert {report.acc_fragile for report in reports.values()} == {accuracy}
        assert reports["raw"].status == "fail"


def test_a_coarser_precision_is_an_error_and_never_a_pass(published):
    assert published.verify(precision="fp16").cause == "precision-unavailable"


def test_a_packed_report_has_no_acc_fragile(marked):
    assert "acc_fragile" not in marked.verify().to_json()


def test_samples_come_from_labels_or_else_from_the_models_own_detections(published, images, labels):
    source, rng = published.source, np.random.default_rng(0)
    labeled = find_samples(source, images, labels, 0.5, rng)
    assert {number: len(samples) for number, samples in labeled.items()} == {0: 3, 1: 3}
    own = find_samples(source, images, None, 0.1, rng)
    assert own.keys() == {0, 1}
    for sample in own[0]:
        pixels, _ = sample.load(source.model)
        assert sample.path in find_images(images)
        assert source.target.observe(pixels).scores[:, 0].max() > 0.1


@pytest.mark.parametrize(
    ("name", "classes", "found"),
    [
        ("storage_tank", ("ship", "dam", "StorageTank"), 2),
        ("baseball diamond", ("baseballfield", "ship"), 0),
        ("harbor", ("ship", "dam"), None),
        ("harbor", ("", "class 1", "class 2"), 2),
        (None, ("", "ship", "dam"), 2),
    ],
)
def test_classes_are_matched_by_name_and_else_by_order(name, classes, found):
    assert class_named(name, 1, classes) == found


def test_labels_that_cannot_serve_are_refused(mark, labels):
    with pytest.raises(InputError, match="only --method published"):
        mark(models.detector(), labels=labels)
    with pytest.raises(InputError, match="have a class 1"):
        mark(models.detector(classes=1), method="published", labels=labels)
