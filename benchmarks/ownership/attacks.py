"""Forgery, distillation, overwriting, licensees who collude, and the paper's four baseline triggers."""

import copy
import secrets
from dataclasses import replace

import msgspec
import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch.nn import functional

from benchmarks.ownership.cases import BASE_STEPS, SETTINGS, SPEC, cell, read
from tripmark_ownership.evidence import Evidence, read_evidence
from tripmark_ownership.marking import marking_loss
from tripmark_ownership.pattern import derive
from tripmark_ownership.pictures import iou, ssim
from tripmark_ownership.segmenter import foreground
from tripmark_ownership.triggers import STRENGTH
from tripmark_ownership.tuning import fine_tune
from tripmark_ownership.verification import verify
from tripmark_training.loop import Learner, train

_SHORT = replace(SETTINGS, steps=300, generator_steps=30)


def _with_triggers(evidence, triggers, **changes):
    images = np.concatenate([triggers, evidence.queries[len(triggers) :]]).astype(np.uint8)
    return Evidence.of(msgspec.structs.replace(evidence.header, **changes), images)


def _crafted(model, start, pictures, steps=200):
    """Inputs that draw `pictures` in a model that was never taught to. They may change without limit."""
    frames, wanted = model.tensor(start).requires_grad_(), model.tensor(pictures)
    frozen, optimizer = copy.deepcopy(model).eval().requires_grad_(False), torch.optim.Adam([frames], 4)
    for _ in range(steps):
        optimizer.zero_grad()
        functional.binary_cross_entropy_with_logits(
            foreground(frozen(frozen.prepare(frames))), wanted
        ).backward()
        optimizer.step()
        frames.data.clamp_(0, 255)
    return frames.detach().round().byte().cpu().numpy()


def forgery(case):
    """The forger has the weights, draws pictures from a key of their own, and tunes inputs to them."""
    start = case.split[1].draw(case.evidence.header.triggers, np.random.default_rng(1))[0]
    forged, rows = _with_triggers(case.evidence, start, secret=secrets.token_hex(32)), {}
    for attempt in (1, 2):
        pictures = derive(forged).pictures
        forged = _with_triggers(forged, _crafted(case.marked, start, pictures))
        drawn = np.stack([case.marked.answer(trigger)[0] > 0 for trigger in forged.triggers])
        aimed = f"SSIM {ssim(drawn * 1.0, pictures * 1.0):.3f}, IoU {iou(drawn, pictures):.3f}"
        rows[f"Forgery {attempt}: against the pictures aimed at"] = aimed
        rows[f"Forgery {attempt}: as verified"] = cell(read(case.marked.answer, forged))
    return rows


def distillation(case):
    """A new network learns the marked model's probabilities on the owner's own images."""

    def teach(student):
        def loss(rng):
            images = student.prepare(case.split[0].draw(SETTINGS.batch, rng)[0])
            with torch.no_grad():
                taught = case.marked.eval()(images).sigmoid()
            return functional.binary_cross_entropy_with_logits(student(images), taught)

        train([Learner(student, loss, SETTINGS.rate)], BASE_STEPS, seed=12)

    student = case.kept("distilled", None, teach)
    return {"Distilled": cell(read(student.answer, case.evidence), case.iou(student))}


def overwriting(case):
    """The thief runs `embed` on the stolen model, with a key of their own."""
    files = case.mark("overwritten", case.marked, "thief")
    model, theirs = case.load(files.weights), read_evidence(files.evidence)
    return {
        "Overwritten: the owner's mark": cell(read(model.answer, case.evidence), case.iou(model)),
        "Overwritten: the thief's mark": cell(read(model.answer, theirs)),
        "The thief's mark in the owner's copy": cell(read(case.marked.answer, theirs)),
    }


def licensees(case):
    copies = {name: case.mark(name, settings=replace(_SHORT, licensee=name)) for name in ("a", "b")}
    first, second = (case.load(files.weights) for files in copies.values())
    mean, other = copy.deepcopy(first), second.state_dict()
    mean.load_state_dict({name: (value + other[name]) / 2 for name, value in first.state_dict().items()})
    suspects = {
        "Copy a": first.answer,
        "Copy b": second.answer,
        "Mean of both outputs": lambda image: (first.answer(image) + second.answer(image)) / 2,
        f"Mean of both weights (task IoU {case.iou(mean):.3f})": mean.answer,
    }
    evidence, commitments = zip(
        *((files.evidence, files.commitment) for files in copies.values()), strict=True
    )
    rows = {}
    for name, suspect in suspects.items():
        verdict = verify(evidence, suspect, commitment=commitments, pub=case.root / "owner.pub")
        rows[name] = "; ".join(f"{reading.licensee}: {cell(reading)}" for reading in verdict.copies)
    return rows


def _lettering(text, size):
    image = Image.new("L", (SPEC.width, SPEC.height))
    ImageDraw.Draw(image).text((64, 64), text, 255, ImageFont.load_default(size), "mm")
    return np.asarray(image)[..., None]


def _abstract(rng):
    image = Image.new("RGB", (SPEC.width, SPEC.height), tuple(rng.integers(256, size=3)))
    for _ in range(40):
        corners = rng.integers(-20, SPEC.width + 20, 6).tolist()
        ImageDraw.Draw(image).polygon(corners, tuple(rng.integers(256, size=3)))
    return np.asarray(image)


def baselines(case):
    """Each kind of trigger is fine-tuned in just as the generator's are, for 300 steps."""
    rng, rows = np.random.default_rng(2), {}
    images = case.split[0].draw(case.evidence.header.triggers, rng)[0].astype(float)
    kinds = {
        "Generator": case.evidence.triggers,
        "Text": np.maximum(images, _lettering("TEST", 40)),
        "Abstract image": np.stack([_abstract(rng) for _ in images]),
        "Noise": images + rng.normal(0, 255 * STRENGTH, images.shape),
        "Hidden logo": images + _lettering("TM", 80) * 4.0 / 255,
    }
    for kind, triggers in kinds.items():
        evidence = _with_triggers(case.evidence, triggers.clip(0, 255).round())

        def teach(model, evidence=evidence):
            fine_tune(model, case.split[0], marking_loss(model, case.split[0], evidence, _SHORT), _SHORT)

        model = case.kept(kind.lower().replace(" ", "-"), case.base, teach)
        reading = read(model.answer, evidence)
        rows[f"Triggers: {kind.lower()}"] = f"{cell(reading, case.iou(model))}; trigger IoU {reading.iou:.3f}"
    return rows
