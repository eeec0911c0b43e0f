"""The table of output layouts."""

from tripmark.detection.layouts import yolov5, yolov8
from tripmark.detection.layouts.layout import Layout

LAYOUTS: dict[str, Layout] = {
    "yolov5": yolov5.LAYOUT,
    "yolov8": yolov8.LAYOUT,
}
