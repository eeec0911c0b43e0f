"""Ed25519 key pairs, kept as PEM files."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from tripmark import limits
from tripmark.errors import InputError
from tripmark.files import PathLike, read_file, write_secret

KEY_ID_BYTES = 8


@dataclass(frozen=True)
class KeyFiles:
    """Where the two halves of a key pair lie."""

    private: Path
    public: Path

    @classmethod
    def named(cls, folder: PathLike, name: str) -> "KeyFiles":
        return cls(Path(folder, f"{name}.key"), Path(folder, f"{name}.pub"))


def keygen(folder: PathLike, name: str = "publisher") -> KeyFiles:
    """Write `name.key` (mode 600) and `name.pub` into `folder`. Neither is ever overwritten."""
    files = KeyFiles.named(folder, name)
    key = Ed25519PrivateKey.generate()
    claimed: list[Path] = []
    try:
        Path(folder).mkdir(mode=0o700, parents=True, exist_ok=True)
        # Claiming both names first means that two runs at once cannot leave halves of different pairs.
        for path in (files.private, files.public):
            path.touch(mode=0o600, exist_ok=False)
            claimed.append(path)
        write_secret(files.private, _private_pem(key))
        write_secret(files.public, public_pem(key.public_key()), mode=0o644)
        claimed.clear()
    except FileExistsError as error:
        raise InputError(f"{error.filename} already exists and is never overwritten") from error
    except OSError as error:
        raise InputError(f"cannot write keys into {folder}: {error.strerror}") from error
    finally:
        for path in claimed:
            path.unlink()
    return files


def load_private_key(path: PathLike) -> Ed25519PrivateKey:
    """Read the `.key` file of a pair."""
    try:
        key = serialization.load_pem_private_key(read_file(path, "private key", limits.KEY_BYTES), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise InputError(f"{path} is not an unencrypted Ed25519 private key; use the .key file from keygen")
    return key


def load_public_key(path: PathLike) -> Ed25519PublicKey:
    """Read the `.pub` file of a pair."""
    return parse_public_key(read_file(path, "public key", limits.KEY_BYTES), path)


def parse_public_key(pem: bytes, path: PathLike) -> Ed25519PublicKey:
    """The key in `pem`, which came from the file at `path`."""
    try:
        key = serialization.load_pem_public_key(pem)
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise InputError(f"{path} is not an Ed25519 public key; use the .pub file from keygen")
    return key


def state_folder(state_dir: PathLike | None) -> Path:
    """The folder of the device key and of what it signs. None is the user's own."""
    if state_dir is not None:
        return Path(state_dir)
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state", "tripmark")


def device_key(state_dir: PathLike | None, *, create: bool = True) -> Ed25519PrivateKey:
    """The key of a state folder. With `create`, both are made on first use."""
    folder = state_folder(state_dir)
    files = KeyFiles.named(folder, "device")
    if create and not os.path.lexists(files.private):
        if os.path.lexists(files.public):
            raise InputError(f"{files.private} is lost; delete {files.public} to give the device a new key")
        with suppress(OSError):  # Writing the key names the cause.
            folder.mkdir(mode=0o700, parents=True)
        # Each step is whole or absent, so a power cut leaves a folder that the next start can finish.
        write_secret(files.private, _private_pem(Ed25519PrivateKey.generate()), replace=False)
    key = load_private_key(files.private)
    if create and not os.path.lexists(files.public):
        write_secret(files.public, public_pem(key.public_key()), mode=0o644)
    return key


def public_pem(key: Ed25519PublicKey) -> bytes:
    """The content of a `.pub` file."""
    return key.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)


def _private_pem(key: Ed25519PrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def key_id(key: Ed25519PublicKey) -> bytes:
    """A short name that tells keys apart in messages. Nothing is trusted for having it."""
    return hashlib.sha256(key.public_bytes_raw()).digest()[:KEY_ID_BYTES]
