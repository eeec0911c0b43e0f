"""Prints each figure as it comes, and tables at the end. A second run reuses what the first one trained."""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import tripmark
from benchmarks.common import print_table
from benchmarks.ownership import attacks, targets
from benchmarks.ownership.cases import Case
from tests.support import SHARED
from tripmark_ownership.settings import Settings


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="Holds the models and the figures.")
    parser.add_argument("--data", type=Path, default=SHARED / "data")
    parser.add_argument("--only", nargs="+", default=[""], help="Parts of names, such as fcn or forgery.")
    options = parser.parse_args()
    for name in ("owner", "thief"):
        if not (options.out / f"{name}.key").exists():
            tripmark.keygen(options.out, name)
    cells, buildings = options.data / "dsb2018", options.data / "buildings-oam"
    unet, unet_plus_plus, fcn = (Case(cells, name, options.out) for name in ("unet", "unet_plus_plus", "fcn"))
    cases = [Case(buildings, "unet", options.out, Settings(spatial_weight=1.5)), unet, fcn, unet_plus_plus]
    jobs = [
        (c.name, job, c) for c in cases for job in (targets.as_released, targets.changed, targets.wrong_keys)
    ]
    jobs += [(fcn.name, targets.lighter_mark, fcn), ("all", targets.independent, cases)]
    jobs += [(f"attacks-{unet.name}", job, unet) for job in (attacks.forgery, attacks.distillation)]
    jobs += [
        (f"attacks-{fcn.name}", job, fcn)
        for job in (attacks.overwriting, attacks.baselines, attacks.licensees)
    ]
    columns = defaultdict(dict)
    for column, job, subject in jobs:
        kept = options.out / f"{column}.{job.__name__}.json"
        if any(part in kept.stem for part in options.only):
            if not kept.exists():
                kept.write_text(json.dumps(job(subject), indent=1))
                print(kept.stem, kept.read_text(), flush=True)
            columns[column] |= json.loads(kept.read_text())
    print_table({case.name: columns.pop(case.name) for case in cases if case.name in columns})
    for column, rows in columns.items():
        print_table({column: rows})


if __name__ == "__main__":
    main()
