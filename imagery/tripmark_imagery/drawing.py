"""Changed cells as a picture and as GeoJSON."""

import io
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from PIL import Image, ImageDraw
from PIL.PngImagePlugin import PngInfo
from rasterio import Affine, warp
from rasterio._err import CPLE_BaseError
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.transform import from_gcps

from tripmark.errors import InputError
from tripmark.files import PathLike, write_secret
from tripmark.progress import OnProgress
from tripmark_imagery.claims import Claim, first
from tripmark_imagery.fusion import fuse, measure_span
from tripmark_imagery.grid import Cell, square_cells
from tripmark_imagery.hashfile import SceneHash
from tripmark_imagery.report import SceneReport
from tripmark_imagery.scene import Scene, open_scene

_LONGEST_SIDE = 4096
_RED, _AMBER = (255, 0, 0), (255, 190, 0)
_TINT = 40
_MARK = b"Tripmark overlay"  # In the PNG's header, so that a scene is never taken for an old overlay.


def check_outputs(image: Path, overlay: PathLike | None, geojson: PathLike | None) -> None:
    """Refuse, before any work, to write over or among the user's own files."""
    if geojson is not None and Path(geojson).suffix.lower() not in (".geojson", ".json"):
        raise InputError(f"{geojson} must end in .geojson or .json")
    if geojson is not None and Path(geojson).is_file() and b'"name":"tripmark"' not in _head(Path(geojson)):
        raise InputError(f"{geojson} exists and is not from `imagery verify`, so it is not replaced")
    if overlay is None:
        return
    if not image.is_dir():
        _check_overlay(Path(overlay))
    elif Path(overlay).resolve().is_relative_to(image.resolve()):
        raise InputError(f"overlays in {overlay} would be extra scenes of {image}; put them elsewhere")


def _check_overlay(path: Path) -> None:
    if path.suffix.lower() != ".png":
        raise InputError(f"{path} must end in .png")
    if path.is_file() and _MARK not in _head(path):
        raise InputError(f"{path} exists and is not an overlay, so it is not replaced")


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(128)


def write_overlays(
    out: Path, scenes: Sequence[SceneReport], paths: dict[str, Path], *, folder: bool, on_progress: OnProgress
) -> None:
    """Red marks a changed cell, and amber one that does not touch the subject."""
    info = PngInfo()
    info.add_text("Title", _MARK.decode())
    for report in (scene for scene in scenes if scene.changed or not folder):
        # The name is a found file's own, so it cannot lead out of the folder.
        target = out / f"{report.name}.png" if folder else out
        _check_overlay(target)
        with open_scene(paths[report.name]) as scene:
            picture, factor = _picture(scene, lambda done: on_progress("drawing", done))
        draw = ImageDraw.Draw(picture, "RGBA")
        for cell in report.changed:
            color = _AMBER if cell.subject is False else _RED
            box = [
                edge // factor for edge in (cell.x, cell.y, cell.x + cell.width - 1, cell.y + cell.height - 1)
            ]
            draw.rectangle(box, (*color, _TINT), color, width=3)
        file = io.BytesIO()
        picture.save(file, "PNG", pnginfo=info, compress_level=3)
        write_secret(target, file.getvalue(), mode=0o644)


def _picture(scene: Scene, on_cell: Callable[[float], None]) -> tuple[Image.Image, int]:
    """The scene in RGB, and the power of two by which it was reduced."""
    form, span = scene.form, measure_span(scene)
    factor = 1 << (-(-max(form.width, form.height) // _LONGEST_SIDE) - 1).bit_length()
    picture = Image.new("RGB", (-(-form.width // factor), -(-form.height // factor)))
    cells = square_cells(form.width, form.height)
    for done, cell in enumerate(cells, 1):
        bands = (fuse(scene.read(cell)[:, ::factor, ::factor], form, span, 3) * 255).round().astype(np.uint8)
        picture.paste(Image.fromarray(np.moveaxis(bands, 0, 2)), (cell.x // factor, cell.y // factor))
        on_cell(done / len(cells))
    return picture, factor


def write_geojson(out: PathLike, scenes: Sequence[SceneReport], signed: Sequence[SceneHash]) -> None:
    """Cells are placed by the signed georeferencing, so a copy that lost its own is placed too."""
    features = []
    for report, original in zip(scenes, signed, strict=False):  # Extra scenes come last, and have no cells.
        for cell in report.changed:
            ring, units = _ring(cell.cell, original.claims)
            properties = {"scene": report.name, **msgspec.to_builtins(cell), "units": units}
            geometry = {"type": "Polygon", "coordinates": [ring]}
            features.append({"type": "Feature", "geometry": geometry, "properties": properties})
    collection = {"type": "FeatureCollection", "name": "tripmark", "features": features}
    write_secret(out, msgspec.json.encode(collection), mode=0o644)


def _ring(cell: Cell, claims: Sequence[Claim]) -> tuple[list[Any], str]:
    """The corners, counterclockwise: in degrees, in a map's own units if it has no CRS, or in pixels."""
    xs, ys = cell.x + cell.width * np.array([0, 1, 1, 0, 0]), cell.y + cell.height * np.array([0, 0, 1, 1, 0])
    units = "pixels"
    if affine := _affine(claims):
        (xs, ys), units = np.reshape(affine[:6], (2, 3)) @ [xs, ys, np.ones(5)], "map"
        if crs := first(claims, "crs"):
            with suppress(CPLE_BaseError):  # A local system has no way to degrees.
                (xs, ys), units = warp.transform(CRS.from_wkt(crs.value), "EPSG:4326", xs, ys), "degrees"
    ring = np.column_stack([xs, ys])
    return (ring if np.linalg.det(ring[1:3] - ring[0]) > 0 else ring[::-1]).tolist(), units


def _affine(claims: Sequence[Claim]) -> Any:
    if transform := first(claims, "transform"):
        return Affine.from_gdal(*transform.numbers)
    if points := first(claims, "control points"):
        rows = np.reshape(points.numbers, (-1, 5))
        return from_gcps([GroundControlPoint(row, column, x, y) for column, row, x, y, _ in rows])
    return None
