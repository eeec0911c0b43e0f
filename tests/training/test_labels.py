import json

import pytest

from tripmark.errors import InputError
from tripmark_training.labels import read_labels

IMAGES = ["data/images/a.jpg", "data/images/b.PNG"]
SHIP = pytest.approx((0.1, 0.2, 0.3, 0.6))  # In an image of 200 × 100.


def coco(**changes):
    return json.dumps(
        {
            "images": [{"id": 7, "file_name": "C:\\set\\a.jpg"}, {"id": 8, "file_name": "absent.jpg"}],
            "categories": [{"id": 5, "name": "ship"}, {"id": 1, "name": "plane"}],
            "annotations": [
                {"image_id": 7, "category_id": 5, "bbox": [20, 20, 40, 40], "iscrowd": 0},
                {"image_id": 7, "category_id": 1, "bbox": [0, 0, 90, 90], "iscrowd": 1},
                {"image_id": 8, "category_id": 1, "bbox": [0, 0, 9, 9]},
            ],
        }
        | changes
    )


@pytest.mark.parametrize(
    ("name", "text", "class_name"),
    [
        ("a.txt", "1 0.2 0.4 0.2 0.4\n", None),
        ("A.TXT", "\ufeff# by hand\r\n\r\n1.0\t0.2  0.4 0.2 0.4 0.93\r\n", None),
        ("a.txt", "1 0.1 0.2 0.3 0.2 0.3 0.6 0.1 0.6", None),
        ("a.txt", "(20,20),(60,60),2 \r\n", "ship"),
        ("a.txt", "( 20, 20) , ( 60, 60), 2\n\n", "ship"),
        ("all.json", "\ufeff" + coco(), "ship"),
    ],
    ids=["yolo", "yolo-from-windows", "yolo-polygon", "nwpu", "nwpu-spaced", "coco"],
)
def test_every_format_gives_the_same_box(tmp_path, name, text, class_name):
    (tmp_path / name).write_bytes(text.encode())
    (tmp_path / "classes.txt").write_text("plane\nship\n")
    found = read_labels(tmp_path / name if name.endswith("json") else tmp_path, IMAGES)
    assert list(found) == IMAGES[:1]
    (label,) = found[IMAGES[0]]
    assert (label.class_number, label.class_name, label.fractions(200, 100)) == (1, class_name, SHIP)


def test_images_of_one_name_are_told_apart_by_their_folders(tmp_path):
    for number, split in enumerate(("train", "val")):
        (tmp_path / split).mkdir()
        (tmp_path / split / "a.txt").write_text(f"{number} 0.5 0.5 0.1 0.1")
    found = read_labels(tmp_path, ["images/val/a.jpg", "images/train/a.jpg"])
    assert {path: labels[0].class_number for path, labels in found.items()} == {
        "images/train/a.jpg": 0,
        "images/val/a.jpg": 1,
    }
    with pytest.raises(InputError, match="could be for"):
        read_labels(tmp_path, ["one/a.jpg", "two/a.jpg"])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"0 0.5 0.5 0.1 0.1\n1 0,2 0,4 0,2 0,4", "line 2: expected"),
        ("a.txt", b"1 40 40 40 40", "fractions of the image"),
        ("a.txt", b"1 nan 0.5 0.1 0.1", "line 1: expected"),
        ("a.txt", b"(20,20),(60,60),11", "classes are 1 to 10"),
        ("a.txt", b"(60,60),(20,20),1", "top left"),
        ("a.txt", "1 0.2 0.4 0.2 0.4".encode("utf-16"), "not UTF-8"),
        ("other.txt", b"1 0.2 0.4 0.2 0.4", "matched by file name"),
        ("all.json", b"[]", "not in COCO's format"),
        ("all.json", coco(categories=[]).encode(), "annotation 1 names"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_labels(tmp_path / name, IMAGES)


def test_labels_of_another_split_are_not_merged_in(tmp_path):
    for split, kind in (("train", 0), ("val", 1)):
        (tmp_path / "labels" / split).mkdir(parents=True)
        (tmp_path / "labels" / split / "001.txt").write_text(f"{kind} .5 .5 .2 .2")
    image = str(tmp_path / "images" / "val" / "001.jpg")
    assert len(read_labels(tmp_path / "labels", [image])[image]) == 1
    with pytest.raises(InputError, match="name one folder"):
        read_labels(tmp_path / "labels", [str(tmp_path / "001.jpg")])
    (tmp_path / "labels" / "val" / "001.txt").write_text("0 .5 .5 .2 .2 .9 1")
    with pytest.raises(InputError, match="track"):
        read_labels(tmp_path / "labels", [image])
