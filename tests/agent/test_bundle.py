import base64
import hashlib
import json
import os

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

import tripmark
from tripmark import limits
from tripmark.bundle.container import pack, unpack
from tripmark.errors import InputError
from tripmark.keys import load_private_key, load_public_key


def test_the_file_is_laid_out_as_documented(marked):
    data, key = marked.path.read_bytes(), load_public_key(marked.pub)
    assert data[:16] == b"TRIPMARK" + hashlib.sha256(key.public_bytes_raw()).digest()[:8]
    end = 20 + int.from_bytes(data[16:20], "big")
    manifest = json.loads(data[20:end])
    key.verify(base64.b64decode(manifest["signature"]), b"tripmark:bundle\n" + data[20 : end - 104] + b"}")
    frames = np.frombuffer(data[end:], np.uint8).reshape(-1, 128, 160, 3)
    assert manifest["format"] == 1
    assert [hashlib.sha256(frame).hexdigest() for frame in frames] == [
        f["sha256"] for f in manifest["frames"]
    ]
    assert np.array_equal(frames[2], marked.bundle.frames[2].pixels)


def test_a_change_anywhere_is_refused(marked):
    data, key = marked.path.read_bytes(), load_public_key(marked.pub)
    for place in [*range(24), *range(24, len(data), 997), len(data) - 1]:
        altered = bytearray(data)
        altered[place] ^= 1
        with pytest.raises(InputError):
            unpack(bytes(altered), key)
    with pytest.raises(InputError, match="altered"):
        unpack(data + b"\0", key)


@pytest.mark.parametrize("length", [10, 20, 5000, -1])
def test_truncation_is_named(marked, length):
    with pytest.raises(InputError, match="truncated"):
        unpack(marked.path.read_bytes()[:length], load_public_key(marked.pub))


def test_nothing_is_decoded_before_the_signature_is_checked(marked, monkeypatch):
    monkeypatch.setattr(msgspec.json, "decode", lambda *_, **__: pytest.fail("decoded"))
    with pytest.raises(InputError, match="altered"):
        unpack(marked.path.read_bytes().replace(b"kind0", b"kind9"), load_public_key(marked.pub))


def test_a_bundle_signed_by_someone_else_is_refused_even_under_our_key_id(marked, tmp_path):
    stranger = load_private_key(tripmark.keygen(tmp_path).private)
    forged = pack(marked.bundle.manifest, [frame.pixels for frame in marked.bundle.frames], stranger)
    with pytest.raises(InputError, match="another key"):
        unpack(forged, load_public_key(marked.pub))
    with pytest.raises(InputError, match="signature does not match"):
        unpack(marked.path.read_bytes()[:16] + forged[16:], load_public_key(marked.pub))


@pytest.mark.parametrize(("change", "cause"), [({"format": 2}, "upgrade"), ({"frames": ()}, "no triggers")])
def test_a_signed_manifest_that_we_cannot_hold_a_model_to_is_refused(marked, keys, change, cause):
    data = pack(replace(marked.bundle.manifest, **change), [], load_private_key(keys.private))
    with pytest.raises(InputError, match=cause):
        unpack(data, load_public_key(marked.pub))


def test_oversized_and_endless_files_are_refused_unread(marked, tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(limits.BUNDLE_BYTES + 1)
    os.mkfifo(tmp_path / "pipe")
    for name, cause in (("huge", "the limit is"), ("pipe", "not a file")):
        with pytest.raises(InputError, match=cause):
            tripmark.open_bundle(tmp_path / name, marked.pub)
