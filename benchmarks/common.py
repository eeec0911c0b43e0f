"""Timing and printing."""

import statistics
import time
from pathlib import Path

from tests.support import REAL_IMAGES, run


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def side_by_side(actions, rounds):
    """The median seconds of each action. They take turns, so that the machine's moods hit all alike."""
    for action in actions:
        action()
    times = [[seconds(action) for action in actions] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def generate(model: Path, key: Path, out: Path, seed: int, images: Path = REAL_IMAGES):
    """Run the real command, and return its seconds from start to exit."""
    arguments = ("generate", model, "--images", images, "--key", key, "--out", out, "--seed", seed)
    return seconds(lambda: run(*arguments, check=True))


def print_table(columns):
    """`columns` maps each heading to a mapping from row name to text."""
    rows = dict.fromkeys(row for column in columns.values() for row in column)
    print("| |", " | ".join(columns), "|")
    print("|---" * (len(columns) + 1) + "|")
    for row in rows:
        print(f"| {row} |", " | ".join(column.get(row, "") for column in columns.values()), "|")
