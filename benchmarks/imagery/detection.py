"""How many honest tiles pass, and how many edits are caught, beside PDQ, pHash and the paper's method.

python -m benchmarks.imagery.detection FOLDER
"""

import sys
from collections import defaultdict

import numpy as np

from benchmarks.common import print_table
from benchmarks.imagery import building_edits, buildings, rivals
from benchmarks.imagery.edits import EDITS
from benchmarks.imagery.tiles import jpeg, scenes, tiles_of

HONEST = "JPEG 95"
EDITED_EVERY = 2
BUILDING_EDITS = 200
# The network takes far longer than the others, so it sees every tenth tile.
PUBLISHED_EVERY = 10


def cases(split, rng):
    """Yield a tile and its copies by name. Every edited copy has been through JPEG 95 too."""
    tiles = [
        (number, source, tile)
        for number, (source, pixels) in enumerate(scenes(split))
        for tile in tiles_of(pixels)
    ]
    for count, (number, source, tile) in enumerate(tiles):
        copies = {f"{HONEST}, {source}": tile}
        if count % EDITED_EVERY == 0:
            while abs((other := tiles[rng.integers(len(tiles))])[0] - number) < 2:
                pass
            copies |= {name: edit(tile, other[2], rng) for name, edit in EDITS.items()}
        yield tile, copies, count % PUBLISHED_EVERY == 0
    for name in ("A building added", "A building removed"):
        edit = building_edits.RELATED[name]
        for tile, edited, _ in building_edits.edited_tiles(
            buildings.mosaics(split), edit, BUILDING_EDITS, rng
        ):
            yield tile, {name: edited}, True


def measure(folder, split):
    published = rivals.published(buildings.subject_model(folder, "fused"))
    distances = defaultdict(lambda: defaultdict(list))
    for number, (tile, copies, slow_too) in enumerate(cases(split, np.random.default_rng(0))):
        methods = {"Tripmark": rivals.sketch(number), "PDQ": rivals.PDQ, "pHash": rivals.PHASH}
        copies = {name: jpeg(copy) for name, copy in copies.items()}
        for label, method in (methods | {"Published": published} if slow_too else methods).items():
            code = method.encode(tile)
            for name, copy in copies.items():
                distances[label][name].append(method.distance(copy, code))
    return distances


def column(distances, threshold):
    def share(values, honest):
        count = np.count_nonzero((np.array(values) <= threshold) == honest)
        return f"{count / len(values):.2%} ({count}/{len(values)})"

    rows = {name: share(values, name.startswith(HONEST)) for name, values in distances.items()}
    return {"Threshold": f"{threshold:g}", HONEST: share(honest(distances), True)} | rows


def honest(distances):
    return [value for name, values in distances.items() if name.startswith(HONEST) for value in values]


def main(folder, split="test"):
    distances = measure(folder, split)
    columns = {"Tripmark": column(distances["Tripmark"], 1)}
    # The rivals get the best threshold for these very tiles: the lowest at which 99.9% of honest ones pass.
    for label in ("PDQ", "pHash", "Published"):
        columns[label] = column(
            distances[label], np.quantile(honest(distances[label]), 0.999, method="higher")
        )
    columns["Published, T=0.05"] = column(distances["Published"], 1)
    print_table(columns)
    print(f"Tripmark's farthest honest tile: {max(honest(distances['Tripmark'])):.2f} of the limit")


if __name__ == "__main__":
    main(*sys.argv[1:])
