import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tripmark
from tests.support import REAL_IMAGES, REAL_MODELS, models, mosquitto, socket_folder
from tests.support.applications import on_onnxruntime
from tests.support.field import Device
from tests.support.mosquitto import free_port
from tripmark_generator.demo.story import write_scenes
from tripmark_generator.generation import generate
from tripmark_generator.source import Source, load_source
from tripmark_generator.tampering import tamper


def _require(present, reason):
    if not present:
        # CI must run everything but the GPU's tests.
        (pytest.fail if os.environ.get("TRIPMARK_NO_SKIPS") else pytest.skip)(reason)


@pytest.fixture(scope="session", autouse=True)
def _own_folders(tmp_path_factory):
    """No test reads or writes the user's state or settings."""
    folder = str(tmp_path_factory.mktemp("home"))
    os.environ.update(XDG_STATE_HOME=folder, YOLO_CONFIG_DIR=folder)


@pytest.fixture(scope="session")
def needs_shared():
    _require(all(path.exists() for path in (REAL_IMAGES, *REAL_MODELS.values())), "../shared is missing")


@pytest.fixture(scope="session")
def needs_mosquitto():
    _require(mosquitto.PROGRAM, "Mosquitto is not installed")


@pytest.fixture
def port(needs_mosquitto):
    """A free one, for a broker."""
    return free_port()


@pytest.fixture
def path():
    """For a hook's socket."""
    with socket_folder() as folder:
        yield folder / "app.sock"


@pytest.fixture(scope="module")
def raw(marked):
    return on_onnxruntime(marked.source.graph)


@pytest.fixture
def device(marked, tmp_path):
    return Device(tmp_path, marked.path, marked.pub, marked.model)


@dataclass(frozen=True)
class Marked:
    """A model file with its bundle."""

    model: Path
    path: Path
    pub: Path
    source: Source
    bundle: tripmark.Bundle

    @property
    def layout(self):
        return self.source.model.layout

    def verify(self, model=None, **options):
        return tripmark.verify(self.path, self.model if model is None else model, pub=self.pub, **options)

    def tampered(self, name="conv-noise", strength=1e-5):
        return tamper(self.source, name, strength)


@pytest.fixture(scope="session")
def keys(tmp_path_factory):
    return tripmark.keygen(tmp_path_factory.mktemp("keys"))


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    folder = write_scenes(tmp_path_factory.mktemp("scenes") / "images")
    # The small models answer to edges only. Without some, int8 would be calibrated on next to nothing.
    for seed, side in enumerate(range(90, 150, 10)):
        pixels = np.random.default_rng(seed).integers(0, 2, (side, side, 3), np.uint8) * 255
        Image.fromarray(pixels).save(folder / f"busy-{seed}.png")
    return folder


@pytest.fixture(scope="session")
def mark(tmp_path_factory, keys, images):
    """Generates a bundle for a model or a model file."""

    def mark(model, images=images, seed=1, **options):
        folder = tmp_path_factory.mktemp("marked")
        file = model if isinstance(model, Path) else models.save(model, folder / "model.onnx")
        out = folder / "model.tripmark"
        made = generate(file, images=images, key=keys.private, out=out, seed=seed, **options)
        return Marked(file, out, keys.public, load_source(file, options.get("options")), made.bundle)

    return mark


@pytest.fixture(scope="session")
def marked(mark):
    return mark(models.detector("yolov8"))


@pytest.fixture(scope="session", params=["yolov5", "yolov8"])
def each_layout(request, mark, marked):
    return marked if request.param == "yolov8" else mark(models.detector(request.param))
