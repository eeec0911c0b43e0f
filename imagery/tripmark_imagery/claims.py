"""What a scene says about its pixels: where they lie, which are void, and what their numbers stand for."""

import hashlib
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec
import numpy as np
from rasterio.crs import CRS

from tripmark_imagery.scene import Form, Scene
from tripmark_training.rasters import own_transform

Kind = Literal[
    "crs",
    "transform",
    "control points",
    "RPC model",
    "GPS position",
    "nodata",
    "scaling",
    "display",
    "side file",
]
GEOREFERENCING = ("crs", "transform", "control points", "RPC model", "GPS position")

_SHIFT_PIXELS = 0.01
_WORLD_FILE_ROUNDING = 0.6e-10  # Such files keep ten decimals, even of a degree.
_RELATIVE = 1e-9
_GPS_DEGREES = 1e-6  # A tenth of a meter: writers round the seconds differently.


class Claim(msgspec.Struct, frozen=True):
    """`value` is WKT for a `crs`, a digest for a `side file`, and otherwise numbers with spaces."""

    kind: Kind
    value: str

    @classmethod
    def of(cls, kind: Kind, numbers: Sequence[Any]) -> "Claim":
        return cls(kind, " ".join(repr(float(number)) for number in numbers))

    @classmethod
    def opaque(cls, content: bytes) -> "Claim":
        return cls("side file", hashlib.sha256(content).hexdigest())

    @property
    def numbers(self) -> list[float]:
        return [float(word) for word in self.value.split()]


def own_claims(scene: Scene) -> list[Claim]:
    """Those inside the raster's file."""
    dataset = scene.dataset
    points, points_crs = dataset.gcps
    claims = [Claim("crs", crs.to_wkt()) for crs in (dataset.crs, points_crs) if crs]
    if affine := own_transform(dataset):
        claims += [Claim.of("transform", affine.to_gdal())]
    if points:
        claims += [
            Claim.of("control points", [n for p in points for n in (p.col, p.row, p.x, p.y, p.z or 0)])
        ]
    if rpc := dataset.tags(ns="RPC"):
        claims += [rpc_claim(rpc)]
    if pointer := dataset.tags(ns="OVERVIEWS"):  # We never follow it, but a viewer would.
        claims += [Claim.opaque(repr(pointer).encode())]
    if "MINISWHITE" in dataset.tags(ns="IMAGE_STRUCTURE") and "palette" not in color_names(scene):
        claims += [Claim("display", "-1")]  # Viewers show its negative.
    if dataset.nodata is not None:
        claims += [Claim.of("nodata", [dataset.nodata])]
    claims += gps_claims(dataset.tags()) + scaling_claims(dataset.scales, dataset.offsets)
    return claims + display_claims(color_names(scene), scene.header.orientation)


def color_names(scene: Scene) -> list[str]:
    return [color.name for color in scene.dataset.colorinterp]


def gps_claims(tags: Mapping[str, str]) -> list[Claim]:
    """Where a camera stood, in degrees. It is all the georeferencing that a drone's photo has."""
    place = []
    for name in ("EXIF_GPSLatitude", "EXIF_GPSLongitude"):
        parts = [float(word) for word in re.findall(r"\d+\.?\d*(?:e[-+]?\d+)?", tags.get(name, ""))]
        sign = -1 if tags.get(f"{name}Ref", "").upper().startswith(("S", "W")) else 1
        place += [sign * sum(part / 60**power for power, part in enumerate(parts[:3]))] * bool(parts)
    return [Claim.of("GPS position", place)] if place else []


def display_claims(names: Sequence[str], orientation: object = 1) -> list[Claim]:
    """A viewer turns a photo as its EXIF says, and shows whichever band is called red as red."""
    order = [
        names.index(name) if name in names else place for place, name in enumerate(("red", "green", "blue"))
    ]
    # Only a last band of alpha is part of the form.
    misplaced = [place for place, name in enumerate(names) if name == "alpha" and place < len(names) - 1]
    display = [*order, orientation if orientation in range(2, 9) else 1, *misplaced]
    return [] if display == [0, 1, 2, 1] else [Claim.of("display", display)]


def rpc_claim(items: dict[str, str]) -> Claim:
    keys = sorted(key for key in items if key.upper().endswith(("_OFF", "_SCALE", "_COEFF")))
    return Claim.of("RPC model", [word for key in keys for word in items[key].split() if not word.isalpha()])


def scaling_claims(scales: Sequence[float], offsets: Sequence[float]) -> list[Claim]:
    plain = all(scale == 1 for scale in scales) and not any(offsets)
    return [] if plain else [Claim.of("scaling", [*scales, *offsets])]


def first(claims: Sequence[Claim], kind: Kind) -> Claim | None:
    """The one that holds: claims are listed in the order in which GDAL heeds them."""
    return next((claim for claim in claims if claim.kind == kind), None)


def compare(signed: Sequence[Claim], found: Sequence[Claim], form: Form) -> tuple[list[Kind], list[Kind]]:
    """The kinds that were changed or added, and those that were lost.

    Programs differ in whether a side file outranks the raster, so every claim found must have been signed.
    """
    changed, lost = [], []
    for kind in dict.fromkeys(claim.kind for claim in (*signed, *found)):
        before, after = ([claim for claim in claims if claim.kind == kind] for claims in (signed, found))
        if not after:
            lost.append(kind)
            continue
        same_first = bool(before) and (kind == "side file" or _same(before[0], after[0], form))
        if not (same_first and all(any(_same(old, new, form) for old in before) for new in after)):
            changed.append(kind)
    return changed, lost


def _same(old: Claim, new: Claim, form: Form) -> bool:
    if old == new or old.kind == "side file":
        return old == new
    if old.kind == "crs":
        before, after = CRS.from_wkt(old.value), CRS.from_wkt(new.value)
        return bool(before == after or (before.to_epsg(90) or -1) == after.to_epsg(90))
    if len(old.numbers) != len(new.numbers):
        return False
    if old.kind == "GPS position":
        return bool(np.allclose(old.numbers, new.numbers, rtol=0, atol=_GPS_DEGREES))
    if old.kind == "transform":
        return _same_place(old.numbers, new.numbers, form)
    return bool(np.allclose(old.numbers, new.numbers, rtol=_RELATIVE, atol=0, equal_nan=True))


def _same_place(old: list[float], new: list[float], form: Form) -> bool:
    corners = np.array([[1, x, y] for x in (0, form.width) for y in (0, form.height)]).T
    shift = np.abs((np.array(old) - new).reshape(2, 3) @ corners).max()
    pixel = math.sqrt(abs(old[1] * old[5] - old[2] * old[4]))
    return bool(shift <= _SHIFT_PIXELS * pixel + _WORLD_FILE_ROUNDING * (form.width + form.height))
