import pytest
import torch

from tripmark.errors import InputError, TripmarkError
from tripmark_training.loop import Checkpoint, Learner, train


def fit(steps=40, scale=1.0, **options):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(2, 8), torch.nn.Dropout(0.1), torch.nn.Linear(8, 1))

    def next_loss(rng):
        points = torch.tensor(rng.normal(size=(16, 2)), dtype=torch.float32)
        return scale * (model(points)[:, 0] - points.sum(dim=1)).square().mean()

    first = train([Learner(model, next_loss, 0.05)], steps, device=torch.device("cpu"), **options)
    return first, model(torch.tensor([1.0, 2.0])).item()


def test_an_interrupted_run_ends_as_an_unbroken_one(tmp_path):
    def interrupt(done):
        if done == 0.5:
            raise KeyboardInterrupt

    checkpoint = Checkpoint(tmp_path / "run", "sum", seconds=0)
    with pytest.raises(KeyboardInterrupt):
        fit(checkpoint=checkpoint, on_step=interrupt)
    _, unbroken = fit()
    assert unbroken == pytest.approx(3, abs=0.4)
    assert fit(checkpoint=checkpoint) == (20, unbroken)


def test_a_foreign_or_damaged_checkpoint_is_refused(tmp_path):
    fit(checkpoint=Checkpoint(tmp_path / "run", "sum"))
    for steps, task in ((40, "other"), (50, "sum")):
        with pytest.raises(InputError, match="other data or settings"):
            fit(steps, checkpoint=Checkpoint(tmp_path / "run", task))
    (tmp_path / "run").write_bytes(b"PK")
    with pytest.raises(InputError, match="cannot be read"):
        fit(checkpoint=Checkpoint(tmp_path / "run", "sum"))


def test_a_run_that_diverges_stops():
    with pytest.raises(TripmarkError, match="diverged"):
        fit(scale=float("nan"))
