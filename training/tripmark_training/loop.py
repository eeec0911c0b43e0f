"""The one training loop: on CUDA where it is present, and resumable."""

import io
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tripmark.errors import InputError, TripmarkError
from tripmark.files import write_secret
from tripmark_training.devices import default_device


@dataclass(frozen=True)
class Learner:
    """A model and what it minimizes.

    `next_loss` draws a batch with the generator it is given, and runs the model on it. That generator depends
    on the seed and the step alone, so a resumed run sees the batches of an unbroken one.
    """

    model: torch.nn.Module
    next_loss: Callable[[np.random.Generator], torch.Tensor]
    rate: float


@dataclass(frozen=True)
class Checkpoint:
    """Where a run is kept, and how often. Whoever asked for it deletes it once the result is safe.

    `task` stands for the data and the settings. A checkpoint of another task is refused, not continued.
    """

    path: Path
    task: str
    seconds: float = 30


def train(
    learners: Sequence[Learner],
    steps: int,
    *,
    seed: int = 0,
    on_step: Callable[[float], None] = lambda done: None,
    checkpoint: Checkpoint | None = None,
    device: torch.device | None = None,
) -> int:
    """Move the models to `device`, and update each in turn at every step, as a GAN needs.

    `on_step` hears the fraction done. Returns the step at which the run resumed, or 0.
    """
    device = device or default_device()
    models = [learner.model.to(device).train() for learner in learners]
    optimizers = [torch.optim.AdamW(learner.model.parameters(), learner.rate) for learner in learners]
    schedules = [
        torch.optim.lr_scheduler.OneCycleLR(optimizer, learner.rate, total_steps=steps)
        for learner, optimizer in zip(learners, optimizers, strict=True)
    ]
    parts = [*models, *optimizers, *schedules]
    run = repr((checkpoint and checkpoint.task, steps, seed, [learner.rate for learner in learners]))
    first = _restore(checkpoint.path, run, parts) if checkpoint and checkpoint.path.exists() else 0
    saved = time.monotonic()
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        for done in range(first + 1, steps + 1):
            rng = np.random.default_rng([seed, done])
            torch.manual_seed(int(rng.integers(1 << 62)))  # For dropout and noise.
            for learner, optimizer, schedule in zip(learners, optimizers, schedules, strict=True):
                _update(learner.next_loss(rng), optimizer)
                schedule.step()
            if checkpoint and (done == steps or time.monotonic() - saved >= checkpoint.seconds):
                _save(checkpoint.path, run, done, parts)
                saved = time.monotonic()
            on_step(done / steps)
    for model in models:
        model.eval()
    return first


def _update(loss: torch.Tensor, optimizer: torch.optim.Optimizer) -> None:
    if not loss.isfinite():
        raise TripmarkError("training diverged: the loss is no longer a number")
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def _save(path: Path, run: str, done: int, parts: Sequence[Any]) -> None:
    file = io.BytesIO()
    torch.save({"run": run, "done": done, "parts": [part.state_dict() for part in parts]}, file)
    write_secret(path, file.getvalue())


def _restore(path: Path, run: str, parts: Sequence[Any]) -> int:
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
        if state["run"] == run:
            for part, saved in zip(parts, state["parts"], strict=True):
                part.load_state_dict(saved)
            return int(state["done"])
    except Exception as error:  # A damaged file can raise nearly anything.
        raise InputError(f"checkpoint {path} cannot be read; delete it to start again") from error
    raise InputError(f"checkpoint {path} is of other data or settings; delete it to start again")
