"""How well edits that touch a building are told from those that do not. Every copy went through JPEG 95.

python -m benchmarks.imagery.subject FOLDER
"""

import sys
from collections import defaultdict

import numpy as np

from benchmarks.common import print_table
from benchmarks.imagery import buildings, rivals
from benchmarks.imagery.building_edits import RELATED, UNRELATED, edited_tiles
from benchmarks.imagery.tiles import bands, jpeg, tiles_of
from tripmark_imagery.keying import Keying
from tripmark_imagery.methods.published import Published
from tripmark_imagery.methods.sketch import Sketch

EDITS = 150


class Labels:
    """Stands in for a faultless network, to show what the rule alone costs. Sender, then receiver, ask it."""

    def __init__(self, masks):
        self._masks = iter(masks)

    def area(self, pixels):
        return next(self._masks).astype(float)


def called_related(method, tile, copy):
    code = method.encode(tile)
    finding = method.compare(copy, code)
    return bool(finding.changed and finding.subject)


def iou(subject, scenes):
    found = np.array([subject.area(bands(tile)) > 0.5 for pixels, _ in scenes for tile in tiles_of(pixels)])
    wanted = np.array([tile > 0 for _, mask in scenes for tile in tiles_of(mask)])
    return (found & wanted).sum() / (found | wanted).sum()


def main(folder, split="test"):
    rng, scenes = np.random.default_rng(0), buildings.mosaics(split)
    subjects = {kind: rivals.subject(buildings.subject_model(folder, kind)) for kind in buildings.MODELS}
    right = defaultdict(lambda: defaultdict(float))
    for name, edit in (RELATED | UNRELATED).items():
        for tile, edited, masks in edited_tiles(scenes, edit, EDITS, rng):
            keying, copy = Keying(rng.bytes(16)), bands(jpeg(edited))
            methods = {
                "Pretrained": Sketch(keying, rivals.TILE, 1, subjects["pretrained"]),
                "From nothing": Sketch(keying, rivals.TILE, 1, subjects["buildings"]),
                "With the labels for a network": Sketch(keying, rivals.TILE, 1, Labels(masks)),
                "Published, T=0.05": Published(rivals.TILE, 1, subjects["fused"]),
            }
            for label, method in methods.items():
                right[label][name] += (called_related(method, bands(tile), copy) == (name in RELATED)) / EDITS
    for rows in right.values():
        rows["Balanced accuracy"] = np.mean(
            [np.mean([rows[name] for name in kinds]) for kinds in (RELATED, UNRELATED)]
        )
    print_table(
        {label: {name: f"{share:.1%}" for name, share in rows.items()} for label, rows in right.items()}
    )
    print("IoU:", ", ".join(f"{kind} {iou(subject, scenes):.2f}" for kind, subject in subjects.items()))


if __name__ == "__main__":
    main(*sys.argv[1:])
