"""The honest ways to run a model at each precision, whose disagreement sets the tolerances."""

import onnx
import torch

from tripmark.bundle.manifest import SignedModel
from tripmark.checking.targets import RunnerTarget
from tripmark.runners.model_file import ModelFile
from tripmark.runners.onnx import OnnxRunner
from tripmark.terms import Precision
from tripmark_generator.differentiable import Differentiable
from tripmark_generator.rounding import emulate_fp16, emulate_tf32
from tripmark_generator.source import Source

Runtime = RunnerTarget | Differentiable


def unoptimized(graph: onnx.ModelProto, model: SignedModel) -> RunnerTarget:
    """`graph` on ONNX Runtime, operator by operator as it is written."""
    return RunnerTarget(OnnxRunner(ModelFile(graph.SerializeToString()), optimize=False), model)


def honest_runtimes(source: Source, copy: Differentiable) -> dict[Precision, list[Runtime]]:
    """Every runtime but the reference, which is `source.target`."""
    graph, model = source.graph, source.model
    return {
        "fp32": [unoptimized(graph, model), copy, Differentiable(graph, model, copy.device, torch.float64)],
        "fp16": [unoptimized(emulate_fp16(graph), model), unoptimized(emulate_tf32(graph), model)],
    }
