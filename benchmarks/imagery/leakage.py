"""What a holder of a hash file without a secret can learn of a cell's brightness.

The attack guesses that the cell is flat, tries every level, and solves what is left of the best guess's
residues for a thumbnail of 8 × 8. It is one attack, not a proof that no better one exists.

python -m benchmarks.imagery.leakage
"""

import numpy as np

from benchmarks.imagery.rivals import TILE
from benchmarks.imagery.tiles import SIDE, bands, scenes, tiles_of
from tripmark_imagery.fusion import LUMA
from tripmark_imagery.keying import Keying
from tripmark_imagery.methods import residues
from tripmark_imagery.methods.folding import Folding
from tripmark_imagery.methods.zones import Zones

THUMBNAIL, BLOCK = 8, 32
RIDGE = 0.3
LEVELS = np.arange(0, 255, 0.25)


def main():
    keying = Keying(b"salt")
    zones, folding = Zones(keying, TILE, 1), Folding(keying, TILE, "scattered")

    def sums(pixels):
        return folding.fold(zones.measure(pixels)[0], np.ones((3, 2)))[0, 0].ravel()

    blocks = np.eye(THUMBNAIL**2).reshape(-1, 1, THUMBNAIL, THUMBNAIL)
    effects = np.array([sums(np.kron(block, np.ones((3, BLOCK, BLOCK)))) for block in blocks])
    guesses = np.outer(LEVELS, effects.sum(axis=0))
    solve = effects.T @ np.linalg.inv(effects @ effects.T + RIDGE * np.eye(len(effects)))
    tiles = [tile for _, pixels in scenes("test") for tile in tiles_of(pixels)]
    # The control shows that the attack works where it should: on a cell with no texture and faint shading.
    shading = np.random.default_rng(0).integers(99, 102, (THUMBNAIL, THUMBNAIL, 1))
    rows = []
    for tile in (np.kron(shading, np.ones((BLOCK, BLOCK, 3))), *tiles):
        truth = (tile @ LUMA).reshape(THUMBNAIL, SIDE // THUMBNAIL, THUMBNAIL, -1).mean(axis=(1, 3)).ravel()
        turns = (residues.unpack(residues.encode(sums(bands(tile)))) - guesses / residues.STEP) / 16
        turns -= np.rint(turns)
        best = np.square(turns).sum(axis=1).argmin()
        likeness = np.corrcoef(turns[best] @ solve, truth)[0, 1] if truth.std() else 0
        rows.append((abs(LEVELS[best] - truth.mean()) < 2, likeness))
    found, likeness = np.array(rows[1:]).T
    print(f"The control: level found: {rows[0][0]}; correlation {rows[0][1]:.2f}")
    print(f"{len(tiles)} tiles; the level was found within 2 for {found.mean():.1%} (by chance, about 1.6%)")
    print(f"Correlation with the true thumbnail: {np.median(likeness):.2f} at the median")
    print(f"It is above 0.5 in {(likeness > 0.5).sum()} tiles")


if __name__ == "__main__":
    main()
