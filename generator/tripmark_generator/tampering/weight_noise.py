"""Random changes to many weights at once."""

import numpy as np
import onnx
from onnx import numpy_helper

from tripmark.bundle.manifest import SignedModel
from tripmark.errors import InputError
from tripmark_export import graphs
from tripmark_generator.heads import BOX, last_layers, output_roles
from tripmark_generator.parameters import stored_inputs
from tripmark_generator.tampering.weights import add, convolution_weights
from tripmark_training.weights import noise


def on_convolutions(graph: onnx.GraphProto, _: SignedModel, sigma: float, rng: np.random.Generator) -> None:
    """Add Gaussian noise to every convolution's weights."""
    for tensor in convolution_weights(graph):
        add(tensor, noise(tensor.dims, sigma, rng))


def on_batch_norms(graph: onnx.GraphProto, _: SignedModel, sigma: float, rng: np.random.Generator) -> None:
    """Add Gaussian noise to every batch norm's scales and shifts.

    Most exports fold them into the convolutions. There, each channel changes as if its scale had been 1.
    """
    if norms := [node for node in graph.node if node.op_type == "BatchNormalization"]:
        for tensor in (*stored_inputs(graph, norms, 1), *stored_inputs(graph, norms, 2)):
            add(tensor, noise(tensor.dims, sigma, rng))
        return
    last = {node.output[0] for node in last_layers(graph)}
    folded = [node for node in graphs.layers(graph) if node.op_type == "Conv" and node.output[0] not in last]
    if not (kernels := stored_inputs(graph, folded, 1)):
        raise InputError("the model has no batch norms, folded or not")
    for kernel in kernels:
        add(kernel, (numpy_helper.to_array(kernel).T * noise(kernel.dims[:1], sigma, rng)).T)
    for bias in stored_inputs(graph, folded, 2):
        add(bias, noise(bias.dims, sigma, rng))


def on_box_head(graph: onnx.GraphProto, model: SignedModel, sigma: float, rng: np.random.Generator) -> None:
    """Add Gaussian noise to the last weights that compute boxes."""
    kernels = {
        kernel.name: (kernel, roles == BOX)
        for node, roles in output_roles(graph, model)
        for kernel in stored_inputs(graph, [node], 1)
        if (roles == BOX).any() and kernel.dims[0] == len(roles)
    }
    if not kernels:
        raise InputError("the weights of the model's box head could not be found")
    for kernel, rows in kernels.values():
        add(kernel, (noise(kernel.dims, sigma, rng).T * rows).T)
