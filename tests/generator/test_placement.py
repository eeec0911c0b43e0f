import numpy as np
import torch

from tripmark.detection.inputs import InputSpec
from tripmark.detection.layouts.grid import Scale
from tripmark_generator.triggers.placement import Placer

CLASSES, ANCHORS, SIDES = 20, 3, (16, 8)


def place(placer):
    """Random logits on two scales of three anchors each, over a frame of 640 pixels."""
    cells = [(np.indices((side, side)).reshape(2, -1).T + 0.5) * 640 / side for side in SIDES]
    centers = np.concatenate([np.tile(part, (ANCHORS, 1)) for part in cells])
    logits = np.random.default_rng(0).normal(-5, 1, (len(centers), CLASSES))
    triggers = placer.place(torch.tensor(logits), torch.tensor(centers), 0)
    heads = np.repeat(np.arange(2 * ANCHORS), np.repeat(np.square(SIDES), ANCHORS))[triggers.candidates]
    return triggers, heads, centers[triggers.candidates] // 80


def new_placer():
    return Placer(
        range(CLASSES), [Scale(640 // s, ANCHORS * s * s) for s in SIDES], ANCHORS, InputSpec(640, 640)
    )


def test_spares_take_free_cells_and_head_weights_that_have_no_trigger():
    triggers, heads, cells = place(new_placer())
    assert triggers.needed.classes.tolist() == list(range(CLASSES))
    assert (
        len(set(zip(triggers.classes, heads, strict=True)))
        == len(np.unique(cells, axis=0))
        == len(triggers)
        == 56
    )
    assert (heads[CLASSES:] >= ANCHORS).mean() > 0.8


def test_spares_that_were_never_ready_are_given_up():
    placer = new_placer()
    before, _, _ = place(placer)
    placer.credit_spares(np.arange(before.spares) < 5)
    placer.thin_spares(np.ones(before.spares, bool), strictly=True)
    assert place(placer)[0].classes.tolist() == before.classes[: CLASSES + 5].tolist()
