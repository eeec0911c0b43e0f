import numpy as np
import onnx
import pytest
import timm
import torch
from safetensors.torch import save_file

from tests.support.imagery import corners, ground, save
from tripmark.errors import InputError
from tripmark_imagery.learning.network import AgimNet
from tripmark_imagery.learning.pretrained import PretrainedNet
from tripmark_imagery.learning.settings import Settings
from tripmark_imagery.learning.training import train_subject
from tripmark_imagery.methods.published import hamming, principal_code
from tripmark_training.loop import Checkpoint

SETTINGS = Settings(width=4, size=64, steps=80, batch=4, rate=0.02)
ROOFS = [np.s_[40:100, 30:110], np.s_[150:220, 300:360], np.s_[30:80, 400:470]]


def town(roofs=ROOFS, seed=0):
    """Bright roofs on dark ground, and their mask."""
    pixels, mask = ground(256, 512, seed=seed) // 2, np.zeros((1, 256, 512), np.uint8)
    for roof in roofs:
        pixels[(slice(None), *roof)] += 150
        mask[(0, *roof)] = 1
    return pixels, mask


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    """A run that is interrupted, and then given again."""
    folder = tmp_path_factory.mktemp("subject")
    for name, values in zip(("images/a.tif", "masks/a.png"), town(seed=1), strict=True):
        save(folder / name, values)
    arguments = {"images": folder / "images", "labels": folder / "masks", "out": folder / "roofs.onnx"}

    def interrupt(stage, done):
        if done == 0.25:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("tripmark_imagery.learning.training.Checkpoint", lambda *given: Checkpoint(*given, 0))
        train_subject(**arguments, settings=SETTINGS, on_progress=interrupt)
    return arguments, train_subject(**arguments, settings=SETTINGS)


@pytest.fixture
def model(training):
    return training[0]["out"]


def test_training_resumes_learns_and_leaves_only_the_model(training, model):
    assert training[1].resumed == 20
    assert training[1].iou > 0.7
    assert [path.name for path in model.parent.glob("roofs*")] == ["roofs.onnx"]


def test_a_model_is_never_overwritten(training):
    with pytest.raises(InputError, match="never overwritten"):
        train_subject(**training[0], settings=SETTINGS)


def test_a_class_that_the_masks_lack_is_named(training, tmp_path):
    with pytest.raises(InputError, match="no class 2"):
        train_subject(**training[0] | {"out": tmp_path / "a.onnx"}, settings=Settings(classes=(2,)))


def test_the_papers_size_can_be_built():
    with torch.device("meta"):
        assert AgimNet(1, 64)(torch.zeros(2, 1, 256, 256)).shape == (2, 2, 256, 256)


def patched(window):
    pixels = town()[0]
    pixels[(slice(None), *window)] = pixels[(slice(None), *window)][:, ::-1, ::-1].copy()
    return pixels


@pytest.mark.parametrize(
    ("edited", "related"),
    [
        (lambda: town([*ROOFS, np.s_[160:220, 140:200]])[0], True),
        (lambda: town(ROOFS[1:])[0], True),
        (lambda: patched(np.s_[60:76, 60:76]), True),
        (lambda: patched(np.s_[170:210, 150:190]), False),
    ],
    ids=["added", "removed", "on a roof", "on the ground"],
)
def test_only_changes_to_the_subject_fail_when_asked(post, model, tmp_path, edited, related):
    post.send(town()[0], subject=model)
    copy = save(tmp_path / "a.jpg", edited(), quality=95)
    assert post.receive(copy, subject=model).status == "fail"
    report = post.receive(copy, subject=model, fail_on="subject")
    assert [(cell.x, cell.subject) for cell in report.scenes[0].changed] == [(0, related)]
    assert (report.status, report.cause) == (
        ("fail", "subject-changed") if related else ("pass", "subject-unchanged")
    )


def test_a_degraded_scene_does_not_pass_as_unrelated(post, model, tmp_path):
    post.send(town([])[0], subject=model)
    copy = save(tmp_path / "a.jpg", town([])[0], quality=50)
    assert post.receive(copy, subject=model, fail_on="subject").status == "error"


def test_the_hash_binds_its_model(post, pixels, model, tmp_path):
    post.send(pixels)
    with pytest.raises(InputError, match="made with --subject"):
        post.receive(pixels, fail_on="subject")
    post.send(pixels, subject=model)
    with pytest.raises(InputError, match="with --subject"):
        post.receive(pixels)
    other = onnx.load(model)
    other.doc_string = "another"
    onnx.save(other, tmp_path / "other.onnx")
    with pytest.raises(InputError, match="not the subject model"):
        post.receive(pixels, subject=tmp_path / "other.onnx")
    with pytest.raises(InputError, match="not an ONNX model"):
        post.send(pixels, subject=post.keys.public)


def test_the_published_method_keeps_128_bits_of_each_even_cell(post, model):
    hashed = post.send(town()[0][..., :500], subject=model, method="published")
    assert len(hashed.scenes[0].codes) == 16 + 128 // 8  # After the digest of its mask.
    post.send(town()[0], subject=model, method="published")
    assert post.receive(town()[0], subject=model)
    assert corners(post.receive(town(ROOFS[1:])[0], subject=model)) == [(0, 0)]
    with pytest.raises(InputError, match="needs a subject"):
        post.send(town()[0], method="published")


def test_the_principal_code_follows_the_features():
    features = np.zeros((128, 128))
    features[16:48, 10:50] = 1
    assert hamming(principal_code(features), principal_code(features * 0.8 + 0.1)) == 0
    assert hamming(principal_code(features), principal_code(np.roll(features, 40, axis=0))) > 0.2


def test_training_starts_from_the_weights_in_a_file(tmp_path):
    weights = timm.create_model("resnet18").state_dict()
    save_file(weights, tmp_path / "resnet.safetensors")
    network = PretrainedNet(str(tmp_path / "resnet.safetensors"), 4)
    assert torch.equal(network.resnet.layer3[1].conv2.weight, weights["layer3.1.conv2.weight"])
    for channels in (1, 3):
        assert network(torch.rand(2, channels, 48, 48)).shape == (2, 2, 48, 48)


def test_weights_that_are_missing_or_of_another_network_are_named(training, tmp_path):
    save_file({"conv1.weight": torch.zeros(1)}, tmp_path / "other.safetensors")
    for name, message in (
        ("other.safetensors", "not hold the weights"),
        ("none", "cannot get the pretrained"),
    ):
        settings = Settings(pretrained=str(tmp_path / name))
        with pytest.raises(InputError, match=message):
            train_subject(**training[0] | {"out": tmp_path / "a.onnx"}, settings=settings)
