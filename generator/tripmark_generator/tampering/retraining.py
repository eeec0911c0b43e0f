"""Trains a detector further, with its own answers to the user's images for labels."""

import copy
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import islice

import numpy as np
import onnx
import torch
from torch.nn.functional import binary_cross_entropy, smooth_l1_loss

from tripmark.checking.targets import RunnerTarget
from tripmark.detection.boxes import overlap, to_corners
from tripmark.detection.candidates import Candidates
from tripmark.errors import InputError
from tripmark.files import PathLike
from tripmark.runners import Array
from tripmark_generator.backgrounds import Backgrounds
from tripmark_generator.gradients import Copy, as_tensor, copy_of, duplicate
from tripmark_generator.heads import head_layers
from tripmark_generator.ordinary import ordinary_frames
from tripmark_generator.parameters import stored_parameters
from tripmark_generator.source import Source, target_of
from tripmark_generator.tampering.weights import store
from tripmark_training.devices import default_device
from tripmark_training.loop import Learner, train

THRESHOLD = 0.5
_TRAINING_IMAGES, _TEST_IMAGES = 32, 8
_TUNING_RATE = 1e-5
_BOX_WEIGHT = 0.05  # For each pixel, against a score's cross-entropy.
_NOTABLE, _SAME_OBJECT = 0.05, 0.5


@dataclass(frozen=True, eq=False)
class Example:
    """An image, and the signed model's answer to it."""

    pixels: Array
    answer: Candidates


class Trainer:
    """Holds a PyTorch copy of the model, examples to train it on, and `unseen` images to test it on."""

    def __init__(self, source: Source, images: PathLike) -> None:
        if source.model.precision != "fp32":
            raise InputError(f"only an fp32 model can be trained, and this one is {source.model.precision}")
        backgrounds = Backgrounds(images, np.random.default_rng(0))
        self.source, self.copied = source, copy_of(source, backgrounds.draw, default_device())
        frames, own = ordinary_frames(backgrounds, source.model.input), self.copied.copy
        self._examples = [
            Example(pixels, own(as_tensor(pixels, own))) for pixels in islice(frames, _TRAINING_IMAGES)
        ]
        self.unseen = list(islice(frames, _TEST_IMAGES))

    def example(self, rng: np.random.Generator) -> Example:
        """One of the training images, at random."""
        return self._examples[rng.integers(len(self._examples))]

    def retrain(
        self,
        graph: onnx.GraphProto,
        loss: Callable[[Copy], torch.Tensor],
        steps: int,
        rate: float,
        names: Collection[str] | None = None,
        student: Copy | None = None,
    ) -> None:
        """Minimize `loss` over the weights with these `names`, or all, and store them in `graph`.

        The `student` is by default a fresh copy. It must hold the weights that `graph` has now.
        """
        student = student or duplicate(self.copied.copy)
        stored = stored_parameters(student.network, graph)
        trained = {name: stored[name].requires_grad_() for name in stored if names is None or name in names}
        if not trained:
            raise InputError("the weights to train could not be found")
        # Only the weights are handed over, so the network stays in inference mode.
        weights = torch.nn.ParameterList(trained.values())
        train([Learner(weights, lambda _: loss(student), rate)], steps, device=weights[0].device)
        for tensor in graph.initializer:
            if tensor.name in trained:
                store(tensor, trained[tensor.name].detach().cpu().numpy())

    def target(self, graph: onnx.GraphProto) -> RunnerTarget:
        """The model with a changed `graph`, on ONNX Runtime."""
        model = copy.deepcopy(self.source.graph)
        model.graph.CopyFrom(graph)
        return target_of(model, self.source.model)

    def distance(self, answer: Candidates, wanted: Candidates, rows: torch.Tensor | slice) -> torch.Tensor:
        """How far those `rows` of `answer` are from the `wanted` one, as a loss."""
        scores, boxes = (wanted.scores, wanted.centered) if self.copied.dense else _matched(answer, wanted)
        slips = smooth_l1_loss(answer.centered[rows], boxes[rows], reduction="none").sum(dim=1)
        return (
            binary_cross_entropy(answer.scores[rows], scores[rows], reduction="sum")
            + _BOX_WEIGHT * (slips * scores[rows].amax(dim=1)).sum()
        )


def fine_tune(graph: onnx.GraphProto, trainer: Trainer, steps: float, rng: np.random.Generator) -> None:
    """Train the head on ordinary images, one a step, with its own detections taken as the truth."""

    def loss(student: Copy) -> torch.Tensor:
        example = trainer.example(rng)
        truth = Candidates(example.answer.centered, (example.answer.scores > THRESHOLD).float())
        return trainer.distance(student(as_tensor(example.pixels, student)), truth, slice(None))

    head = {name for node in head_layers(graph) for name in node.input[1:]}
    trainer.retrain(graph, loss, int(steps), _TUNING_RATE, head)


@torch.no_grad()
def _matched(answer: Candidates, wanted: Candidates) -> tuple[torch.Tensor, torch.Tensor]:
    """Two-stage candidates keep no order, so each gets the score and box of its like among the `wanted`."""
    best, classes = wanted.scores.max(dim=1)
    notable = torch.where(best >= best.max().clamp(max=_NOTABLE))[0]
    own = answer.scores > 0
    overlaps = overlap(to_corners(answer.centered)[:, None], wanted.corners(notable))
    closest, nearest = (overlaps * own[:, classes[notable]]).max(dim=1)
    scores = best[notable][nearest] * (closest > _SAME_OBJECT)
    return own * scores[:, None], wanted.centered[notable][nearest]
