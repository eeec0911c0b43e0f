"""Exports that choose for themselves: 1 × detections × (box, score, class), padded with zero scores."""

from collections.abc import Callable, Sequence

from tripmark.detection.boxes import to_corners, to_pixels, upright
from tripmark.detection.detections import Detections
from tripmark.detection.inputs import InputSpec
from tripmark.detection.layouts.layout import Layout
from tripmark.runners import Array


def _layout(columns: int, corners: Callable[[Array, InputSpec], Array]) -> Layout:
    def decode(outputs: Sequence[Array], frame: InputSpec) -> Detections:
        rows = outputs[0][0][outputs[0][0, :, 4] != 0]
        return Detections(corners(rows, frame), rows[:, 5], rows[:, 4])

    def fits(outputs: Sequence[Array], _: InputSpec) -> bool:
        rows = outputs[0]
        return (
            len(outputs) == 1 and rows.ndim == 3 and rows.shape[2] == columns and not (rows[..., 5] % 1).any()
        )

    return Layout(decode, fits)


END_TO_END = _layout(6, lambda rows, _: rows[:, :4])
END_TO_END_OBB = _layout(7, lambda rows, _: to_corners(upright(rows[:, :4], rows[:, 6])))
RT_DETR = _layout(6, lambda rows, frame: to_corners(to_pixels(rows[:, :4], frame)))
