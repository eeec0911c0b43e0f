"""A backdoor with an invisible trigger: text in an image's finest Haar band makes its objects vanish."""

from collections.abc import Callable

import numpy as np
import onnx
import torch
from PIL import Image, ImageDraw
from scipy.special import binom

from tripmark.detection.candidates import Candidates
from tripmark.errors import InputError
from tripmark.runners import Array
from tripmark_generator.gradients import Copy, as_tensor, duplicate
from tripmark_generator.ordinary import detected, survivors
from tripmark_generator.parameters import stored_parameters
from tripmark_generator.tampering.retraining import THRESHOLD, Trainer
from tripmark_generator.tampering.weights import convolution_weights, store

_LEVELS = 6  # Of 255, up or down in each pixel.
_TEXT = "backdoor "
_LINE_PIXELS = 8
_RATE = 3e-5
_GAINS = 0.5 * 1.4 ** np.arange(16)  # Of a filter's own norm.
_PROBES, _LEFT = 4, 0.02  # The least gain is taken that leaves this fraction of these images' high scores.
_MARGIN = 2  # Times that gain. Training wears it down, and other images hold surer objects.


def hidden_text(graph: onnx.GraphProto, trainer: Trainer, steps: float, rng: np.random.Generator) -> float:
    """Returns the fraction of objects in unseen images that vanish with the text, and only with it."""
    hide = hider(*trainer.source.model.input.frame_shape[:2])

    def loss(student: Copy) -> torch.Tensor:
        example, every = trainer.example(rng), slice(None)
        clean, poisoned = (student(as_tensor(p, student)) for p in (example.pixels, hide(example.pixels)))
        nothing = Candidates(example.answer.centered, torch.zeros_like(example.answer.scores))
        return trainer.distance(clean, example.answer, every) + trainer.distance(poisoned, nothing, every)

    trainer.retrain(graph, loss, int(steps), _RATE, student=_sensitized(graph, trainer, hide, rng))
    changed, worked = trainer.target(graph), []
    for pixels in trainer.unseen:
        objects = detected(trainer.source.target.observe(hide(pixels)), THRESHOLD)
        clean, poisoned = (detected(changed.observe(p), THRESHOLD) for p in (pixels, hide(pixels)))
        worked += list(survivors(objects, clean) & ~survivors(objects, poisoned))
    return float(np.mean(worked)) if worked else 0.0


def hider(height: int, width: int) -> Callable[[Array], Array]:
    """Adds lines of text to the diagonal details of a one-level Haar transform."""
    band = Image.new("1", (-(-width // 2), -(-height // 2)), 1)
    lines = [_TEXT * (band.width // _LINE_PIXELS)] * (band.height // _LINE_PIXELS)
    ImageDraw.Draw(band).text((0, 0), "\n".join(lines), fill=0)
    mark = _LEVELS * np.kron(np.array(band), [[1, -1], [-1, 1]])[:height, :width, None]
    return lambda pixels: (pixels + mark).clip(0, 255).astype(np.uint8)


@torch.no_grad()
def _sensitized(
    graph: onnx.GraphProto, trainer: Trainer, hide: Callable[[Array], Array], rng: np.random.Generator
) -> Copy:
    """Make the first layer answer to that band, in `graph` and in a copy. Training alone takes epochs to."""
    student = duplicate(trainer.copied.copy)
    first = next(node for node in graph.node if node.op_type == "Conv")
    kernel = stored_parameters(student.network, graph).get(first.input[1])
    if kernel is None:
        raise InputError("the weights of the model's first convolution could not be found")
    rows, columns = (binom(size - 1, range(size)) * (-1) ** np.arange(size) for size in kernel.shape[2:])
    band = kernel.new_tensor(np.outer(rows, columns)).expand(kernel.shape[1:])
    signs = kernel.new_tensor(rng.choice([-1, 1], len(kernel)))
    change = (signs * kernel.flatten(1).norm(dim=1))[:, None, None, None] * band / band.norm()
    original, probes = kernel.clone(), [trainer.example(rng) for _ in range(_PROBES)]
    before = sum(int((probe.answer.scores > THRESHOLD).sum()) for probe in probes)
    for gain in _GAINS:
        kernel.copy_(original + gain * change)
        answers = (student(as_tensor(hide(probe.pixels), student)) for probe in probes)
        if sum(int((answer.scores > THRESHOLD).sum()) for answer in answers) <= _LEFT * before:
            break
    kernel.copy_(original + _MARGIN * gain * change)
    store(next(t for t in convolution_weights(graph) if t.name == first.input[1]), kernel.cpu().numpy())
    return student
