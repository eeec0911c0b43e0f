"""Changes to the biases of the head's class scores."""

import numpy as np
import onnx

from tripmark.bundle.manifest import SignedModel
from tripmark.detection.layouts import LAYOUTS
from tripmark.errors import InputError
from tripmark.runners import Array
from tripmark_generator.tampering.weights import add, stored_inputs


def raise_all(graph: onnx.GraphProto, model: SignedModel, logits: float, _: np.random.Generator) -> None:
    """Raise every score."""
    shift(graph, model, np.full(len(model.classes), logits))


def lower_one(graph: onnx.GraphProto, model: SignedModel, logits: float, rng: np.random.Generator) -> None:
    """Lower the scores of one class, chosen at random."""
    count = len(model.classes)
    shift(graph, model, -logits * (np.arange(count) == rng.integers(count)))


def shift(graph: onnx.GraphProto, model: SignedModel, logits: Array) -> None:
    """Add one of `logits` to each class's bias, on every scale."""
    grid = LAYOUTS[model.layout].grid
    # A head either has convolutions for classes alone, or puts each anchor's box and classes in one.
    joined = np.tile(np.concatenate([np.zeros(grid.other_values), logits]), grid.anchors) if grid else logits
    changes = {len(logits): logits, len(joined): joined}
    biases = [bias for bias in stored_inputs(graph, _last_convolutions(graph), 2) if bias.dims[0] in changes]
    if not biases:
        raise InputError("the biases of the model's class scores could not be found")
    for bias in biases:
        add(bias, changes[bias.dims[0]])


def _last_convolutions(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """Those that reach an output with no other convolution between."""
    reaching = {output.name for output in graph.output}
    found = []
    for node in reversed(graph.node):
        if reaching.isdisjoint(node.output):
            continue
        if node.op_type == "Conv":
            found.append(node)
        else:
            reaching.update(node.input)
    return found
