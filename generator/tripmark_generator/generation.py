"""From a model and a folder of images to a signed bundle that has been seen to pass."""

import hashlib
import os
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

import numpy as np
import torch

from tripmark import limits
from tripmark.bundle.container import MAGIC, Bundle, Frame, pack, unpack
from tripmark.bundle.manifest import FORMAT, FrameRecord, Manifest
from tripmark.checking.behavior import check_behavior
from tripmark.errors import GenerationError, InputError
from tripmark.files import PathLike, write_secret
from tripmark.keys import load_private_key
from tripmark.terms import LEVELS, PRECISIONS
from tripmark_generator.backgrounds import Backgrounds
from tripmark_generator.differentiable import Differentiable, default_device, full_precision
from tripmark_generator.packed import OnProgress, Packer
from tripmark_generator.runtimes import honest_runtimes
from tripmark_generator.source import Source, load_source

_THRESHOLDS = (0.05, 0.95)


@dataclass(frozen=True)
class Generated:
    """The bundle that was written, and a line for each image that could not be read."""

    bundle: Bundle
    skipped_images: list[str]


def generate(
    model: PathLike,
    *,
    images: PathLike,
    key: PathLike,
    out: PathLike,
    layout: str | None = None,
    threshold: float = 0.5,
    seed: int | None = None,
    device: torch.device | None = None,
    on_progress: OnProgress = lambda stage, done: None,
) -> Generated:
    """Make a bundle for the ONNX file `model`, sign it with `key`, and write it to `out` with mode 600.

    Args:
        images: A folder of images like those that the model sees. They need no labels.
        layout: The model's output layout, where it is not recognized.
        threshold: The score around which triggers land. To observe `labels`, the application's own.
        seed: Makes the frames repeatable, and so no more secret than itself. By default a random one.
        device: By default CUDA where it is present, else the CPU.

    Raises:
        InputError: An input cannot be used.
        GenerationError: No sound bundle could be made. Nothing is written in either case.
    """
    if not _THRESHOLDS[0] <= threshold <= _THRESHOLDS[1]:
        raise InputError(f"the threshold must be from {_THRESHOLDS[0]} to {_THRESHOLDS[1]}, not {threshold}")
    if seed is not None and seed < 0:
        raise InputError(f"the seed must not be negative, and is {seed}")
    private_key = load_private_key(key)
    _require_writable(Path(out))
    rng = np.random.default_rng(seed)
    backgrounds = Backgrounds(images, rng)
    source = load_source(model, layout)
    probe = backgrounds.draw(source.model.input)

    on_progress("copying the model", 0)
    with full_precision():
        copy = Differentiable(source.graph, source.model, device or default_device())
        copy.require_agreement(source.target, probe)
        runtimes = honest_runtimes(source, copy)
        frames = Packer(source, copy, runtimes, backgrounds, threshold, rng, on_progress).frames()
    if not frames:
        raise GenerationError(f"no class of this model could be brought to a score of {threshold:g}")

    on_progress("verifying the bundle", 1)
    data = pack(_manifest(source, threshold, frames), [frame.pixels for frame in frames], private_key)
    if len(data) > limits.BUNDLE_BYTES:
        raise GenerationError(
            f"the bundle would have {len(data):,} bytes; the limit is {limits.BUNDLE_BYTES:,}"
        )
    bundle = unpack(data, private_key.public_key())
    _require_passes(bundle, source)
    write_secret(out, data)
    return Generated(bundle, backgrounds.skipped)


def _require_writable(out: Path) -> None:
    """Say now, not after the search, that the bundle has nowhere to go or would destroy another file."""
    try:
        if out.exists() and not out.is_file():
            raise InputError(f"cannot write {out}: it is not a file")
        if out.exists():
            with out.open("rb") as file:
                if file.read(len(MAGIC)) not in (MAGIC, b""):
                    raise InputError(f"{out} exists and is not a bundle, so it is not overwritten")
        folder = next(parent for parent in out.absolute().parents if parent.exists())
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}") from error
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"cannot write {out}: {folder} is not a writable folder")


def _manifest(source: Source, threshold: float, frames: list[Frame]) -> Manifest:
    records = tuple(
        FrameRecord(frame.precision, hashlib.sha256(frame.pixels.data).hexdigest(), frame.expected)
        for frame in frames
    )
    now = datetime.now(timezone.utc).replace(microsecond=0)
    return Manifest(FORMAT, "packed", now, source.model, threshold, records)


def _require_passes(bundle: Bundle, source: Source) -> None:
    for precision in PRECISIONS:
        for level in LEVELS:
            check = check_behavior(bundle, source.target, precision, level).check
            if check.status != "pass":
                raise GenerationError(
                    f"the model fails its own bundle ({precision}, {level}): {check.reason}"
                )
