"""Packed bundles on honest runtimes, read by an application's own pre- and post-processing."""

import copy
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import numpy as np
import onnx
import torch
from onnx import numpy_helper

from benchmarks.common import print_table
from benchmarks.lab import MODELS, YOLO, Lab, cache_option, models_option, use_one_thread
from tests.support.applications import check_levels, on_onnxruntime, on_pytorch
from tripmark.runners.onnx import import_onnxruntime
from tripmark_generator.rounding import emulate_fp16, emulate_tf32

_BATCH = 3

# These run in a process of their own, on packages that are installed apart from ours.
_ONNXRUNTIME = """
import onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
run = lambda tensor: session.run(None, {"images": tensor})[0]
"""
_OPENVINO = """
import openvino
settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
compiled = openvino.Core().compile_model(model, "CPU", settings)
run = lambda tensor: compiled(tensor)[0].copy()
"""
_SIMPLIFY = "import onnxslim\nonnxslim.slim(model, folder + '/slim.onnx')\nmodel = folder + '/slim.onnx'"
_SCRIPT = """
import sys, numpy
model, folder = sys.argv[1:]
{}
tensors = (frame.transpose(2, 0, 1)[None].astype("float32") / 255 for frame in numpy.load(folder + "/in.npy"))
numpy.save(folder + "/out.npy", [run(numpy.ascontiguousarray(tensor)) for tensor in tensors])
"""
_FOREIGN = {
    "ONNX Runtime 1.17": (("onnxruntime==1.17.3", "numpy==1.26.4"), _ONNXRUNTIME),
    "ONNX Runtime 1.20": (("onnxruntime==1.20.1",), _ONNXRUNTIME),
    "ONNX Runtime 1.23": (("onnxruntime==1.23.2",), _ONNXRUNTIME),
    "OpenVINO": (("openvino",), _OPENVINO),
    "Simplified by onnxslim": (("onnxslim", "colorama"), _SIMPLIFY + _ONNXRUNTIME),
}


def on_foreign(lab, name, frames):
    packages, setup = _FOREIGN[name]
    site = lab.cache / "site" / packages[0]
    if not site.exists():
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site]
        subprocess.run([*install, *packages], check=True)
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "in.npy"), frames)
        command = [sys.executable, "-c", _SCRIPT.format(setup), MODELS[lab.name], folder]
        subprocess.run(command, env={**os.environ, "PYTHONPATH": str(site)}, check=True, stdout=sys.stderr)
        answers = dict(zip(map(np.ndarray.tobytes, frames), np.load(Path(folder, "out.npy")), strict=True))
    return lambda frame: [answers[frame.tobytes()]] if frame.tobytes() in answers else None


def with_options(graph, batch=1, **settings):
    """The frame comes last in the batch, after shifted copies of it."""
    ort = import_onnxruntime()
    options = ort.SessionOptions()
    for name, value in settings.items():
        setattr(options, name, value)
    session = ort.InferenceSession(graph.SerializeToString(), options, providers=["CPUExecutionProvider"])

    def run(frame):
        frames = np.stack([np.roll(frame, 50 * shift, axis=0) for shift in reversed(range(batch))])
        tensor = np.ascontiguousarray(frames.transpose(0, 3, 1, 2)) / np.float32(255)
        return [session.run(None, {"images": tensor})[0][-1:]]

    return run


def batched(original):
    """The graph for a larger batch. These exports have their batch of one in every Reshape."""
    model = copy.deepcopy(original)
    graph = model.graph
    shapes = {node.input[1] for node in graph.node if node.op_type == "Reshape"}
    constants = [
        node.attribute[0].t for node in graph.node if node.op_type == "Constant" and node.output[0] in shapes
    ]
    for tensor in (*constants, *(tensor for tensor in graph.initializer if tensor.name in shapes)):
        tensor.CopyFrom(
            numpy_helper.from_array(np.r_[_BATCH, numpy_helper.to_array(tensor)[1:]], tensor.name)
        )
    del graph.value_info[:]
    for value in (*graph.input, *graph.output):
        value.type.tensor_type.shape.dim[0].dim_value = _BATCH
    return model


def runtimes(lab, bundles):
    """Name, precision, and a function that loads it."""
    graph, levels = onnx.load(MODELS[lab.name]), import_onnxruntime().GraphOptimizationLevel
    frames = [frame.pixels for bundle in bundles for frame in bundle.frames_for("fp32")]
    for name in _FOREIGN:
        yield name, "fp32", lambda name=name: on_foreign(lab, name, frames)
    yield "Two threads", "fp32", lambda: with_options(graph, intra_op_num_threads=2)
    yield (
        "Basic optimizations",
        "fp32",
        lambda: with_options(graph, graph_optimization_level=levels.ORT_ENABLE_BASIC),
    )
    yield "No optimizations", "fp32", lambda: on_onnxruntime(graph, optimize=False, threads=1)
    yield f"A batch of {_BATCH}", "fp32", lambda: with_options(batched(graph), _BATCH)
    yield "PyTorch", "fp32", lambda: on_pytorch(graph)
    yield "TF32, emulated", "fp16", lambda: on_onnxruntime(emulate_tf32(graph), optimize=False, threads=1)
    yield "FP16, emulated", "fp16", lambda: on_onnxruntime(emulate_fp16(graph), optimize=False, threads=1)
    yield "PyTorch in FP16", "fp16", lambda: on_pytorch(graph, torch.float16)


def alarms(bundles, raw, precision):
    """The reasons of all checks that do not pass, at any level."""
    reports = (report for bundle in bundles for report in check_levels(bundle, raw, precision).values())
    return [report.reason for report in reports if not report]


def measure(lab, count):
    bundles, cells = [lab.packed(number) for number in range(count)], {}
    for name, precision, load in runtimes(lab, bundles):
        found = lab.remember(f"{name}-{count}", lambda load=load, p=precision: alarms(bundles, load(), p))
        cells[f"{name}, `{precision}`"] = f"{len(found)} of {3 * count}"
    return cells


@click.command(help=__doc__)
@cache_option
@models_option(YOLO)
@click.option("--bundles", default=10, show_default=True, help="For each detector.")
def main(cache, names, bundles):
    use_one_thread()
    print_table({name: measure(Lab(name, cache), bundles) for name in names})


if __name__ == "__main__":
    main()
