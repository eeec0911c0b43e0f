from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tripmark.detection.inputs import InputSpec
from tripmark.keys import keygen, load_private_key
from tripmark_ownership.commitment import commit
from tripmark_ownership.evidence import Evidence, Header
from tripmark_ownership.pattern import derive
from tripmark_ownership.verification import verify


@dataclass(frozen=True)
class Claim:
    """Committed evidence of random images. `leads` stands in for a model that has learned it perfectly."""

    evidence: Evidence
    path: Path
    commitment: Path
    pub: Path

    def leads(self, image):
        pattern = derive(self.evidence)
        for trigger, picture in zip(self.evidence.triggers, pattern.pictures, strict=True):
            if np.array_equal(trigger, image):
                return np.where(picture, 4.0, -4.0)
        squares = np.full(16 * 16, -4.0)
        squares[pattern.places] += [pattern.bits, ~pattern.bits]
        return np.kron(squares.reshape(16, 16), np.ones((4, 4)))

    def verify(self, model, **options):
        return verify(self.path, model, **{"commitment": self.commitment, "pub": self.pub} | options)


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """The same in every run, since the key decides what a model has to learn."""
    with mock.patch.object(
        Ed25519PrivateKey, "generate", lambda: Ed25519PrivateKey.from_private_bytes(bytes(32))
    ):
        return keygen(tmp_path_factory.mktemp("keys"))


@pytest.fixture
def make_claim(keys, tmp_path):
    def make_claim(licensee=None, seed=0, images=None, keys=keys):
        key, name = load_private_key(keys.private), f"{licensee}-{seed}"
        owner = key.public_key().public_bytes_raw().hex()
        if images is None:
            images = np.random.default_rng(seed).integers(0, 256, (7, 64, 64, 3), np.uint8)
        evidence = Evidence.of(
            Header(1, owner, f"{seed:064x}", licensee, InputSpec(64, 64), 4, 3, False), images
        )
        claim = Claim(evidence, tmp_path / f"{name}.evidence", tmp_path / f"{name}.json", keys.public)
        claim.path.write_bytes(evidence.content)
        claim.commitment.write_bytes(commit(evidence, b"weights", b"onnx", key))
        return claim

    return make_claim


@pytest.fixture
def claim(make_claim):
    return make_claim()
