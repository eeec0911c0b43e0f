"""What counts as proof, and what does not."""

import hashlib
import json

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from scipy.stats import binom

import tripmark
from tripmark.detection.inputs import InputSpec
from tripmark.errors import InputError
from tripmark.keys import load_private_key
from tripmark.signing import sign
from tripmark_ownership.chance import chance_of
from tripmark_ownership.evidence import Evidence, Header
from tripmark_ownership.pattern import derive
from tripmark_ownership.verdict import Match, read_triggers
from tripmark_ownership.verification import verify


@pytest.mark.parametrize(("matched", "bits"), [(0, 128), (64, 128), (128, 128), (530, 1024), (800, 1024)])
def test_the_chance_is_the_binomial_tail(matched, bits):
    tail = binom.sf(matched - 1, bits, 0.5)
    assert chance_of(matched, bits) == pytest.approx(tail, rel=1e-9, abs=0)
    assert chance_of(matched, bits, 6) == pytest.approx(min(6 * tail, 1), rel=1e-9, abs=0)


def test_a_chance_too_small_for_a_float_is_rounded_up():
    assert chance_of(4096, 4096) == 1e-300


def test_a_match_that_a_forger_could_search_for_proves_nothing():
    def match(right, copies=1):
        return Match.of(np.arange(1024) < right, np.ones(1024, bool), copies)

    assert match(650).unrelated_chance < 1e-15
    assert not match(704).proven
    assert match(706).proven
    assert not match(706, copies=100).proven


def test_wrong_keys_match_like_fair_coins(claim):
    leads = np.stack([claim.leads(trigger) for trigger in claim.evidence.triggers])
    headers = (replace(claim.evidence.header, secret=f"{number:064x}") for number in range(1, 1001))
    matches = [read_triggers(derive(Evidence.of(one, claim.evidence.queries)), leads) for one in headers]
    counts = [match.matched for match in matches]
    assert not any(match.proven for match in matches)
    assert np.mean(counts) == pytest.approx(512, abs=3)
    assert np.std(counts) == pytest.approx(16, abs=2)


def test_the_pattern_of_published_evidence_never_changes():
    header = Header(1, "a" * 64, "b" * 64, "acme", InputSpec(64, 96), 1, 1, False)
    pattern = derive(Evidence.of(header, np.zeros((2, 64, 96, 3), np.uint8)))
    drawn = repr([part.tolist() for part in (pattern.cells, pattern.bits, pattern.places)])
    assert hashlib.sha256(drawn.encode()).hexdigest()[:16] == "3b2174a44fc0b61f"
    assert len(np.unique(pattern.places)) == 256


def test_a_forger_who_controls_every_answer_still_fails(make_claim):
    def obedient(image):
        return image[..., 0] - 127.5

    aimed = make_claim(seed=1)
    pictures, images = derive(aimed.evidence).pictures, aimed.evidence.queries.copy()
    images[:4, ..., 0] = pictures * 255
    assert ((obedient(images[:4]) > 0) == pictures).all()
    verdict = make_claim(seed=1, images=images).verify(obedient)
    assert (verdict.status, verdict.forger_chance) == ("not-proven", 1)


@pytest.mark.parametrize("image", [0, 3, 6])
def test_one_changed_pixel_draws_all_answers_anew(claim, image):
    images = claim.evidence.queries.copy()
    images[image, 5, 5, 0] ^= 1
    first, second = derive(claim.evidence), derive(Evidence.of(claim.evidence.header, images))
    assert (first.cells == second.cells).mean((1, 2)).max() < 0.7
    assert (first.bits == second.bits).mean() < 0.8


def test_outputs_that_were_not_committed_to_are_read_and_do_not_count(claim, tmp_path):
    (tmp_path / "other").mkdir()
    np.save(tmp_path / "other" / "any.npy", claim.leads(None))
    for model in (None, lambda image: np.full((64, 64), -3.5)):
        verdict = claim.verify(model, ordinary=tmp_path / "other")
        assert verdict.copies[0].other_outputs.matched == 128
        assert (verdict.status, verdict.unrelated_chance > 1e-6) == ("not-proven", True)


