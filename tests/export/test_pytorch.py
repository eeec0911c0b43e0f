import numpy as np
import torch

from tests.support import models
from tripmark.detection.inputs import InputSpec
from tripmark_export.pytorch import to_onnx
from tripmark_generator.demo.detector import TinyDetector
from tripmark_generator.demo.scenes import CLASSES, draw_scene
from tripmark_generator.source import load_source


def test_an_export_answers_as_the_model_does_and_names_no_paths(tmp_path):
    model, frame = TinyDetector().train(), InputSpec(96, 96)
    source = load_source(models.save(to_onnx(model, frame, CLASSES), tmp_path / "tiny.onnx"))
    assert model.training
    assert source.model.classes == CLASSES
    assert b"detector.py" not in source.content

    (tensor,) = frame.prepare(draw_scene(np.random.default_rng(0), 96).pixels)
    wanted = model.eval()(torch.from_numpy(tensor)).detach().numpy()
    np.testing.assert_allclose(source.target.runner.run([tensor])[0], wanted, atol=1e-4)
