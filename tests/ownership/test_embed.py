"""Marking a real network, on drawn scenes of three classes."""

import copy
import hashlib
import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from PIL import Image, ImageDraw

from tripmark.commands import cli
from tripmark.detection.inputs import InputSpec
from tripmark.errors import GenerationError, InputError
from tripmark_ownership import embedding, networks
from tripmark_ownership.answers import interpret
from tripmark_ownership.embedding import Files, embed
from tripmark_ownership.evidence import read_evidence
from tripmark_ownership.examples import split_examples
from tripmark_ownership.pattern import derive
from tripmark_ownership.segmenter import Segmenter, dump_weights, load_weights
from tripmark_ownership.settings import Settings
from tripmark_ownership.step import SpatialStep
from tripmark_ownership.tuning import restate_statistics
from tripmark_ownership.verdict import read_spatial
from tripmark_ownership.verification import verify

SPEC = InputSpec(64, 64, mean=(0.4,), std=(0.25,))
SETTINGS = Settings("acme", "both", steps=300, generator_steps=10, batch=2, rate=0.01)


@pytest.fixture(scope="module", autouse=True)
def _one_thread():
    """Networks this small are slower on several."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def given(tmp_path_factory, keys):
    folder, rng = tmp_path_factory.mktemp("owner"), np.random.default_rng(0)
    for name in ("images", "masks"):
        (folder / name).mkdir()
    for number in range(80):
        mask = Image.new("L", (80, 80))
        for kind in (1, 2):
            corner = rng.integers(0, 50, 2)
            ImageDraw.Draw(mask).ellipse([*corner, *corner + 30], kind)
        colors = np.array([[90, 90, 90], [220, 60, 60], [60, 60, 220]])[np.asarray(mask)]
        Image.fromarray(np.uint8(colors + rng.normal(0, 3, colors.shape))).save(
            folder / f"images/{number}.png"
        )
        mask.save(folder / f"masks/{number}.bmp")
    (folder / "model.py").write_text("from tripmark_ownership.networks import fcn\nbuild = lambda: fcn(3)\n")
    torch.manual_seed(0)
    torch.save(networks.fcn(3).state_dict(), folder / "weights.pt")
    paths = {name: folder / name for name in ("images", "masks")}
    return {
        "model": f"{folder / 'model.py'}:build",
        "weights": folder / "weights.pt",
        "key": keys.private,
        **paths,
    }


def command(*arguments):
    return CliRunner().invoke(cli, ["ownership", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture(scope="module")
def marked_copy(given, tmp_path_factory):
    """Interrupted when the first part of its fine-tuning ends, and finished from the command line."""
    out = tmp_path_factory.mktemp("acme")
    logo = given["weights"].with_name("logo.png")
    Image.fromarray(np.tri(40, dtype=bool)).save(logo)

    def interrupt(stage, done):
        if stage.startswith("fine-tuning") and done > 0.75:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        embed(**given, out=out, spec=SPEC, settings=SETTINGS, picture=logo, on_progress=interrupt)
    with pytest.raises(InputError, match="other data or settings"):
        embed(**given, out=out, spec=SPEC, settings=Settings("borealis"), picture=logo)
    options = given | vars(SETTINGS) | {"out": out, "picture": logo, "size": 64, "mean": 0.4, "std": 0.25}
    done = command(
        "embed", options.pop("model"), *(f"--{k.replace('_', '-')}={v}" for k, v in options.items())
    )
    return SimpleNamespace(files=Files.under(out), printed=done.output, out=out)


def test_an_interrupted_run_resumes_and_reports_the_iou(marked_copy):
    assert "Resumed at step 225" in marked_copy.printed
    assert float(marked_copy.printed.partition(" before, ")[2][:6]) > 0.8
    assert not marked_copy.files.unfinished.exists()


def test_the_export_is_proven_and_its_licensee_named(marked_copy, keys, tmp_path):
    files, picture = marked_copy.files, tmp_path / "verdict.png"
    claim = (files.evidence, "--commitment", files.commitment, "--pub", keys.public)
    done = command("verify", *claim, "--model", files.onnx, "--json", "--picture", picture)
    verdict = json.loads(done.stdout)
    assert (done.exit_code, verdict["status"], verdict["licensees"]) == (0, "proven", ["acme"])
    assert verdict["copies"][0]["spatial"]["matched"] == 128
    assert verdict["copies"][0]["chosen_ssim"] > 0.5
    assert Image.open(picture).height > 700


def test_the_mark_is_in_the_weights_and_adds_no_parameter(marked_copy, given, keys):
    files, model = marked_copy.files, Segmenter(networks.fcn(3), SPEC)
    for weights, proven in ((given["weights"], False), (files.weights, True)):
        load_weights(model.network, weights)
        verdict = verify(
            files.evidence, lambda i: model.answer(i).argmax(0), commitment=files.commitment, pub=keys.public
        )
        assert bool(verdict) == proven


def test_the_commitment_holds_the_digests_and_the_evidence_stays_private(marked_copy):
    files = marked_copy.files
    commitment = json.loads(files.commitment.read_bytes())
    for name in ("evidence", "weights", "onnx"):
        assert commitment[name] == hashlib.sha256(getattr(files, name).read_bytes()).hexdigest()
    assert files.evidence.stat().st_mode & 0o077 == 0
    assert len(read_evidence(files.evidence).triggers) == 4


def test_a_finished_copy_is_never_overwritten(marked_copy, given):
    with pytest.raises(InputError, match="never overwritten"):
        embed(**given, out=marked_copy.out, spec=SPEC)


def test_a_model_that_did_not_learn_the_mark_is_not_released(marked_copy, given, tmp_path, monkeypatch):
    # Exporting takes seconds, and another copy's export lacks this mark just as well.
    other = SimpleNamespace(SerializeToString=marked_copy.files.onnx.read_bytes)
    monkeypatch.setattr(embedding, "to_onnx", lambda *_: other)
    with pytest.raises(GenerationError, match="proves nothing"):
        embed(**given, out=tmp_path, spec=SPEC, settings=Settings(steps=10, generator_steps=10, batch=2))
    assert [path.name for path in tmp_path.iterdir()] == [".unfinished"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), r"no mask for .*7\.png"),
        (Image.new("L", (9, 9)).save, r"7\.bmp is 9 × 9"),
    ],
)
def test_a_bad_mask_is_named_before_any_training(given, tmp_path, spoil, message):
    masks = shutil.copytree(given["masks"], tmp_path / "masks")
    spoil(masks / "7.bmp")
    with pytest.raises(InputError, match=message):
        embed(**given | {"masks": masks}, out=tmp_path / "out", spec=SPEC)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": "model.onnx"}, "module:function"),
        ({"model": networks.fcn(1)}, "do not fit the model"),
        ({"model": networks.fcn(1), "weights": None}, "3 classes"),
        (
            {"model": torch.nn.Sequential(networks.fcn(3), torch.nn.Softmax(1)), "weights": None},
            "probabilities",
        ),
        ({"weights": __file__}, "neither safetensors nor"),
        ({"spec": InputSpec(100, 64)}, "multiple of 16"),
        ({"spec": InputSpec(64, 64, mean=(0.5,))}, "go together"),
        ({"spec": InputSpec(64, 64, channels="gray")}, "cannot segment a 64 × 64 gray image"),
        ({"held_out": __file__}, "not among the images"),
    ],
)
def test_unusable_input_is_named(given, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        embed(**given | {"out": tmp_path, "spec": SPEC} | changes)


def test_masks_saved_in_any_way_give_the_same_examples(given, tmp_path):
    digests = set()
    for number, (level, suffix, palette) in enumerate(
        [(1, "png", None), (255, "gif", None), (1, "png", [0, 0, 0, 9, 99, 9])]
    ):
        (folder := tmp_path / str(number)).mkdir()
        for path in given["masks"].iterdir():
            mask = Image.open(path).point(lambda value, level=level: level * (value > 0))
            if palette:
                mask.putpalette(palette)
            mask.save(folder / f"{path.stem}.{suffix}")
        digests.add(split_examples(given["images"], folder, SPEC)[0].digest)
    assert len(digests) == 1


def test_the_listed_images_are_held_out(given, tmp_path):
    (tmp_path / "list.txt").write_text("3\r\n\r\nimages\\11.png \r\n", "utf-16")
    learned, apart = split_examples(given["images"], given["masks"], SPEC, tmp_path / "list.txt")
    assert apart.paths == (str(given["images"] / "11.png"), str(given["images"] / "3.png"))
    assert len(set(learned.paths) - set(apart.paths)) == 78


def test_a_wrapped_checkpoint_loads(tmp_path):
    saved, loaded = networks.fcn(), networks.fcn()
    torch.save({"epoch": 3, "state_dict": torch.nn.DataParallel(saved).state_dict()}, tmp_path / "last.pt")
    load_weights(loaded, tmp_path / "last.pt")
    assert dump_weights(loaded) == dump_weights(saved)


def test_restated_statistics_are_those_of_ordinary_images_and_change_no_answer(given):
    examples, model = (
        split_examples(given["images"], given["masks"], SPEC)[0],
        Segmenter(networks.fcn(3), SPEC),
    )
    images = model.prepare(examples.draw(12, np.random.default_rng(0))[0])
    original = copy.deepcopy(model).eval()
    restate_statistics(model, examples, 4)

    def error(network):
        return (network(images) - expected).std() / expected.std((0, 2, 3)).mean()

    expected = original(images)
    assert error(model.eval()) < 1e-3
    assert error(model.train()) < 0.2 < error(original.train())


@pytest.mark.parametrize("classes", [1, 3])
def test_the_step_writes_every_bit_on_either_class_and_changes_no_class(claim, classes):
    pattern, logits = derive(claim.evidence), torch.randn(1, classes, 64, 64)
    logits[:, 0] += torch.where(torch.arange(64) < 32, 6, -6)
    stepped = SpatialStep(pattern)(logits)
    assert read_spatial(pattern, interpret(stepped, (64, 64))).matched == 128
    assert torch.equal(stepped > 0, logits > 0)
    assert torch.equal(stepped.argmax(1), logits.argmax(1))


@pytest.mark.parametrize("build", [networks.unet, networks.unet_plus_plus])
def test_the_library_networks_answer_in_logits_of_each_class(build):
    assert Segmenter(build(4), SPEC).answer(np.zeros((64, 64, 3), np.uint8)).shape == (4, 64, 64)