def test_the_spatial_mark_alone_proves_nothing_since_anyone_can_copy_it(claim):
    verdict = claim.verify(lambda image: claim.leads(None))
    assert (verdict.status, verdict.licensees, verdict.copies[0].spatial.matched) == ("not-proven", (), 128)


@pytest.mark.parametrize(
    "form",
    [
        lambda leads: leads < 0,
        lambda leads: 1 + (leads > 0),
        lambda leads: np.where(leads[..., None] > 0, (250, 230, 30), (70, 0, 80)),
        lambda leads: 100 / (1 + np.exp(-leads)),
        lambda leads: -np.logaddexp(0, -leads),
        lambda leads: (torch.tensor(leads, requires_grad=True).bfloat16(), None),
    ],
    ids=["inverted", "classes 1 and 2", "colors", "percent", "logarithms", "tuple"],
)
def test_unusual_forms_of_output_prove_a_copy_too(claim, form):
    assert claim.verify(lambda image: form(np.squeeze(claim.leads(image)))).copies[0].triggers.matched == 1024


def test_the_leaked_copy_is_named(make_claim, keys, tmp_path):
    claims = [make_claim(name, seed) for seed, name in enumerate(["acme", "borealis", "cirrus"])]
    published = tmp_path / "all.txt"
    lines = b"".join(claim.commitment.read_bytes() for claim in claims)
    published.write_bytes(b"\xef\xbb\xbf" + lines.replace(b"\n", b" \r\n\r\n"))
    verdict = verify([claim.path for claim in claims], claims[1].leads, commitment=published, pub=keys.public)
    assert verdict.licensees == ("borealis",)
    assert [reading.proven for reading in verdict.copies] == [True, False, False]
    assert b"borealis" not in lines


def test_evidence_that_was_not_committed_to_is_refused(claim):
    claim.path.write_bytes(claim.evidence.content[:-1] + bytes([claim.evidence.content[-1] ^ 1]))
    with pytest.raises(InputError, match="not what was committed to"):
        claim.verify(claim.leads)


def test_a_backdated_commitment_is_refused(claim):
    claim.commitment.write_bytes(claim.commitment.read_bytes().replace(b'"created":"20', b'"created":"19'))
    with pytest.raises(InputError, match="was altered"):
        claim.verify(claim.leads)


@pytest.mark.parametrize("rename", [False, True])
def test_whoever_is_shown_the_evidence_cannot_sign_it_as_their_own(claim, tmp_path, rename):
    thief = tripmark.keygen(tmp_path / "thief")
    key, document = load_private_key(thief.private), json.loads(claim.commitment.read_bytes())
    del document["signature"]
    document |= {"owner": key.public_key().public_bytes_raw().hex()} if rename else {}
    claim.commitment.write_bytes(sign("commitment", json.dumps(document).encode(), key))
    with pytest.raises(InputError, match=r"another (key|owner)"):
        claim.verify(claim.leads, pub=thief.public)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: b"", "not a file from"),
        (lambda content: content[:-9], "truncated"),
        (lambda content: content.replace(b'"format":1', b'"format":2'), "later release"),
        (lambda content: content.replace(b'"height":64', b'"height":0'), "multiple of 16"),
        (lambda content: content.replace(b'"height":64', b'"height":64,"divisor":0'), "above zero"),
        (lambda content: content.replace(b'"licensee":null', b'"licensee":"a\\n"'), "damaged"),
    ],
)
def test_damaged_evidence_is_named(claim, damage, message):
    claim.path.write_bytes(damage(claim.evidence.content))
    with pytest.raises(InputError, match=message):
        claim.verify(claim.leads)
