"""Detectors as users write them. They share no pre- or post-processing with Tripmark."""

import warnings

import numpy as np
import torch
import torchvision
from onnx2pytorch import ConvertModel

import tripmark
from tripmark.runners.onnx import import_onnxruntime


def _tensor(frame):
    return np.ascontiguousarray(frame.transpose(2, 0, 1)[None]) * np.float32(1 / 255)


def on_onnxruntime(model, *, optimize=True, threads=0):
    """A function from a frame to the raw outputs."""
    ort = import_onnxruntime()
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if not optimize:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return lambda frame: session.run(None, {"images": _tensor(frame)})


def on_pytorch(model, dtype=torch.float32):
    """The same on PyTorch. With `torch.float16`, every weight and activation is really held in that type."""
    with warnings.catch_warnings(action="ignore"):
        network = ConvertModel(model).eval().to(dtype)

    def run(frame):
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            return [network(torch.from_numpy(_tensor(frame)).to(dtype))]

    return run


def remembering(raw):
    """`raw`, run once for each frame, so that checks at several levels cost one inference."""
    answers = {}

    def run(frame):
        key = frame.tobytes()
        if key not in answers:
            answers[key] = raw(frame)
        return answers[key]

    return run


def with_nms(raw, layout, *, threshold=0.25, overlap=0.45, agnostic=False, scores=True, top=300):
    """A function from a frame to `Detections`, with torchvision's NMS."""

    def detect(frame):
        rows = torch.as_tensor(raw(frame)[0][0]).float()
        table = rows[:, 5:] * rows[:, 4:5] if layout == "yolov5" else rows.T[:, 4:]
        boxes = torchvision.ops.box_convert(
            rows[:, :4] if layout == "yolov5" else rows.T[:, :4], "cxcywh", "xyxy"
        )
        best, classes = table.max(dim=1)
        boxes, classes, best = (column[best > threshold] for column in (boxes, classes, best))
        kept = torchvision.ops.batched_nms(boxes, best, classes * (not agnostic), overlap)[:top]
        return tripmark.Detections(boxes[kept], classes[kept], best[kept] if scores else None)

    return detect


def check_levels(bundle, raw, precision, layout=None):
    """The reports of behavior alone at `raw`, `detections` (threshold 0.25) and `labels`."""
    raw, layout, signed = remembering(raw), layout or bundle.manifest.model.layout, bundle.manifest.threshold
    targets = {
        "raw": (raw, None),
        "detections": (with_nms(raw, layout, threshold=signed / 2), signed / 2),
        "labels": (with_nms(raw, layout, threshold=signed, scores=False), signed),
    }
    return {
        level: tripmark.Checker(
            bundle, detect, precision=precision, observe=level, threshold=threshold
        ).check()
        for level, (detect, threshold) in targets.items()
    }


def statuses(bundle, raw, precision):
    """The set of statuses over all three levels."""
    return {report.status for report in check_levels(bundle, raw, precision).values()}
