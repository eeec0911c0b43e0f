"""The paper's quantization and pruning. Neither is random, so the seed does not matter."""

import numpy as np
import onnx
from onnx import numpy_helper

from tripmark.bundle.manifest import SignedModel
from tripmark.errors import InputError
from tripmark_export import graphs
from tripmark_generator.heads import head_layers
from tripmark_generator.parameters import stored_inputs
from tripmark_generator.tampering.weights import store
from tripmark_training.weights import quantized, weakest_channels


def quantize(graph: onnx.GraphProto, _: SignedModel, bits: float, __: np.random.Generator) -> None:
    """Round each layer's weights to `bits` between their lowest and their highest."""
    if bits < 1:
        raise InputError(f"quantizing takes at least 1 bit, not {bits:g}")
    for tensor in stored_inputs(graph, graphs.layers(graph), 1):
        store(tensor, quantized(numpy_helper.to_array(tensor), int(bits)))


def prune(graph: onnx.GraphProto, _: SignedModel, fraction: float, __: np.random.Generator) -> None:
    """Silence the `fraction` of the backbone's and neck's channels with the least L1 norm a weight."""
    head = {node.output[0] for node in head_layers(graph)}
    nodes = [node for node in graphs.layers(graph) if node.op_type == "Conv" and node.output[0] not in head]
    kernels = [(node, kernel) for node in nodes for kernel in stored_inputs(graph, [node], 1)]
    if not kernels:
        raise InputError("the model has no convolution to prune")
    norms = {node.input[0]: node for node in graph.node if node.op_type == "BatchNormalization"}
    masks = weakest_channels([numpy_helper.to_array(kernel) for _, kernel in kernels], fraction)
    for (node, _kernel), pruned in zip(kernels, masks, strict=True):
        if pruned.any():
            owners = [node, norms[node.output[0]]] if node.output[0] in norms else [node]
            for tensor in (*stored_inputs(graph, owners, 1), *stored_inputs(graph, owners, 2)):
                store(tensor, (numpy_helper.to_array(tensor).T * ~pruned).T)
