"""What a model is fed while it is converted: the shapes of an engine's inputs, and calibration images."""

import ast
from collections.abc import Iterator

import numpy as np
import onnx
from PIL import Image, ImageOps

from tripmark import limits
from tripmark.detection.inputs import InputSpec
from tripmark.errors import InputError
from tripmark.files import PathLike
from tripmark.runners import Array, Port
from tripmark_export import graphs
from tripmark_export.builder import Ranges
from tripmark_training.images import find_images, load_image

Size = tuple[int, int]  # Height and width.

_LETTERBOX_GRAY = (114, 114, 114)


class Calibration:
    """The images of a folder as a model's inputs. Those that cannot be read are noted in `skipped`."""

    def __init__(self, folder: PathLike, spec: InputSpec, limit: int = limits.CALIBRATION_IMAGES) -> None:
        paths = find_images(folder)
        count = min(len(paths), limit)
        self._paths = [paths[number * len(paths) // count] for number in range(count)]
        self._folder, self._spec = folder, spec
        self.skipped: list[str] = []

    def __len__(self) -> int:
        return len(self._paths)

    def __iter__(self) -> Iterator[list[Array]]:
        self.skipped.clear()
        for path in self._paths:
            try:
                yield self._spec.prepare(self._letterbox(load_image(path)))
            except InputError as error:
                self.skipped.append(str(error))
        if len(self.skipped) == len(self._paths):
            raise InputError(f"image folder {self._folder} holds no readable image: {self.skipped[0]}")

    def _letterbox(self, image: Image.Image) -> Array:
        size = self._spec.width, self._spec.height
        scale = min(size[0] / image.width, size[1] / image.height)
        inner = max(1, round(image.width * scale)), max(1, round(image.height * scale))
        frame = Image.new("RGB", size, _LETTERBOX_GRAY)
        frame.paste(
            image.resize(inner, Image.Resampling.BILINEAR),
            ((size[0] - inner[0]) // 2, (size[1] - inner[1]) // 2),
        )
        gray = self._spec.channels == "gray"
        return np.asarray(ImageOps.grayscale(frame) if gray else frame).reshape(self._spec.frame_shape)


def yolo_input(model: onnx.ModelProto, size: Size | None) -> InputSpec:
    """How a YOLO export is fed. Any other model's scaling and channel order are known only to its bundle."""
    ports = graphs.inputs(model.graph)
    if "stride" not in _metadata(model) or len(ports) != 1 or ports[0].shape[1:2] not in ((1,), (3,)):
        raise InputError(
            "the model does not say how its images are scaled; calibrate with --bundle and --pub"
        )
    return InputSpec(*image_size(model, size), channels="gray" if ports[0].shape[1] == 1 else "rgb")


def image_size(model: onnx.ModelProto, size: Size | None) -> Size:
    """The height and width that the model insists on, or else `size`, or else what its metadata suggests."""
    port = graphs.inputs(model.graph)[0]
    own = tuple(port.shape[axis] for axis in _image_axes(port))
    wanted = size or (None if all(own) else _noted_size(model))
    height, width = (fixed or free for fixed, free in zip(own, wanted or (None, None), strict=True))
    if height is None or width is None:
        raise InputError("the model takes images of any size; choose one with --size, or give --bundle")
    if size not in (None, (height, width)):
        raise InputError(f"the model takes images of {width}x{height} and no others; leave out --size")
    return height, width


def shape_ranges(model: onnx.ModelProto, size: Size | None, batch: int | None) -> Ranges:
    """The smallest and largest shape of each input that has a free size. Only a batch stays free."""
    ports = graphs.inputs(model.graph)
    height, width = image_size(model, size)
    fixed_batch = ports[0].shape[0] if len(ports[0].shape) == 4 else 1
    if batch is not None and fixed_batch not in (None, batch):
        raise InputError(f"the model takes batches of {fixed_batch} and no others; leave out --batch")
    ranges = {}
    for port in (port for port in ports if None in port.shape):
        shape = list(port.shape)
        if len(shape) >= 3:  # The image, or its mask.
            for axis, side in zip(_image_axes(port), (height, width), strict=True):
                shape[axis] = shape[axis] or side
        rest = tuple(side for side in shape[1:] if side is not None)
        if len(rest) < len(shape) - 1:
            raise InputError(f"the input `{port.name}` has free sizes besides its batch, height and width")
        ranges[port.name] = (shape[0] or 1, *rest), (shape[0] or batch or 1, *rest)
    return ranges


def _image_axes(port: Port) -> tuple[int, int]:
    if len(port.shape) not in (3, 4):
        raise InputError(f"the model's input `{port.name}` has the shape {list(port.shape)}, not an image's")
    return (-3, -2) if port.shape[-1] in (1, 3) else (-2, -1)


def _noted_size(model: onnx.ModelProto) -> Size | None:
    try:
        height, width = map(int, ast.literal_eval(_metadata(model)["imgsz"]))
    except (KeyError, ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None
    return (height, width) if all(0 < side <= limits.FRAME_SIDE for side in (height, width)) else None


def _metadata(model: onnx.ModelProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in model.metadata_props}
