"""Reading TOML files as people type them, with messages that name the key and the cause."""

import os
import re
import zlib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from tripmark import limits
from tripmark.errors import InputError
from tripmark.files import PathLike, read_file

# No `/`, `+`, `#` or `$`, so a name cannot change the shape of a topic.
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
NAME_RULE = "up to 64 ASCII letters, digits, dots, hyphens and underscores, starting with a letter or digit"

_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
}
_AMOUNT = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([a-z]+)")

_Config = TypeVar("_Config")


class Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A part of a config. A misspelled key is an error, since its default could weaken a check."""


class Duration(float):
    """Seconds, which a config gives as "30s", "5m" or "1h 30m"."""

    @classmethod
    def parse(cls, value: object, _folder: Path | None = None) -> "Duration":
        """Raises `ValueError`."""
        words = str(value).lower().strip()
        amounts = _AMOUNT.findall(words)
        if not amounts or _AMOUNT.sub("", words) or any(unit not in _UNITS for _, unit in amounts):
            raise ValueError(f'must be a number with a unit, such as "30s", "5m" or "2h", not "{value}"')
        seconds = sum(float(number) * _UNITS[unit] for number, unit in amounts)
        if not limits.MIN_INTERVAL_SECONDS <= seconds <= limits.MAX_INTERVAL_SECONDS:
            raise ValueError(f'must be from one second to one year, not "{value}"')
        return cls(seconds)


def resolve(value: object, folder: Path) -> Path:
    """A path in a config, which is relative to the config's folder. Raises `ValueError`."""
    if not isinstance(value, str) or not value or "\0" in value:
        raise ValueError("Expected a path in quotes")
    return folder / os.path.expanduser(value)  # noqa: PTH111  (Path's can raise.)


def require_name(key: str, name: str) -> None:
    """Raises `ValueError`."""
    if not NAME.fullmatch(name):
        raise ValueError(f'`{key}` must be {NAME_RULE}, not "{name}"')


def load(path: PathLike, kind: type[_Config]) -> _Config:
    """Read a config. A field is of a type that msgspec knows, a `Path`, or has a `parse(value, folder)`."""
    folder = Path(path).absolute().parent

    def convert(wanted: Any, value: object) -> Any:
        return resolve(value, folder) if wanted is Path else wanted.parse(value, folder)

    try:
        text = read_file(path, "config", limits.CONFIG_BYTES).decode("utf-8-sig")
        return msgspec.toml.decode(text, type=kind, dec_hook=convert)
    except UnicodeDecodeError as error:
        raise InputError(f"config {path} is not UTF-8 text; save it as UTF-8") from error
    except msgspec.ValidationError as error:
        raise InputError(f"config {path}: {_reword(str(error), kind)}") from error
    except msgspec.DecodeError as error:
        raise InputError(f"config {path} is not valid TOML: {error}{_line(text, str(error))}") from error


def fingerprint(path: PathLike) -> int:
    """Changes with a config's settings, and not with its comments or its layout."""
    return zlib.crc32(msgspec.json.encode(load(path, dict), order="sorted"))


def _line(text: str, message: str) -> str:
    """The key on the line that TOML's parser names. The value stays out of logs, as it could be a secret."""
    number = re.search(r"line (\d+)", message)
    key = re.match(r"\s*([\w-]+)\s*[=:]", text.split("\n")[int(number[1]) - 1]) if number else None
    return f"; write `{key[1]}` once, as {key[1]} = 'text', in straight quotes" if key else ""


def _reword(message: str, kind: type) -> str:
    """Put msgspec's message in the config's terms, and suggest the key that was probably meant."""
    import difflib

    from msgspec import inspect

    problem, _, place = message.partition(" - at `$.")
    place = place.rstrip("`")
    root = found = _plain(inspect.type_info(kind))
    for key in filter(None, re.sub(r"\[\d+\]", "", place).split(".")):
        found = next(_plain(field.type) for field in found.fields if field.encode_name == key)
    problem = problem.replace("Object missing required field", "missing key")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem):
        keys = [field.encode_name for field in found.fields]
        close = difflib.get_close_matches(unknown[1].lower(), keys, n=1)
        advice = f"did you mean `{close[0]}`?" if close else f"the keys here are {', '.join(keys)}"
        if unknown[1] in (field.encode_name for field in root.fields):
            advice = "it belongs at the top of the file, above the first table"
        problem = f"unknown key `{unknown[1]}`; {advice}"
    elif isinstance(found, inspect.LiteralType):
        problem = "must be " + " or ".join(f'"{choice}"' for choice in found.values)
    elif isinstance(found, inspect.StructType) and problem.startswith("Expected `array`"):
        problem = f"write each one as [[{place}]], with two brackets"
    place = re.sub(r"\[(\d+)\]", lambda match: f" {int(match[1]) + 1}", place)
    return f"{place.replace('.', ', ')}: {problem}" if place else problem


def _plain(info: Any) -> Any:
    """The type inside an optional or a list."""
    inner = getattr(info, "item_type", None) or next(iter(getattr(info, "types", ())), None)
    return _plain(inner) if inner else info
