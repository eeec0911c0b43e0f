import stat

import pytest

from tripmark.errors import InputError, SignatureError
from tripmark.keys import keygen, load_private_key, load_public_key
from tripmark.signing import open_signed, sign


def test_the_private_key_is_secret(keys):
    assert stat.S_IMODE(keys.private.stat().st_mode) == 0o600
    assert load_private_key(keys.private).public_key() == load_public_key(keys.public)


@pytest.mark.parametrize("name", ["publisher.key", "publisher.pub"])
def test_neither_half_is_ever_overwritten(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="never overwritten"):
        keygen(tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "mine"}


def test_swapped_halves_are_named(keys):
    with pytest.raises(InputError, match=r"use the \.pub file"):
        load_public_key(keys.private)
    with pytest.raises(InputError, match=r"use the \.key file"):
        load_private_key(keys.public)


def test_a_key_saved_by_notepad_opens(keys, tmp_path):
    (tmp_path / "key").write_text(keys.public.read_text() + "\n", encoding="utf-8-sig", newline="\r\n")
    assert load_public_key(tmp_path / "key") == load_public_key(keys.public)


def test_every_bit_of_a_signed_document_counts(keys):
    public = load_public_key(keys.public)
    signed = sign("report", b'{"status":"fail"}', load_private_key(keys.private))
    assert open_signed("report", signed, public) == b'{"status":"fail"}'
    for bit in range(len(signed) * 8):
        altered = bytearray(signed)
        altered[bit // 8] ^= 1 << bit % 8
        with pytest.raises(SignatureError):
            open_signed("report", bytes(altered), public)


def test_one_kind_of_document_does_not_open_as_another(keys):
    signed = sign("report", b'{"a":1}', load_private_key(keys.private))
    with pytest.raises(SignatureError):
        open_signed("bundle", signed, load_public_key(keys.public))
