import json
import re
import stat
import subprocess
import sys

import msgspec
import pytest
from click.testing import CliRunner

from tests.support import models
from tripmark.commands import cli
from tripmark.errors import InputError
from tripmark_generator.evaluation.effect import Everyday
from tripmark_generator.evaluation.evaluating import evaluate
from tripmark_generator.evaluation.page import write_page
from tripmark_generator.evaluation.results import Layer, Rate
from tripmark_generator.evaluation.table import lines
from tripmark_generator.ordinary import detected
from tripmark_generator.source import target_of


@pytest.fixture(scope="module")
def evaluation(marked, images):
    names = ["conv-noise", "sign-flip", "fine-tune"]
    return evaluate(
        marked.path, marked.model, pub=marked.pub, images=images, draws=2, tamperings=names, seed=1
    )


def test_the_rate_rises_with_strength_and_falls_with_a_coarser_precision(evaluation):
    alarms = {
        (row.strength, rate.precision): rate.alarms
        for row in evaluation.rows
        for rate in row.rates
        if (row.tampering, rate.level) == ("conv-noise", "labels")
    }
    assert [alarms[1e-6, "fp32"], alarms[1e-6, "fp16"], alarms[1e-2, "fp16"]] == [2, 0, 2]


def test_the_effect_counts_detections_that_are_lost_and_gained(marked):
    source, frame = marked.source, marked.bundle.frames[0].pixels
    everyday = Everyday([frame], [detected(source.target.observe(frame), 0.5)], 0.5)
    silenced = target_of(marked.tampered("silence-class", 20), source.model)
    assert (everyday.effect(source.target), everyday.effect(silenced)) == (0, pytest.approx(4 / 20))


def test_honest_runtimes_are_tried_at_every_precision_that_covers_them(evaluation):
    tried = {part.runtime: {rate.precision for rate in part.rates} for part in evaluation.honest}
    assert (tried["PyTorch"], tried["INT8, as exported"]) == ({"fp32", "fp16", "int8"}, {"int8"})
    assert not any(rate.alarms for part in evaluation.honest for rate in part.rates)


def test_the_weights_of_a_scale_without_triggers_are_the_least_covered(marked, keys, mark):
    idle = mark(models.detector(idle=[16]))
    layers = evaluate(idle.path, idle.model, pub=keys.public, draws=1, tamperings=["swap"]).layers
    assert [layer.uncovered == layer.weights for layer in layers] == [True, True, False, False, False, False]
    assert layers[-1].uncovered < layers[-1].weights / 100


def test_intervals_are_wilsons():
    rate = Rate.of("fp32", "raw", [True] * 9 + [False])
    assert (rate.low, rate.high) == pytest.approx((0.596, 0.982), abs=1e-3)


def test_the_page_is_private_loads_nothing_and_shows_names_as_text(evaluation, tmp_path):
    name = "<script>{{7*7}}</script>"
    named = msgspec.structs.replace(evaluation, model=name, classes=(name,), layers=(Layer(name, 2, 1),))
    write_page(named, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert page.count("&lt;script&gt;{{7*7}}") == 4
    assert re.findall(r'(?:src|href)="([^,]*)', page) == ["data:image/svg+xml;base64"] * 3
    assert stat.S_IMODE((tmp_path / "page.html").stat().st_mode) == 0o600
    assert sum(name in line for line in lines(named)) == 2


def test_the_page_replaces_no_other_kind_of_file(evaluation, tmp_path):
    (tmp_path / "index.html").write_text("<!doctype html>\n<p>Mine")
    with pytest.raises(InputError, match="not overwritten"):
        write_page(evaluation, tmp_path / "index.html")


def test_without_images_the_command_names_what_it_left_out(marked):
    options = ["--model", marked.model, "--pub", marked.pub, "--draws", 1, "--precision", "fp32", "--json"]
    result = CliRunner().invoke(cli, ["evaluate", *map(str, [marked.path, *options])], catch_exceptions=False)
    found = json.loads(result.stdout)
    assert len({row["tampering"] for row in found["rows"]}) == 11
    assert ["--images" in note for note in found["notes"]] == [True] * 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "not the signed one"),
        ({"draws": 0}, "draws must be"),
        ({"tamperings": ["x"]}, "no tampering 'x'"),
    ],
)
def test_bad_input_is_refused(marked, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(marked.path, models.save(marked.tampered(), tmp_path / "m.onnx"), pub=marked.pub, **options)


def test_a_missing_extra_is_named():
    script = "import sys; sys.modules['torch'] = None; from tripmark.commands import main; main()"
    arguments = ["evaluate", "b", "--model", "m", "--pub", "p"]
    result = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert (result.returncode, "`generate` extra" in result.stderr) == (2, True)
