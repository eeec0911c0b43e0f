"""The cost of a check through each interface, as a ratio to bare inference measured beside it."""

import subprocess
import sys
import tempfile
from pathlib import Path

import tripmark
from benchmarks.common import generate, print_table, side_by_side
from tests.support import REAL_MODELS, run
from tripmark.runners.model_file import ModelFile
from tripmark.runners.onnx import OnnxRunner
from tripmark.terms import LEVELS

BARE_SCRIPT = """
import sys, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
for _ in range(2):
    session.run(None, {"images": numpy.zeros((1, 3, 640, 640), numpy.float32)})
"""


def python(*arguments):
    subprocess.run([sys.executable, "-c", *arguments], check=True)


def ratio(action, baseline, rounds):
    ours, theirs = side_by_side([action, baseline], rounds)
    return f"{ours / theirs:.2f} ({ours * 1000:.0f} ms)"


def measure(model, folder):
    keys, path = tripmark.keygen(folder), folder / "bundle"
    generate(model, keys.private, path, seed=1)
    bundle, runner = tripmark.open_bundle(path, keys.public), OnnxRunner(ModelFile.read(model))
    tensors = [bundle.manifest.model.input.prepare(frame.pixels) for frame in bundle.frames_for("fp32")]

    def bare():
        for tensor in tensors:
            runner.run(tensor)

    checkers = {
        **{
            f"Warm check of a file, `{level}`, digest included": tripmark.Checker(
                bundle, model, observe=level
            )
            for level in LEVELS
        },
        "Warm check of a function, `raw`": tripmark.Checker(
            bundle, lambda frame: runner.run(bundle.manifest.model.input.prepare(frame)), precision="fp32"
        ),
    }
    assert all(checker.check() for checker in checkers.values())
    return {
        **{name: ratio(checker.check, bare, 50) for name, checker in checkers.items()},
        "Cold `tripmark verify`": ratio(
            lambda: run("verify", path, "--model", model, "--pub", keys.public, check=True),
            lambda: python(BARE_SCRIPT, model),
            15,
        ),
        "`tripmark --help`": ratio(lambda: run("--help", check=True), lambda: python("import click"), 15),
    }


def main():
    with tempfile.TemporaryDirectory() as folder:
        print_table({name: measure(model, Path(folder, name)) for name, model in REAL_MODELS.items()})


if __name__ == "__main__":
    main()
