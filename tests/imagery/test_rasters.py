import numpy as np
import pytest
import rasterio
import rasterio.shutil
from PIL import Image

from tests.support import SHARED
from tests.support.imagery import PLACE, corners, ground, save, write
from tripmark.errors import InputError

KINDS = {
    "gray": lambda: ground(bands=1),
    "four bands": lambda: ground(bands=4),
    "16 bits": lambda: ground(bands=8).astype(np.uint16) * 200,
    "signed": lambda: ground(bands=2).astype(np.int16) - 120,
    "32 bits": lambda: ground(bands=1).astype(np.uint32) + 4_000_000_000,
    "reflectance": lambda: ground(bands=4) / np.float32(1e5),
    "heights": lambda: ground(bands=1) / 10 + 3000,
    "complex": lambda: (ground(bands=1) + 1j * ground(bands=1, seed=1)).astype(np.complex64),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_survives_conversion_and_its_last_band_counts(post, tmp_path, kind):
    pixels = KINDS[kind]()
    post.send(pixels)
    assert (
        post.receive(
            write(tmp_path / "cog.tif", pixels, "COG", blocksize=128, resampling="average", **PLACE)
        ).cause
        == "unchanged"
    )
    pixels[-1, 270:286, 20:36] = pixels[-1, 100:116, 100:116]
    report = post.receive(pixels)
    assert (report.status, corners(report)) == ("fail", [(0, 256)])


def test_a_change_of_phase_alone_is_an_edit(post):
    pixels = KINDS["complex"]()
    post.send(pixels)
    pixels[0, :8, :8] *= 1j
    assert corners(post.receive(pixels)) == [(0, 0)]


def test_the_same_numbers_in_another_type_pass(post):
    post.send(ground(bands=2).astype(np.uint16))
    assert post.receive(ground(bands=2).astype(np.float32))
    post.send(KINDS["heights"]())
    assert post.receive(KINDS["heights"]().astype(np.float32))


@pytest.mark.parametrize("value", [np.nan, np.inf, 3e38, 256, 65536])
def test_a_value_beyond_the_signed_type_is_an_edit(post, pixels, value):
    post.send(pixels)
    wider = pixels.astype(np.float32)
    wider[:, 8:12, 8:12] += value
    assert corners(post.receive(wider)) == [(0, 0)]


def test_voids_are_held_and_blind_nothing(post):
    pixels = KINDS["reflectance"]()
    pixels[:, :100], pixels[:, 100:110], pixels[0, 110] = np.nan, -3.4e38, np.inf
    post.send(pixels)
    assert post.receive(pixels)
    for window, value in ((np.s_[0, 5, 5], 0), (np.s_[1, 200, 5], np.nan), (np.s_[2, 112:116, :4], 1e-4)):
        edited = pixels.copy()
        edited[window] = value
        assert corners(post.receive(edited)) == [(0, 0)]


def test_a_class_map_is_held_exactly_and_a_calm_sea_is_not(post):
    classes = (ground(bands=1) > 120).astype(np.uint8)
    edited = classes.copy()
    edited[:, :30, :30] ^= 1
    post.send(classes)
    assert post.receive(edited).reason == "1 of 6 cells changed"
    sea = np.random.default_rng(0).integers(40, 46, classes.shape, np.uint8)
    post.send(sea)
    assert post.receive(sea ^ 1)


def test_a_palette_counts_by_its_colors(post, pixels, tmp_path):
    indexed = Image.fromarray(np.moveaxis(pixels, 0, 2)).quantize(16)
    indexed.save(tmp_path / "a.tif")
    post.send(tmp_path / "a.tif")
    indexed.convert("RGB").save(tmp_path / "rgb.png")
    indexed.remap_palette(list(range(15, -1, -1))).save(tmp_path / "renumbered.png")
    indexed.save(tmp_path / "clear.png", transparency=bytes([0, 0, 128]))
    indexed.putpalette([255, 0, 0, *indexed.getpalette()[3:]])
    indexed.save(tmp_path / "recolored.png")
    statuses = [
        post.receive(tmp_path / f"{name}.png").status for name in ("rgb", "renumbered", "clear", "recolored")
    ]
    assert statuses == ["pass", "pass", "fail", "fail"]


def test_alpha_may_come_or_go_only_if_it_hides_nothing(post, pixels, tmp_path):
    opaque = np.concatenate([pixels, np.full_like(pixels[:1], 255)])
    holed = opaque.copy()
    holed[3, 10:20, 300:310] = 0
    files = {"none": pixels, "opaque": opaque, "holed": holed}
    files = {name: save(tmp_path / f"{name}.png", values) for name, values in files.items()}
    for sent, sent_file in files.items():
        post.send(sent_file)
        for received, file in files.items():
            assert corners(post.receive(file)) == [(256, 0)] * ((sent == "holed") != (received == "holed"))


def test_gray_may_be_three_bands_only_if_they_are_equal(post, tmp_path):
    post.send(ground(bands=1))
    tripled = ground(bands=1).repeat(3, axis=0)
    assert post.receive(save(tmp_path / "a.jpg", tripled, quality=95))
    tripled[2, :9, :9] = 0
    assert corners(post.receive(tripled)) == [(0, 0)]


def test_a_mask_that_hides_pixels_is_an_edit(post, pixels, tmp_path):
    post.send(pixels)
    shown = np.ones(pixels.shape[1:], bool)
    shown[260:270, :9] = False
    masked = write(tmp_path / "a.tif", pixels, prepare=lambda dataset: dataset.write_mask(shown), **PLACE)
    assert corners(post.receive(masked)) == [(0, 256)]
    post.send(masked)
    assert post.receive(masked).reason == "no cell of 6 changed"
    assert "lost its mask" in post.receive(pixels).reason


def test_size_and_bands_are_signed(post, pixels):
    post.send(pixels)
    assert post.receive(pixels[:, :-1]).cause == "size-changed"
    assert post.receive(pixels[:2]).cause == "bands-changed"
    assert post.receive(np.concatenate([pixels, pixels])).cause == "bands-changed"


@pytest.mark.parametrize("kept", [0.01, 0.6, 0.999, -2])
@pytest.mark.parametrize("name", ["a.tif", "cog.tif", "a.png", "a.jpg", "progressive.jpg"])
def test_a_truncated_scene_is_named(post, pixels, tmp_path, name, kept):
    post.send(pixels)
    if name.endswith("tif"):
        path = write(tmp_path / name, pixels, "COG" if "cog" in name else "GTiff", **PLACE)
    else:
        path = save(tmp_path / name, pixels, quality=95, progressive="progressive" in name)
    content = path.read_bytes()
    # A COG ends in four bytes that repeat its last four.
    path.write_bytes(content[: kept - 4 * ("cog" in name) if kept < 0 else int(len(content) * kept)])
    with pytest.raises(InputError, match="truncated or damaged"):
        post.receive(path)


@pytest.mark.real
@pytest.mark.filterwarnings("ignore:Dataset has no geotransform")
@pytest.mark.usefixtures("needs_shared")
def test_real_rasters_survive_conversion_and_show_an_edit(post, tmp_path):
    paths = [path for path in (SHARED / "data" / "geotiff").glob("*/*.tif") if path.name != "cog_cmap.tif"]
    assert len(paths) > 10
    for number, path in enumerate(paths):
        post.send(path)
        rasterio.shutil.copy(path, tmp_path / f"{number}.tif", tiled=True)
        assert post.receive(tmp_path / f"{number}.tif").cause == "unchanged", path
        with rasterio.open(tmp_path / f"{number}.tif", "r+") as dataset:
            band = dataset.read(dataset.count)
            band[-8:, -8:] = np.where(band[-8:, -8:].real > 100, 0, 200)
            dataset.write(band, dataset.count)
        assert post.receive(tmp_path / f"{number}.tif").cause == "content-changed", path


def test_damaged_exif_is_named(post, pixels, tmp_path):
    with pytest.raises(InputError, match="EXIF"):
        post.send(save(tmp_path / "a.jpg", pixels, exif=b"Exif\0\0II*\0\xff\xff"))


def test_a_jpeg_of_12_bits_and_a_tiff_with_a_preview_are_read(post, tmp_path):
    deep, preview = ground(bands=1).astype(np.uint16) * 8, [Image.new("RGB", (50, 30))]
    for path in (
        write(tmp_path / "a.jpg", deep, "JPEG"),
        save(tmp_path / "a.tif", deep, save_all=True, append_images=preview),
    ):
        post.send(path)
        assert post.receive(path)


def test_a_scene_in_a_folder_is_told_by_its_content(post, pixels, tmp_path):
    post.send(write(tmp_path / "scenes" / "a.tif", pixels).parent)
    (tmp_path / "scenes" / "notes.txt").write_text("BM is not a bitmap")
    assert post.receive(tmp_path / "scenes")
    assert post.receive(write(tmp_path / "scenes" / "b.btf", pixels).parent).cause == "scene-extra"
    with pytest.raises(InputError, match="does not exist"):
        post.receive(tmp_path / "scnes")
