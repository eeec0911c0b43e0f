"""Pictures of a bundle's frames with their triggers. They are as secret as the bundle."""

import io
from pathlib import Path

from PIL import Image, ImageDraw

from tripmark.bundle.container import Bundle, Frame
from tripmark.bundle.manifest import Manifest
from tripmark.detection.inputs import as_rgb
from tripmark.files import PathLike, write_secret

_DETECTED, _UNDETECTED = "#3cff64", "#ffb43c"
_SMALLEST_SIDE = 640  # Smaller frames are enlarged, so that the labels fit.


def draw_frames(bundle: Bundle, folder: PathLike) -> list[Path]:
    """Write one PNG a frame into `folder`, with mode 600. Green triggers must be detected; amber must not."""
    paths = []
    for number, frame in enumerate(bundle.frames, start=1):
        png = io.BytesIO()
        _draw(frame, bundle.manifest).save(png, "PNG", compress_level=1)
        paths.append(Path(folder, f"{bundle.id}-{number}-{frame.precision}.png"))
        write_secret(paths[-1], png.getvalue())
    return paths


def _draw(frame: Frame, manifest: Manifest) -> Image.Image:
    image = Image.fromarray(as_rgb(frame.pixels))
    zoom = max(_SMALLEST_SIDE // max(image.size), 1)
    image = image.resize((image.width * zoom, image.height * zoom), Image.Resampling.NEAREST)
    pen = ImageDraw.Draw(image)
    for trigger in frame.expected.triggers:
        color = _DETECTED if trigger.score > manifest.threshold else _UNDETECTED
        left, top, right, bottom = (corner * zoom for corner in trigger.box)
        pen.rectangle((min(left, right), min(top, bottom), right, bottom), outline=color, width=2)
        name = manifest.model.classes[trigger.class_id]
        start = min(left + 2, image.width - pen.textlength(name, font_size=13))
        pen.text((start, max(top - 16, 0)), name, color, font_size=13, stroke_width=2, stroke_fill="black")
    return image
