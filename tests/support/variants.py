"""The small YOLOv8 detector (3 classes, 160 × 128, 400 candidates), dressed as other exports."""

import numpy as np
import onnx
from onnx import compose, helper, numpy_helper, parser

from tests.support import models

_PREAMBLE = '<ir_version: 8, opset_import: ["" : 17]>'
_CONSTANTS = """
    int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] k = {50}, int64[2] parts = {4, 3},
    int64[2] halves = {2, 2}, float half = {0.5}, float[1] cut = {0.05},
    float[4] size = {160, 128, 160, 128}, int64[3] by_four = {1, 1, 4},
    int64[2] background = {1, 3}, int64 second = {1}, int64 third = {2},
    float three = {3}, float one_float = {1}
"""
_SPLIT = """
    rows = Transpose<perm = [0, 2, 1]>(y)
    centered, table = Split<axis = 2>(rows, parts)
    middle, sides = Split<axis = 2>(centered, halves)
    reach = Mul(sides, half)
    low = Sub(middle, reach)
    high = Add(middle, reach)
    corners = Concat<axis = 2>(low, high)
    fractions = Div(centered, size)
"""
_TOP = """
    best = ReduceMax<axes = [2]>(table)
    kinds = ArgMax<axis = 2>(table)
    score, place = TopK<axis = 1>(best, k)
    places = Tile(place, by_four)
    box = GatherElements<axis = 1>(BOXES, places)
    label = GatherElements<axis = 1>(kinds, place)
    kind = Cast<to = 1>(label)
"""
_TAILS = {
    "end-to-end": (
        "float[1, 50, 6] out",
        _TOP.replace("BOXES", "corners") + "out = Concat<axis = 2>(box, score, kind)",
    ),
    "rt-detr": (
        "float[1, 50, 6] out",
        _TOP.replace("BOXES", "fractions") + "out = Concat<axis = 2>(box, score, kind)",
    ),
    "end-to-end-obb": (
        "float[1, 50, 7] out",
        _TOP.replace("BOXES", "centered") + "out = Concat<axis = 2>(box, score, kind, score)",
    ),
    "d-fine": (
        "int64[1, 50] labels, float[1, 50, 4] box, float[1, 50] scores",
        _TOP.replace("BOXES", "corners") + "labels = Squeeze(label, two) scores = Squeeze(score, two)",
    ),
    "torchvision": (
        "float[N, 4] boxes, int64[N] labels, float[N] scores",
        """
        nothing = ReduceMin<axes = [2]>(table)
        all = Concat<axis = 2>(nothing, table)
        unused, objects = Split<axis = 2>(all, background)
        by_class = Transpose<perm = [0, 2, 1]>(objects)
        kept = NonMaxSuppression(corners, by_class, k, half, cut)
        scores = GatherND(by_class, kept)
        kind = Gather<axis = 1>(kept, second)
        labels = Add(kind, one)
        place = Gather<axis = 1>(kept, third)
        flat = Squeeze(corners, zero)
        boxes = Gather(flat, place)
        """,
    ),
    "detr": (
        "float[1, 400, 4] logits, float[1, 400, 4] fractions",
        """
        tiny = Constant<value_float = 1e-30>()
        positive = Max(table, tiny)
        logs = Log(positive)
        sharp = Add(logs, logs)
        any = ReduceMin<axes = [2]>(table)
        blank = Sub(any, any)
        nothing = Sub(blank, three)
        logits = Concat<axis = 2>(sharp, nothing)
        """,
    ),
    "obb": (
        "float[1, 8, 400] out",
        "angle = ReduceMean<axes = [1]>(y) slight = Sin(angle) out = Concat<axis = 1>(y, slight)",
    ),
}
_TAILS["rt-detr-logits"] = (
    "float[1, 400, 3] logits, float[1, 400, 4] fractions",
    """
    tiny = Constant<value_float = 1e-30>()
    positive = Max(table, tiny)
    logs = Log(positive)
    logits = Add(logs, one_float)
    """,
)


def _merge(first, second, metadata):
    link = [(first.graph.output[0].name, second.graph.input[0].name)]
    merged = compose.merge_models(first, second, link)
    helper.set_model_props(merged, metadata)
    return merged


def _body(**options):
    model = models.detector(metadata={}, **options)
    for axis, size in ((1, 7), (2, 400)):
        model.graph.output[0].type.tensor_type.shape.dim[axis].dim_value = size
    return model


def in_layout(layout, metadata=None):
    if layout == "yolox":
        return _yolox()
    outputs, steps = _TAILS[layout]
    text = f"{_PREAMBLE} tail (float[1, 7, 400] y) => ({outputs}) <{_CONSTANTS}> {{ {_SPLIT} {steps} }}"
    return _merge(_body(), parser.parse_model(text), metadata or {})


def _yolox():
    """Takes BGR from 0 to 255, and leaves its boxes in cells."""
    tail = parser.parse_model(
        f"""{_PREAMBLE} tail (float[1, 7, 400] y) => (float[1, 400, 8] out) <{_CONSTANTS}> {{
        rows = Transpose<perm = [0, 2, 1]>(y)
        centered, table = Split<axis = 2>(rows, parts)
        offsets = Sin(centered)
        best = ReduceMax<axes = [2]>(table)
        objectness = Sqrt(best)
        classes = Sqrt(table)
        out = Concat<axis = 2>(offsets, objectness, classes) }}"""
    )
    return _merge(taking("bgr"), tail, {})


def taking(kind):
    """The detector behind another kind of input."""
    port, steps = {
        "bgr": ("float[1, 3, 128, 160]", "swapped = Gather<axis = 1>(pixels, order) x = Div(swapped, full)"),
        "gray": ("float[1, 1, 128, 160]", "x = Concat<axis = 1>(pixels, pixels, pixels)"),
        "uint8": (
            "uint8[1, 128, 160, 3]",
            "levels = Cast<to = 1>(pixels) "
            "planes = Transpose<perm = [0, 3, 1, 2]>(levels) x = Div(planes, full)",
        ),
        "unbatched": ("float[3, 128, 160]", "x = Unsqueeze(pixels, first)"),
    }[kind]
    constants = "float full = {255}, int64[3] order = {2, 1, 0}, int64[1] first = {0}"
    text = f"{_PREAMBLE} head ({port} pixels) => (float[1, 3, 128, 160] x) <{constants}> {{ {steps} }}"
    return _merge(parser.parse_model(text), _body(), {})


def with_batch(size):
    model = models.detector()
    for port in (model.graph.input[0], model.graph.output[0]):
        port.type.tensor_type.shape.dim[0].dim_value = size
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.INT64:  # The shapes of its Reshapes.
            shape = np.array([size, *numpy_helper.to_array(tensor)[1:]])
            tensor.CopyFrom(numpy_helper.from_array(shape, tensor.name))
    return model
