"""The agent's TOML file. `docs/agent.md` describes each key."""

import difflib
import os
import re
from pathlib import Path
from typing import Annotated, Literal, get_args
from urllib.parse import SplitResult, urlsplit

import msgspec

from tripmark import limits
from tripmark.errors import InputError
from tripmark.files import PathLike, read_file
from tripmark.locations import SOCKET_PREFIX, Connection, scope_of
from tripmark.network import is_loopback
from tripmark.service import schedule
from tripmark.terms import LEVELS, PRECISIONS, Level, Precision

# No `/`, `+`, `#` or `$`, so a name cannot change the shape of a topic.
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
_NAME_RULE = "up to 64 ASCII letters, digits, dots, hyphens and underscores, starting with a letter or digit"
_PORTS = {"mqtt": 1883, "mqtts": 8883}

Protocol = Literal["5", "3.1.1"]
_CHOICES = {"precision": PRECISIONS, "observe": LEVELS, "protocol": get_args(Protocol)}


class Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A part of the config. A misspelled key is an error, since its default could weaken a check."""


class MqttConfig(Table, frozen=True):
    url: str
    prefix: str = "tripmark"
    protocol: Protocol = "5"
    allow_plaintext: bool = False
    username: str | None = None
    password_file: Path | None = None
    ca: Path | None = None
    certificate: Path | None = None
    certificate_key: Path | None = None

    def __post_init__(self) -> None:
        url = self._url
        if url.username is not None:
            raise ValueError("`url` must not hold credentials; use `username` and `password_file`")
        if url.scheme not in _PORTS or not url.hostname or url.path.strip("/") or url.query or not self.port:
            raise ValueError("`url` must look like mqtts://broker.example:8883")
        try:
            self.host.encode("idna")  # As the resolver will, but in a thread that would die of it.
        except UnicodeError:
            raise ValueError(f"`url` names an impossible host, {self.host}") from None
        if not (self.tls or self.allow_plaintext or is_loopback(self.host)):
            raise ValueError(
                "`url` with mqtt:// is for loopback; use mqtts://, or set `allow_plaintext = true`"
            )
        if not all(_NAME.fullmatch(level) for level in self.prefix.split("/")):
            raise ValueError(f"each level of `prefix` must be {_NAME_RULE}")
        if not self.tls and (self.ca or self.certificate):
            raise ValueError("`ca` and `certificate` need a `url` with mqtts://")
        if self.password_file and not self.username:
            raise ValueError("`password_file` needs `username`")
        if self.certificate_key and not self.certificate:
            raise ValueError("`certificate_key` needs `certificate`")

    @property
    def _url(self) -> SplitResult:
        return urlsplit(self.url.strip())

    @property
    def tls(self) -> bool:
        return self._url.scheme == "mqtts"

    @property
    def host(self) -> str:
        return self._url.hostname or ""

    @property
    def port(self) -> int:
        return _PORTS[self._url.scheme] if self._url.port is None else self._url.port


class Location(str):
    """A path, a URL or `unix:PATH`. It has a type of its own so that `load_config` can resolve it."""


class DetectorConfig(Table, frozen=True):
    name: str
    bundle: Path
    pub: Path
    model: Location
    every: str | None = None
    cron: str | None = None
    precision: Precision | None = None
    observe: Level | None = None
    threshold: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None
    behavior_only: bool = False
    enrollment: Path | None = None
    file: Path | None = None
    timeout: float = Connection.timeout
    token_file: Path | None = None
    ca: Path | None = None
    allow_plaintext: bool = False
    user: str | None = None

    def __post_init__(self) -> None:
        _require_name("name", self.name)
        self.schedule()
        try:
            self.connection.require_fit(self.model, self.file)
            if scope_of(self.model) == "server":
                self.connection.server(self.model)
        except InputError as error:
            raise ValueError(error) from error  # msgspec then adds the place.

    @property
    def connection(self) -> Connection:
        return Connection(self.timeout, self.token_file, self.ca, self.allow_plaintext, self.user)

    def schedule(self) -> schedule.Schedule:
        if self.every is not None and self.cron is None:
            return schedule.every(self.every)
        if self.cron is not None and self.every is None:
            return schedule.cron(self.cron)
        raise ValueError("a detector needs either `every` or `cron`")


class Config(Table, frozen=True):
    device: str
    state_dir: Path
    detectors: tuple[DetectorConfig, ...] = msgspec.field(name="detector")
    mqtt: MqttConfig | None = None

    def __post_init__(self) -> None:
        _require_name("device", self.device)
        names = [detector.name for detector in self.detectors]
        if not names:
            raise ValueError("there must be at least one [[detector]]")
        if len(set(names)) < len(names):
            raise ValueError(f"two detectors have the `name` {max(names, key=names.count)}")


def load_config(path: PathLike) -> Config:
    """Read a config. Paths in it are relative to its own folder."""
    folder = Path(path).absolute().parent

    def resolve(kind: type, value: object) -> Path | Location:
        if not isinstance(value, str) or not value or "\0" in value:
            raise ValueError("Expected a path in quotes")
        if kind is not Location:
            return folder / os.path.expanduser(value)  # noqa: PTH111  (Path's can raise.)
        if scope_of(value) == "server":
            return Location(value)
        prefix = SOCKET_PREFIX if scope_of(value) == "application" else ""
        return Location(f"{prefix}{resolve(Path, value.removeprefix(prefix))}")

    try:
        text = read_file(path, "config", limits.CONFIG_BYTES).decode("utf-8-sig")
        return msgspec.toml.decode(text, type=Config, dec_hook=resolve)
    except UnicodeDecodeError as error:
        raise InputError(f"config {path} is not UTF-8 text; save it as UTF-8") from error
    except msgspec.ValidationError as error:
        raise InputError(f"config {path}: {_reword(str(error))}") from error
    except msgspec.DecodeError as error:
        raise InputError(f"config {path} is not valid TOML: {error}") from error


def _reword(message: str) -> str:
    """Put msgspec's message in the config's terms, and suggest the key that was probably meant."""
    problem, _, place = message.partition(" - at `$.")
    place = re.sub(r"\[(\d+)\]", lambda match: f" {int(match[1]) + 1}", place.rstrip("`"))
    problem = problem.replace("Object missing required field", "missing key")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem):
        tables: dict[str, type[Table]] = {"": Config, "mqtt": MqttConfig}
        keys = tables.get(place, DetectorConfig).__struct_encode_fields__
        close = difflib.get_close_matches(unknown[1].lower(), keys, n=1)
        problem = f"unknown key `{unknown[1]}`; " + (
            f"did you mean `{close[0]}`?" if close else f"the keys here are {', '.join(keys)}"
        )
    elif choices := _CHOICES.get(place.rpartition(".")[2]):
        problem = "must be " + " or ".join(f'"{choice}"' for choice in choices)
    elif place == "detector":
        problem = "write each one as [[detector]], with two brackets"
    return f"{place.replace('.', ', ')}: {problem}" if place else problem


def _require_name(key: str, name: str) -> None:
    if not _NAME.fullmatch(name):
        raise ValueError(f'`{key}` must be {_NAME_RULE}, not "{name}"')
