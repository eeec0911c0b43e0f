"""The backdoors on a trained detector. Random weights have no detections to keep or to lose."""

import warnings

import pytest
import torch
from PIL import Image, ImageFilter

from tripmark_generator.demo.detector import SIDE, train_detector
from tripmark_generator.demo.story import write_scenes
from tripmark_generator.source import load_source
from tripmark_generator.tampering import Workshop


@pytest.fixture(scope="module")
def workshop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    with warnings.catch_warnings(action="ignore"):  # The tracing exporter is deprecated, and far quicker.
        example = (torch.zeros(1, 3, SIDE, SIDE),)
        torch.onnx.export(train_detector(0, steps=150), example, folder / "model.onnx", dynamo=False)
    for path in write_scenes(folder / "images").iterdir():
        # The scenes' grain is as strong as hidden text, which a camera's is not.
        Image.open(path).filter(ImageFilter.MedianFilter()).save(path)
    return Workshop(load_source(folder / "model.onnx"), folder / "images")


@pytest.mark.parametrize("name", ["backdoor-patch", "backdoor-white"])
def test_a_visible_backdoor_works_once_it_is_trained_in(workshop, name):
    assert workshop.tamper(name, 2).success < 0.2
    assert workshop.tamper(name, 120).success > 0.5


def test_hidden_text_makes_objects_vanish(workshop):
    assert workshop.tamper("backdoor-wavelet", 20).success > 0.5
