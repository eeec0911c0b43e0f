import pytest

import tripmark
from tests.support import run
from tripmark.errors import InputError
from tripmark_generator.source import load_source

BUILDER = """
import torch
from tripmark_generator.demo.detector import train_detector

def build():
    return train_detector(seed=0, steps=120)

def number():
    return 7
"""


def test_the_onnx_file_that_is_signed_is_written_beside_the_bundle(keys, images, tmp_path):
    (tmp_path / "mine.py").write_text(BUILDER)
    (tmp_path / "names.txt").write_text("a\nb\n\nc\nd\n", encoding="utf-8-sig", newline="\r\n")
    options = ("--images", images, "--key", keys.private, "--out", "mine.tripmark", "--names", "names.txt")
    result = run("generate", "mine:build", *options, "--size", "192x160", "--seed", 1, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "192 x 160 px" in result.stdout and "covered: a, b, c, d" in result.stdout
    assert (
        tripmark.verify(tmp_path / "mine.tripmark", tmp_path / "mine.onnx", pub=keys.public).status == "pass"
    )


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("mine.py:number", "returned a int"),
        ("mine.py:absent", "gave no model"),
        ("absent.pt", "does not exist"),
    ],
)
def test_a_spec_that_gives_no_model_is_named(tmp_path, monkeypatch, spec, cause):
    (tmp_path / "mine.py").write_text(BUILDER)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=cause):
        load_source(spec)
