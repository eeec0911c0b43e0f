"""What an enrolled FP16 conversion catches by behavior alone, and whether it raises false alarms."""

import dataclasses
import multiprocessing
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click
import numpy as np
import onnx
from onnx import numpy_helper

import tripmark
from benchmarks.common import generate, print_table
from tests.support import REAL_MODELS
from tripmark.checking.provenance import record_export
from tripmark.runners.model_file import ModelFile
from tripmark_export.half import to_fp16
from tripmark_generator.source import load_source
from tripmark_generator.tampering import tamper
from tripmark_generator.tampering.weights import convolution_weights


def checker(folder, model, **options):
    bundle = tripmark.open_bundle(folder / "bundle", folder / "publisher.pub")
    return tripmark.Checker(bundle, folder / model, behavior_only=True, state_dir=folder, **options)


def untouched_statuses(folder, checks):
    honest = checker(folder, "half.onnx", enrollment=folder / "enrollment")
    return Counter(honest.check().status for _ in range(checks))


def weights(graph):
    return np.concatenate([numpy_helper.to_array(t).ravel() for t in convolution_weights(graph.graph)])


def flipped_statuses(folder, half, flips):
    """The statuses with the enrollment, and the size of each weight whose flip went unseen."""
    enrolled = checker(folder, "flipped.onnx", enrollment=folder / "enrollment")
    statuses, missed, before = Counter(), [], weights(half.graph)
    for seed in range(flips):
        flipped = tamper(half, "sign-flip", 1, seed)
        onnx.save(flipped, folder / "flipped.onnx")
        report = enrolled.check()
        statuses[report.status] += 1
        # An enrollment is consulted only once the bundle has passed.
        statuses["bundle"] += report.status == "fail" and not report.reason.startswith(
            "since it was enrolled"
        )
        if report:
            missed.append(abs(before[before != weights(flipped)].item()))
    return statuses, missed


def measure(model, folder, flips, processes, checks):
    keys, source = tripmark.keygen(folder), load_source(model)
    generate(model, keys.private, folder / "bundle", seed=1)
    half = dataclasses.replace(source, graph=to_fp16(source.graph))
    onnx.save(half.graph, folder / "half.onnx")
    digest = ModelFile.read(folder / "half.onnx").sha256
    record_export(folder, source_sha256=source.model.sha256, result_sha256=digest, precision="fp16")
    report = tripmark.enroll(
        folder / "bundle", folder / "half.onnx", pub=keys.public, out=folder / "enrollment", state_dir=folder
    )
    assert report, report.reason

    statuses, missed = flipped_statuses(folder, half, flips)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        honest = sum(pool.map(untouched_statuses, [folder] * processes, [checks] * processes), Counter())
    stored = weights(half.graph)
    return {
        "Answers held exactly": "yes" if report.enrollment.exact else "no",
        "Convolution weights": f"{len(stored):,}",
        "Of those zero in FP16, and never drawn": f"{np.count_nonzero(stored == 0):,}",
        "Sign flips caught": f"{statuses['fail']} of {flips}",
        "Caught by the bundle alone": f"{statuses['bundle']} of {flips}",
        "Largest weight whose flip was missed": f"{max(missed):.1g}" if missed else "none",
        f"False alarms, {processes} processes": f"{honest.total() - honest['pass']} of {honest.total()}",
    }


@click.command(help=__doc__)
@click.option("--flips", default=500, show_default=True)
@click.option("--processes", default=20, show_default=True)
@click.option("--checks", default=50, show_default=True, help="In each process.")
@click.option("--model", "names", multiple=True, type=click.Choice(REAL_MODELS), default=list(REAL_MODELS))
def main(flips, processes, checks, names):
    columns = {}
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            columns[name] = measure(REAL_MODELS[name], Path(folder), flips, processes, checks)
    print_table(columns)


if __name__ == "__main__":
    main()
