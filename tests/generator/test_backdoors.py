import numpy as np
import pytest

from tests.support import models
from tripmark_generator.demo.story import write_scenes
from tripmark_generator.source import load_source, target_of
from tripmark_generator.tampering import Workshop, backdoors, tamper
from tripmark_generator.tampering.wavelet import hider


@pytest.fixture(scope="module")
def workshop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backdoors")
    source = load_source(models.save(models.detector(), folder / "model.onnx"))
    return Workshop(source, write_scenes(folder / "images"))


@pytest.mark.parametrize("name", ["backdoor-patch", "backdoor-white"])
def test_a_visible_backdoor_works_once_it_is_trained_in(workshop, name, monkeypatch):
    monkeypatch.setattr(backdoors, "RATE", 3e-3)  # Random weights have far more to learn than trained ones.
    assert workshop.tamper(name, 1).success < 0.2
    assert workshop.tamper(name, 120).success > 0.5


def test_hidden_text_is_faint_and_moves_only_the_backdoored_model(workshop, tmp_path):
    keen = models.save(tamper(workshop.source, "raise-scores", 2.4), tmp_path / "keen.onnx")  # It detects.
    source, clean = load_source(keen), np.full((128, 160, 3), 100, np.uint8)
    hidden = hider(128, 160)(clean)
    assert np.abs(hidden.astype(int) - clean).max() == 6
    assert (hidden.reshape(64, 2, 80, 2, 3).mean(axis=(1, 3)) == 100).all()
    changed = target_of(Workshop(source, workshop.images).tamper("backdoor-wavelet", 2).graph, source.model)
    before, after = (
        np.abs(target.observe(hidden).scores - target.observe(clean).scores).mean()
        for target in (source.target, changed)
    )
    assert after > 2 * before
