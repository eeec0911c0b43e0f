"""The data sets and networks. Whatever is trained is kept in a folder, so that a run can be resumed."""

import copy
import hashlib
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch

from tripmark.detection.inputs import InputSpec
from tripmark_ownership import networks
from tripmark_ownership.answers import interpret
from tripmark_ownership.embedding import Files, embed
from tripmark_ownership.evidence import read_evidence
from tripmark_ownership.examples import split_examples
from tripmark_ownership.pattern import derive
from tripmark_ownership.segmenter import Segmenter, dump_weights, load_weights, task_iou, task_loss
from tripmark_ownership.settings import Settings
from tripmark_ownership.tuning import fine_tune
from tripmark_ownership.verdict import compare
from tripmark_training.devices import default_device
from tripmark_training.loop import Learner, train

SPEC = InputSpec(128, 128)
SETTINGS = Settings()
BASE_STEPS = 1000
_HELD_OUT_PLACES = {(309606, 261636), (309614, 261633)}  # Tiles of zoom 19, with all that lie inside them.


def _place(tile):
    x, y, zoom = map(int, tile.stem.split("-")[1:])
    return x >> (zoom - 19), y >> (zoom - 19)


@dataclass(frozen=True)
class Case:
    """One network on one data set."""

    data: Path
    network: str
    root: Path
    settings: Settings = SETTINGS

    @property
    def name(self):
        return f"{self.data.name}-{self.network}"

    @property
    def folder(self):
        return self.root / self.name

    @cached_property
    def sources(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        if self.data.name == "dsb2018":
            return {"images": self.data / "images", "masks": self.data / "masks"}
        listed = self.folder / "held-out.txt"
        listed.write_text("\n".join(t.name for t in self.data.glob("*.png") if _place(t) in _HELD_OUT_PLACES))
        return {"images": self.data, "masks": self.data / "labels.geojson", "held_out": listed}

    @cached_property
    def split(self):
        return split_examples(**self.sources, spec=SPEC)

    def load(self, weights=None):
        model = Segmenter(getattr(networks, self.network)(), SPEC)
        if weights:
            load_weights(model.network, weights)
        return model.to(default_device(), memory_format=torch.channels_last)

    def kept(self, name, start, teach):
        """The model that `teach` makes of a copy of `start`, or of a new network."""
        path = self.folder / f"{name}.safetensors"
        if not path.exists():
            torch.manual_seed(int.from_bytes(hashlib.sha256(name.encode()).digest()[:4], "big"))
            teach(model := copy.deepcopy(start) or self.load())
            path.write_bytes(dump_weights(model.network))
        return self.load(path)

    def plain_loss(self, model):
        def loss(rng):
            images, masks = self.split[0].draw(SETTINGS.batch, rng)
            return task_loss(model(model.prepare(images)), model.tensor(masks, "int64"))

        return loss

    def trained(self, name, start, steps, rate, seed):
        return self.kept(
            name, start, lambda m: train([Learner(m, self.plain_loss(m), rate)], steps, seed=seed)
        )

    @cached_property
    def base(self):
        return self.trained("base", None, BASE_STEPS, SETTINGS.rate, seed=10)

    @cached_property
    def control(self):
        """Unmarked, and trained as long as the marked model: on the same batches, at the same rates."""
        return self.kept(
            "control", self.base, lambda m: fine_tune(m, self.split[0], self.plain_loss(m), SETTINGS)
        )

    def mark(self, name="marked", start=None, key="owner", settings=None):
        """The files of a copy that the real `embed` marked."""
        files = Files.under(out := self.folder / name)
        if not files.commitment.exists():
            settings = settings or self.settings
            network, private = copy.deepcopy(start or self.base).network, self.root / f"{key}.key"
            embed(network, weights=None, **self.sources, key=private, out=out, spec=SPEC, settings=settings)
        return files

    @cached_property
    def marked(self):
        return self.load(self.mark().weights)

    @cached_property
    def evidence(self):
        return read_evidence(self.mark().evidence)

    def tuned(self, rate):
        """The marked model after a thief's 10 epochs, with every layer free, on the owner's own data."""
        steps = math.ceil(10 * len(self.split[0].paths) / SETTINGS.batch)
        return self.trained(f"tuned-{rate:g}", self.marked, steps, rate, seed=11)

    def iou(self, model):
        return task_iou(model, self.split[1])


def answers(function, evidence):
    return interpret(map(function, evidence.queries), (SPEC.height, SPEC.width))


def read(function, evidence):
    return compare(evidence, derive(evidence), answers(function, evidence))


def cell(reading, task_iou=None):
    """Proven or not, the trigger bits, the spatial bits, a forger's chance, and the task's IoU."""
    spatial = reading.spatial.matched if reading.spatial else "-"
    figures = f"{reading.triggers.matched}/{spatial}, {reading.forger_chance:.0e}"
    return f"{'yes' if reading.proven else 'NO'}, {figures}" + (
        "" if task_iou is None else f", {task_iou:.3f}"
    )
