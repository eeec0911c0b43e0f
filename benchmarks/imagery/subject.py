"""How well edits that touch a building are told from those that do not. Every copy went through JPEG 95.

python -m benchmarks.imagery.subject FOLDER
"""

import sys

import numpy as np

from benchmarks.common import print_table
from benchmarks.imagery import buildings, rivals
from benchmarks.imagery.building_edits import RELATED, UNRELATED, edited_tiles
from benchmarks.imagery.tiles import bands, jpeg, tiles_of
from tripmark_imagery.keying import Keying
from tripmark_imagery.methods.published import Published
from tripmark_imagery.methods.sketch import Sketch

EDITS = 200


def called_related(method, tile, copy):
    finding = method.compare(copy, method.encode(tile))
    return bool(finding.changed and finding.subject)


def iou(subject, scenes):
    found = np.array([subject.area(bands(tile)) > 0.5 for pixels, _ in scenes for tile in tiles_of(pixels)])
    wanted = np.array([tile > 0 for _, mask in scenes for tile in tiles_of(mask)])
    return (found & wanted).sum() / (found | wanted).sum()


def main(folder, split="test"):
    rng, scenes = np.random.default_rng(0), buildings.mosaics(split)
    color, fused = (rivals.subject(buildings.subject_model(folder, fused)) for fused in (False, True))
    right = {"Tripmark": {}, "Published, T=0.05": {}}
    for name, edit in (RELATED | UNRELATED).items():
        calls = []
        for tile, edited in edited_tiles(scenes, edit, EDITS, rng):
            methods = Sketch(Keying(rng.bytes(16)), rivals.TILE, 1, color), Published(rivals.TILE, 1, fused)
            copy = bands(jpeg(edited))
            calls.append([called_related(method, bands(tile), copy) for method in methods])
        for rows, share in zip(
            right.values(), np.mean(np.equal(calls, name in RELATED), axis=0), strict=True
        ):
            rows[name] = share
    for rows, subject in zip(right.values(), (color, fused), strict=True):
        halves = [np.mean([rows[name] for name in kinds]) for kinds in (RELATED, UNRELATED)]
        rows |= {"Balanced accuracy": np.mean(halves), "The network's IoU": iou(subject, scenes)}
    print_table(
        {label: {name: f"{share:.1%}" for name, share in rows.items()} for label, rows in right.items()}
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
