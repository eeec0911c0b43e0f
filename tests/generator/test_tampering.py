import numpy as np
import pytest
from onnx import numpy_helper

from tests.support import models
from tripmark.errors import InputError
from tripmark_generator.heads import head_layers
from tripmark_generator.source import load_source, target_of
from tripmark_generator.tampering import TAMPERINGS, Edit, Workshop, tamper

FRAME = np.random.default_rng(0).integers(0, 256, (128, 160, 3), np.uint8)


@pytest.fixture(scope="module", params=["yolov5", "yolov8"])
def source(request, tmp_path_factory):
    return load_source(models.save(models.detector(request.param), tmp_path_factory.mktemp("m") / "m.onnx"))


def weights(model):
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def changes(source, model):
    """The old and the new values of each tensor that differs."""
    before = weights(source.graph)
    return {n: (before[n], new) for n, new in weights(model).items() if not np.array_equal(before[n], new)}


def answers(source, *tampering):
    return source.target.observe(FRAME), target_of(tamper(source, *tampering), source.model).observe(FRAME)


@pytest.mark.parametrize("name", [name for name in TAMPERINGS if isinstance(TAMPERINGS[name], Edit)])
def test_a_seed_repeats_a_change(source, name):
    first, again, *others = (tamper(source, name, TAMPERINGS[name].strengths[0], s) for s in (1, 1, 2, 3, 4))
    assert first == again != source.graph
    assert any(other != first for other in others) == TAMPERINGS[name].random


def test_a_bit_flip_changes_that_one_bit(source):
    ((old, new),) = changes(source, tamper(source, "bit-flip", 22)).values()
    assert [bits for bits in (old.view("u4") ^ new.view("u4")).ravel() if bits] == [1 << 22]
    with pytest.raises(InputError, match="no bit 32"):
        tamper(source, "bit-flip", 32)


def test_the_box_head_moves_boxes_and_no_score(source):
    before, after = answers(source, "box-head", 0.01)
    assert np.array_equal(before.scores, after.scores)
    assert (before.centered != after.centered).any(axis=0).all()


@pytest.mark.parametrize(("name", "sign"), [("raise-class", 1), ("silence-class", -1)])
def test_a_bias_moves_one_class_and_no_box(source, name, sign):
    before, after = answers(source, name, 0.5)
    assert sorted(np.sign((after.scores - before.scores).sum(axis=0)) * sign) == [0, 0, 1]
    assert np.array_equal(before.centered, after.centered)


def test_pruning_silences_whole_channels_outside_the_head(source):
    changed = changes(source, tamper(source, "prune", 0.1))
    assert changed.keys().isdisjoint(node.input[1] for node in head_layers(source.graph.graph))
    assert sum((~new.any(axis=(1, 2, 3))).sum() for _, new in changed.values()) == 10  # Of 96.


def test_fine_tuning_changes_only_the_head(source, images):
    changed = changes(source, Workshop(source, images).tamper("fine-tune", 5).graph)
    assert changed
    assert changed.keys() <= {name for node in head_layers(source.graph.graph) for name in node.input}


def test_training_without_images_says_what_it_needs(source):
    with pytest.raises(InputError, match="--images"):
        tamper(source, "backdoor-patch", 10)
