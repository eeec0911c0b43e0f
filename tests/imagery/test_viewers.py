"""What a viewer shows in place of a scene's pixels, or does to them."""

import io
import struct

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from PIL import ExifTags, Image
from rasterio.enums import Resampling

from tests.support.imagery import PLACE, corners, ground, save, write
from tripmark.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:Dataset has no geotransform")


def painted(pixels, side=16, level=250):
    forged = pixels.copy()
    forged[:, 40 : 40 + side, 40 : 40 + side] = level
    return forged


def with_overviews(path, pixels, shown, *, beside=False, **profile):
    """A GeoTIFF of `pixels`, whose overviews are those of `shown`."""
    write(path, shown, **PLACE, **profile)
    with rasterio.Env(TIFF_USE_OVR=beside), rasterio.open(path, "r+") as dataset:
        dataset.build_overviews([2, 4], Resampling.average)
    with rasterio.open(path, "r+") as dataset:
        dataset.write(pixels)
    assert path.with_suffix(".tif.ovr").exists() == beside
    return path


def photo(pixels):
    return Image.fromarray(np.moveaxis(pixels, 0, 2))


@pytest.mark.parametrize("beside", [False, True])
def test_overviews_must_show_the_same_ground(post, pixels, tmp_path, beside):
    post.send(pixels)
    honest = with_overviews(tmp_path / "a.tif", pixels, pixels, beside=beside)
    assert post.receive(honest).reason == "no cell of 6 changed"
    forged = with_overviews(tmp_path / "b.tif", pixels, painted(pixels, 8), beside=beside)
    assert post.receive(forged).cause == "overviews-changed"


def test_the_senders_own_odd_overviews_excuse_no_others(post, pixels, tmp_path):
    post.send(with_overviews(tmp_path / "a.tif", pixels, painted(pixels)))
    rasterio.shutil.copy(tmp_path / "a.tif", tmp_path / "same.tif", copy_src_overviews=True, compress="lzw")
    assert post.receive(tmp_path / "same.tif")
    other = with_overviews(tmp_path / "b.tif", pixels, painted(pixels, level=0))
    assert post.receive(other).cause == "overviews-changed"


@pytest.mark.parametrize("void", [np.s_[:, :100, :100], np.s_[:, ::10, ::10]], ids=["a collar", "specks"])
def test_nodata_gives_no_cover_to_an_overview(post, pixels, tmp_path, void):
    pixels[void] = 0
    post.send(with_overviews(tmp_path / "a.tif", pixels, pixels, nodata=0))
    forged = with_overviews(tmp_path / "b.tif", pixels, painted(pixels), nodata=0)
    assert post.receive(forged).cause == "overviews-changed"


def test_pages_cannot_drift_away_by_small_steps(post, pixels, tmp_path):
    post.send(pixels)
    pages = [photo(np.clip(pixels.astype(int) + 6 * step, 0, 255).astype(np.uint8)) for step in range(1, 12)]
    assert post.receive(save(tmp_path / "a.tif", pixels, save_all=True, append_images=pages)).status == "fail"


def test_images_in_subdirectories_fail_unless_they_are_the_senders(post, pixels, tmp_path):
    nested = save(tmp_path / "a.tif", pixels, tiffinfo={ExifTags.Base.SubIFDs: 8})
    post.send(pixels)
    assert post.receive(nested).cause == "overviews-changed"
    post.send(nested)
    assert post.receive(nested)


@pytest.mark.parametrize(
    "options", [{"bigtiff": "yes"}, {"endianness": "big"}, {"bigtiff": "yes", "endianness": "big"}]
)
def test_overviews_are_found_in_every_layout_of_tiff(post, pixels, tmp_path, options):
    post.send(pixels)
    forged = with_overviews(tmp_path / "a.tif", pixels, painted(pixels), **options)
    assert post.receive(forged).cause == "overviews-changed"


def test_a_mask_beside_the_scene_is_held_like_one_inside(post, pixels, tmp_path):
    shown = np.ones(pixels.shape[1:], bool)
    shown[260:270, :9] = False
    masked = write(tmp_path / "a.tif", pixels, prepare=lambda dataset: dataset.write_mask(shown), **PLACE)
    rasterio.shutil.copy(masked, tmp_path / "b.png", driver="PNG")
    assert (tmp_path / "b.png.msk").exists()
    post.send(masked)
    assert post.receive(tmp_path / "b.png").reason == "no cell of 6 changed"
    post.send(pixels)
    assert corners(post.receive(tmp_path / "b.png")) == [(0, 256)]


