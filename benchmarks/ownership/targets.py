"""What a marked model scores, as it is released and after a thief has changed it."""

import copy
import dataclasses
import io
import secrets

import numpy as np
import onnx
import torch
from msgspec.structs import replace
from PIL import Image
from torch.nn.utils import prune

from benchmarks.ownership.cases import SETTINGS, SPEC, answers, cell, read
from tripmark_export.half import to_fp16
from tripmark_export.int8 import to_int8
from tripmark_ownership.answers import Answers, interpret
from tripmark_ownership.evidence import Evidence, read_evidence
from tripmark_ownership.pattern import derive
from tripmark_ownership.step import SpatialStep
from tripmark_ownership.verdict import read_spatial, read_triggers
from tripmark_ownership.verification import verify

WRONG_KEYS = 1000


def asked(case, model):
    """Through the real `verify`."""
    files = case.mark()
    return verify(files.evidence, model, commitment=files.commitment, pub=case.root / "owner.pub").copies[0]


def as_released(case):
    reading, pattern = asked(case, case.mark().onnx), derive(case.evidence)
    marked, control = case.iou(case.marked), case.iou(case.control)
    images = [case.split[1].load(path)[0] for path in case.split[1].paths]
    transposed = [case.marked.answer(image.swapaxes(0, 1)) for image in images]
    stepped = [SpatialStep(pattern)(torch.from_numpy(case.control.answer(image))[None]) for image in images]

    def bits(outputs):
        return read_spatial(pattern, interpret(outputs, pattern.shape)).matched

    def singly(outputs):
        return np.mean([bits([output]) for output in outputs])

    return {
        "Parameters": f"{sum(weights.numel() for weights in case.marked.parameters()):,}",
        "Images: learned, held out": f"{len(case.split[0].paths)}, {len(images)}",
        "Trigger IoU, SSIM": f"{reading.iou:.4f}, {reading.ssim:.4f}",
        "Trigger IoU, unmarked": f"{asked(case, case.control.answer).iou:.3f}",
        "Task IoU: before, marked, unmarked": f"{case.iou(case.base):.4f}, {marked:.4f}, {control:.4f}",
        "Task IoU lost": f"{control - marked:.4f}",
        "Spatial bits, committed images": str(reading.spatial.matched),
        "Spatial bits, held-out images transposed": str(bits(transposed)),
        "Spatial bits, one image, mean": f"{singly(map(case.marked.answer, images)):.1f}",
        "Spatial bits by the step: all images, mean of one": f"{bits(stepped)}, {singly(stepped):.1f}",
        "Chance for a forger": f"{reading.forger_chance:.0e}",
    }


def lighter_mark(case):
    files = case.mark("lighter", settings=dataclasses.replace(case.settings, spatial_weight=0.2))
    model = case.load(files.weights)
    lost = case.iou(case.control) - case.iou(model)
    return {
        "Spatial weight 0.2": f"{cell(read(model.answer, read_evidence(files.evidence)))}; lost {lost:.4f}"
    }


def wrong_keys(case):
    """Each gets the owner's own triggers, to which the model does answer with pictures."""
    evidence, matches = case.evidence, []
    drawn, ordinary = np.split(answers(case.marked.answer, evidence).leads, [evidence.header.triggers])
    for _ in range(WRONG_KEYS):
        header = replace(evidence.header, owner=secrets.token_hex(32), secret=secrets.token_hex(32))
        pattern = derive(Evidence.of(header, evidence.queries))
        matches.append((read_triggers(pattern, drawn), read_spatial(pattern, Answers(ordinary, False))))
    triggers, spatial = ([match.matched for match in mark] for mark in zip(*matches, strict=True))
    proven = sum(first.proven for first, _ in matches)
    return {
        "Wrong keys: proven, most bits": f"{proven} of {WRONG_KEYS:,}, {max(triggers)}/{max(spatial)}",
        "Wrong keys: mean and σ of trigger bits": f"{np.mean(triggers):.1f}, {np.std(triggers):.1f}",
    }


def _pruned(model, how):
    model = copy.deepcopy(model).to(memory_format=torch.contiguous_format)
    how([layer for layer in model.modules() if isinstance(layer, torch.nn.Conv2d | torch.nn.ConvTranspose2d)])
    return model


def _smallest_weights(layers):
    prune.global_unstructured([(layer, "weight") for layer in layers], prune.L1Unstructured, amount=0.3)


def _smallest_of_each_layer(layers):
    for layer in layers:
        prune.l1_unstructured(layer, "weight", 0.3)


def _weakest_channels(layers):
    for layer in layers:
        prune.ln_structured(layer, "weight", 0.3, 1, int(layer.transposed))


def _jpeg(image):
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=75)
    return np.asarray(Image.open(file))


def changed(case):
    graph, marked, rows = onnx.load(case.mark().onnx), case.marked, {}
    calibration = map(SPEC.prepare, case.split[0].draw(32, np.random.default_rng(0))[0])
    for name, converted in (("FP16", to_fp16(graph)), ("INT8", to_int8(graph, calibration))):
        onnx.save(converted, path := case.folder / f"{name}.onnx")
        rows[name] = cell(asked(case, path))
    rows["Masks only"] = cell(asked(case, lambda image: marked.answer(image) > 0))
    models = {
        "30% of all weights pruned": _pruned(marked, _smallest_weights),
        "30% of each layer's weights pruned": _pruned(marked, _smallest_of_each_layer),
        "30% of each layer's channels pruned": _pruned(marked, _weakest_channels),
        **{f"10 epochs at {SETTINGS.rate / n:g}": case.tuned(SETTINGS.rate / n) for n in (10, 5, 1)},
    }
    rows |= {name: cell(read(model.answer, case.evidence), case.iou(model)) for name, model in models.items()}
    rows["Input as JPEG 75"] = cell(asked(case, lambda image: marked.answer(_jpeg(image))))
    rows["Input mirrored, output back"] = cell(asked(case, lambda i: marked.answer(i[:, ::-1])[..., ::-1]))
    return rows


def independent(cases):
    """Every evidence against every model that was not trained on it, its own unmarked source included."""
    readings = [
        read(model.answer, case.evidence)
        for case in cases
        for other in cases
        for model in (other.base, other.control, other.marked)
        if model is not case.marked
    ]
    most = [max(getattr(one, mark).matched for one in readings) for mark in ("triggers", "spatial")]
    proven = sum(reading.proven for reading in readings)
    return {"Independent models: proven, most bits": f"{proven} of {len(readings)}, {most[0]}/{most[1]}"}
