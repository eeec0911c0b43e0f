import numpy as np
import pytest

from tests.support.imagery import corners, ground, save
from tripmark_imagery.keying import Keying
from tripmark_imagery.methods.sketch import Sketch
from tripmark_imagery.scene import Form

PATCH = np.s_[:, 64:80, 320:336]


def means(patch, block):
    count = 16 // block
    return patch.reshape(3, count, block, count, block).mean(axis=(2, 4)).repeat(block, 1).repeat(block, 2)


def spliced(patch):
    return ground(16, 16, seed=9)


EDITS = {
    "splice": spliced,
    "8×8 means kept": lambda patch: spliced(patch) - means(spliced(patch), 8) + means(patch, 8),
    "4×4 means kept": lambda patch: spliced(patch) - means(spliced(patch), 4) + means(patch, 4),
    "checkerboard": lambda patch: patch + np.indices((16, 16)).sum(axis=0) % 2 * 120 - 60,
    "mirrored": lambda patch: patch[..., ::-1],
    "color alone": lambda patch: patch + np.array([45, -23, 0])[:, None, None],
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_is_found_in_its_cell_after_jpeg(post, pixels, tmp_path, edit):
    post.send(pixels)
    pixels[PATCH] = EDITS[edit](pixels[PATCH].astype(float)).clip(0, 255).round()
    report = post.receive(save(tmp_path / "a.jpg", pixels, quality=95))
    assert (report.status, report.cause, corners(report)) == ("fail", "content-changed", [(256, 0)])
    assert not report


def test_no_shift_wraps_around_to_a_pass():
    pixels = ground(64, 64) // 8
    sketch = Sketch(Keying(b"salt"), Form(64, 64, 3, "byte"), 1)
    code = sketch.encode(pixels)
    for shift in range(12, 224):
        edited = pixels.copy()
        edited[:, 16:32, 16:32] += shift
        assert sketch.compare(edited, code).changed, shift


def test_like_edits_in_one_group_do_not_cancel(post, pixels):
    post.send(pixels)
    for sign in (1, -1):
        edited = pixels.astype(int)
        edited[:, :16, :16] += 20
        edited[:, :16, 64:80] += 20 * sign
        assert corners(post.receive(edited.clip(0, 255).astype(np.uint8))) == [(0, 0)]


def test_swapped_cells_are_found(post, pixels):
    post.send(pixels)
    pixels[..., :512] = np.roll(pixels[..., :512], 256, axis=2)
    assert len(corners(post.receive(pixels))) == 4


@pytest.mark.parametrize(
    ("window", "cell"), [(np.s_[:, -1, -18:], (512, 256)), (np.s_[:, :16, -1], (512, 0))]
)
def test_the_last_row_and_column_count(post, pixels, window, cell):
    post.send(pixels)
    pixels[window] = 255
    assert corners(post.receive(pixels)) == [cell]


def test_on_a_single_cell_edits_fail_however_wide(post):
    pixels = ground(256, 256)
    post.send(pixels)
    speckled, half = pixels.copy(), pixels.copy()
    speckled[(slice(None), *np.random.default_rng(0).integers(256, size=(2, 64)))] = 255
    half[:, :160] = ground(160, 256, seed=2)
    for edited in (speckled, half, ground(256, 256, seed=3), pixels[::-1], np.zeros_like(pixels)):
        assert post.receive(edited).status == "fail"


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.png", {}),
        ("a.bmp", {}),
        ("a.webp", {"lossless": True}),
        ("a.jpg", {"quality": 95, "subsampling": 2}),
    ],
)
def test_a_converted_copy_passes_and_says_what_it_lost(post, pixels, tmp_path, name, options):
    post.send(pixels)
    report = post.receive(save(tmp_path / name, pixels, **options))
    assert report
    assert "lost its georeferencing" in report.reason


def test_vivid_colors_survive_jpeg_and_are_still_held(post, tmp_path):
    rng = np.random.default_rng(0)
    shapes = rng.integers(0, 2, (3, 24, 40), np.uint8).repeat(13, 1).repeat(13, 2) * 255
    for pixels in (shapes, rng.integers(0, 256, (3, 300, 300), np.uint8)):
        post.send(pixels)
        assert post.receive(save(tmp_path / "a.jpg", pixels, quality=95))
        pixels[:, 100:140, 100:140] = ground(40, 40) // 4
        assert corners(post.receive(pixels)) == [(0, 0)]


def test_any_mark_in_the_last_bit_passes_unless_the_hash_is_exact(post, pixels):
    logo = (ground(seed=5) > 120).astype(np.uint8)
    post.send(pixels)
    assert post.receive(pixels & 254 | logo)
    post.send(pixels, tolerance=0)
    assert post.receive(pixels)
    pixels[1, 290, 10] ^= 1
    report = post.receive(pixels)
    assert (report.status, corners(report)) == ("fail", [(0, 256)])


@pytest.mark.parametrize(("quality", "tolerance"), [(95, 0), (75, 1), (30, 1)])
def test_a_scene_degraded_all_over_is_an_error(post, pixels, tmp_path, quality, tolerance):
    post.send(pixels, tolerance=tolerance)
    report = post.receive(save(tmp_path / "a.jpg", pixels, quality=quality))
    assert (report.status, report.cause, corners(report)) == ("error", "degraded", [])
    assert "--tolerance" in report.reason


def test_a_wider_tolerance_admits_a_worse_copy_and_still_finds_edits(post, pixels, tmp_path):
    post.send(pixels, tolerance=4)
    assert post.receive(save(tmp_path / "a.jpg", pixels, quality=75))
    pixels[:, 40:72, 40:72] = 250
    assert corners(post.receive(save(tmp_path / "a.jpg", pixels, quality=75))) == [(0, 0)]


def test_degrading_does_not_hide_a_large_edit(post, pixels, tmp_path):
    post.send(pixels)
    pixels[:, 30:130, 30:130] = 240
    report = post.receive(save(tmp_path / "a.jpg", pixels, quality=60))
    assert (report.status, corners(report)) == ("fail", [(0, 0)])


def test_one_blurred_cell_is_an_edit(post, pixels):
    post.send(pixels)
    cell = pixels[:, :256, :256]
    cell[:] = cell.reshape(3, 64, 4, 64, 4).mean(axis=(2, 4)).round().repeat(4, 1).repeat(4, 2)
    report = post.receive(pixels)
    assert (report.status, corners(report)) == ("fail", [(0, 0)])
