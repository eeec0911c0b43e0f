"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from tripmark.locations import Connection, scope_of
from tripmark.terms import LEVELS, PRECISIONS

pub = click.option("--pub", required=True, metavar="FILE", help="The publisher's public key.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one line of JSON.")
state_dir = click.option(
    "--state-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Holds the device key and export records.  [default: ~/.local/state/tripmark]",
)
monitor_config = click.option(
    "--config", default="/etc/tripmark/monitor.toml", show_default=True, metavar="FILE", help="The monitor's."
)

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _require_model(context: click.Context, option: click.Parameter, model: str) -> Any:
    return _FILE.convert(model, option, context) if scope_of(model) == "file" else model


_TARGET = (
    click.option(
        "--model",
        required=True,
        metavar="TARGET",
        callback=_require_model,
        help="An ONNX or engine file, a KServe v2 URL, or unix:PATH for a running application.",
    ),
    pub,
    click.option(
        "--file", type=_FILE, help="The model file of a server or application, to check its digest."
    ),
    click.option(
        "--precision",
        type=click.Choice(PRECISIONS, case_sensitive=False),
        help="That of the deployed detector.  [default: as enrolled; else fp32 for an ONNX file, else fp16]",
    ),
    click.option(
        "--observe",
        type=click.Choice(LEVELS, case_sensitive=False),
        help="The level at which answers are judged.  [default: the most on offer]",
    ),
    click.option(
        "--threshold",
        type=float,
        help="The score at which the detector filters.  [default: what it declares, or the bundle's]",
    ),
    state_dir,
    click.option(
        "--timeout",
        default=Connection.timeout,
        show_default=True,
        help="Seconds to wait for each answer of a server or application.",
    ),
    click.option("--token-file", type=_FILE, help="Holds the server's bearer token."),
    click.option(
        "--ca", type=_FILE, help="The authority of the server's certificate.  [default: the system's]"
    ),
    click.option("--allow-plaintext", is_flag=True, help="Allow http:// beyond loopback."),
    click.option("--user", metavar="NAME", help="The user who runs the application."),
)


def target(command: Callable[..., None]) -> Callable[..., None]:
    """The options that name a detector and say how it is asked, under their names in Python."""
    for option in reversed(_TARGET):
        command = option(command)
    return command


def expectation(command: Callable[..., None]) -> Callable[..., None]:
    """The options that go with a release that devices should run."""
    command = click.option("--labels", is_flag=True, help="Devices may answer challenges without scores.")(
        command
    )
    command = click.option(
        "--precision",
        type=click.Choice(PRECISIONS, case_sensitive=False),
        help="The coarsest at which devices may answer challenges.  [default: fp16]",
    )(command)
    return click.option("--model", metavar="FILE", help="With a bundle: the signed ONNX file.")(command)