@pytest.mark.parametrize("inside", [False, True])
def test_a_masks_overview_may_not_hide_more_than_the_mask(post, pixels, tmp_path, inside):
    shown = np.ones(pixels.shape[1:], bool)
    shown[40:70, 40:70] = False
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=inside, TIFF_USE_OVR=not inside):
        path = write(tmp_path / "a.tif", pixels, prepare=lambda dataset: dataset.write_mask(shown), **PLACE)
        with rasterio.open(path, "r+") as dataset:
            dataset.build_overviews([2])
        assert post.send(path).scenes[0].stray_images == []
        with rasterio.open(path, "r+") as dataset:
            dataset.write_mask(True)
    post.send(pixels)
    assert "not signed: the mask of 265 × 150" in post.receive(path).reason


def test_a_jpegs_thumbnail_is_an_overview(post, pixels, tmp_path):
    post.send(pixels)
    # EXIF of an empty first directory, and a second that points to the thumbnail.
    for shown, status in ((pixels, "pass"), (painted(pixels, 60), "fail")):
        photo(shown).resize((160, 91)).save(small := io.BytesIO(), "JPEG")
        tags = struct.pack("<H" + "HHII" * 2 + "I", 2, 513, 4, 1, 44, 514, 4, 1, small.tell(), 0)
        exif = b"Exif\0\0II*\0" + struct.pack("<IHI", 8, 0, 14) + tags + small.getvalue()
        assert post.receive(save(tmp_path / "a.jpg", pixels, quality=95, exif=exif)).status == status


def test_an_animation_is_refused(post, pixels, tmp_path):
    post.send(pixels)
    frames = {"save_all": True, "default_image": True, "append_images": [photo(ground(seed=1))]}
    with pytest.raises(InputError, match="animated"):
        post.receive(save(tmp_path / "a.png", pixels, **frames))


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.webp"])
def test_no_format_may_tell_viewers_to_turn_the_scene(post, pixels, tmp_path, name):
    post.send(pixels)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 3
    assert post.receive(save(tmp_path / name, pixels, exif=exif, lossless=True)).cause == "metadata-changed"


@pytest.mark.parametrize(
    "inner",
    [
        "<PAMRasterBand band='1'><ColorInterp>Blue</ColorInterp></PAMRasterBand>",
        "<PAMRasterBand band='2'><ColorInterp>Alpha</ColorInterp></PAMRasterBand>",
        "<PAMRasterBand band='3'><ColorInterp>Alpha</ColorInterp></PAMRasterBand>",
        "<Metadata><MDI key='NODATA_VALUES'>120 120 120</MDI></Metadata>",
    ],
    ids=["blue for red", "alpha between", "alpha last", "a void color"],
)
def test_a_side_file_may_not_recolor_or_hide_pixels(post, pixels, tmp_path, inner):
    post.send(pixels)
    (tmp_path / "sent.tif.aux.xml").write_text(f"<PAMDataset>{inner}</PAMDataset>")
    assert post.receive(tmp_path / "sent.tif").cause == "metadata-changed"


def test_a_side_file_may_not_undo_the_scale(post, pixels, tmp_path):
    post.send(
        path := write(tmp_path / "a.tif", pixels[:1], prepare=lambda file: setattr(file, "scales", [2]))
    )
    band = "<PAMRasterBand band='1'><Scale>1</Scale></PAMRasterBand>"
    (tmp_path / "a.tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
    assert post.receive(path).cause == "metadata-changed"


def test_a_color_may_not_be_made_void(post, pixels, tmp_path):
    pixels = painted(pixels)
    post.send(pixels)
    path = write(
        tmp_path / "a.tif", pixels, prepare=lambda file: file.update_tags(NODATA_VALUES="250 250 250")
    )
    assert corners(post.receive(path)) == [(0, 0)]


def test_a_fourth_band_that_becomes_alpha_is_reported(post, tmp_path):
    post.send(write(tmp_path / "a.tif", ground(bands=4), photometric="rgb", alpha="unspecified"))
    assert "now shown as alpha" in post.receive(save(tmp_path / "a.png", ground(bands=4))).reason


def test_a_photos_gps_position_is_georeferencing(post, pixels, tmp_path):
    def taken(name, side, seconds):
        exif = Image.Exif()
        exif[ExifTags.IFD.GPSInfo] = {1: side, 2: (48.0, 8.0, seconds), 3: "E", 4: (11.0, 34.0, 2.5)}
        return save(tmp_path / name, pixels, quality=95, exif=exif)

    post.send(sent := taken("a.jpg", "N", 10.25))
    for driver in ("GTiff", "PNG"):
        rasterio.shutil.copy(sent, tmp_path / driver, driver=driver)
        assert post.receive(tmp_path / driver).reason == "no cell of 6 changed"
    for moved in (taken("b.jpg", "S", 10.25), taken("c.jpg", "N", 10.5)):
        assert post.receive(moved).cause == "georeferencing-changed"


@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
def test_a_copy_may_not_be_shown_as_its_negative(post, tmp_path, kind):
    post.send(gray := ground(bands=1).astype(kind))
    assert post.receive(write(tmp_path / "a.tif", gray, photometric="miniswhite")).status == "fail"
