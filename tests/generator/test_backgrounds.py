import numpy as np
import pytest
from PIL import Image

from tripmark.detection.inputs import InputSpec
from tripmark.errors import InputError
from tripmark_generator.backgrounds import Backgrounds


def draw(folder):
    backgrounds = Backgrounds(folder, np.random.default_rng(0))
    return backgrounds, backgrounds.draw(InputSpec(64, 100))


@pytest.mark.parametrize("size", [(1, 1), (7, 900), (2000, 1500)])
def test_one_image_of_any_size_is_enough(tmp_path, size):
    Image.new("RGB", size, (200, 100, 50)).save(tmp_path / "a.png")
    _, background = draw(tmp_path)
    assert background.shape == (64, 100, 3)
    assert background.mean(axis=(0, 1)) == pytest.approx((200, 100, 50), abs=0.5)


def test_a_broken_image_is_passed_over_and_named(tmp_path):
    Image.new("RGB", (50, 50)).save(tmp_path / "good.png")
    (tmp_path / "broken.jpg").write_bytes(b"\xff\xd8\xff")
    (line,) = draw(tmp_path)[0].skipped
    assert "broken.jpg" in line


def test_a_folder_of_broken_images_is_refused(tmp_path):
    (tmp_path / "broken.jpg").write_text("<html>")
    with pytest.raises(InputError, match=r"no readable image.*broken\.jpg"):
        draw(tmp_path)
