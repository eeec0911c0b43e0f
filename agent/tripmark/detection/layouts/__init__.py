"""The table of output layouts."""

from tripmark.detection.layouts import columns, obb, queries, rows, yolov5, yolov8, yolox
from tripmark.detection.layouts.layout import Layout

LAYOUTS: dict[str, Layout] = {
    "yolov5": yolov5.LAYOUT,
    "yolov8": yolov8.LAYOUT,
    "yolox": yolox.LAYOUT,
    "obb": obb.LAYOUT,
    "detr": queries.DETR,
    "end-to-end": rows.END_TO_END,
    "end-to-end-obb": rows.END_TO_END_OBB,
    "rt-detr": rows.RT_DETR,
    "rt-detr-logits": queries.RT_DETR,
    "d-fine": columns.D_FINE,
    "torchvision": columns.TORCHVISION,
}
