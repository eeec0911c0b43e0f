"""Finds the tensors that an ONNX graph stores: for its nodes, and for the parameters of a PyTorch copy."""

from collections.abc import Iterable

import numpy as np
import onnx
import torch
from onnx import numpy_helper

from tripmark.runners import Array

_SAME = 1e-5  # Two ways to fold a batch norm into a layer differ by less.
_PASSING = ("Identity", "QuantizeLinear", "DequantizeLinear")  # A weight may come through these.


def stored_inputs(
    graph: onnx.GraphProto, nodes: Iterable[onnx.NodeProto], position: int
) -> list[onnx.TensorProto]:
    """The weights that `nodes` take as their input at `position`, each once."""
    names = {node.input[position] for node in nodes if len(node.input) > position}
    for node in reversed(graph.node):
        if node.op_type in _PASSING and node.output[0] in names:
            names.add(node.input[0])
    return [tensor for tensor in graph.initializer if tensor.name in names]


def stored_parameters(network: torch.nn.Module, graph: onnx.GraphProto) -> dict[str, torch.nn.Parameter]:
    """The parameters of `network` under the names that `graph` stores them by.

    Converters and exporters keep no names, so they are matched by value. One that has an equal is left out.
    """
    by_shape: dict[tuple[int, ...], list[tuple[str, Array]]] = {}
    for tensor in graph.initializer:
        by_shape.setdefault(tuple(tensor.dims), []).append((tensor.name, numpy_helper.to_array(tensor)))
    found = {}
    for parameter in network.parameters():
        ours = parameter.detach().cpu().numpy()
        stored = by_shape.get(ours.shape, [])
        matches = [name for name, values in stored if np.allclose(values, ours, _SAME, _SAME)]
        if len(matches) == 1:
            found[matches[0]] = parameter
    return found
