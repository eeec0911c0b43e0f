from typing import Any

import click

from tripmark.errors import one_line
from tripmark.releases.shipment import make_release


@click.command("release")
@click.argument("bundle")
@click.option("--model", required=True, metavar="FILE", help="The ONNX file that the bundle was made from.")
@click.option("--key", required=True, metavar="FILE", help="The publisher's private key.")
@click.option("--detector", required=True, metavar="NAME", help="The detector's name on the devices.")
@click.option("--version", required=True, type=int, help="A whole number, higher than any earlier release's.")
@click.option("--out", required=True, metavar="DIR", help="A new folder.")
def command(bundle: str, model: str, out: str, **settings: Any) -> None:
    """Sign BUNDLE and its model into a folder that `tripmark update` installs on a device."""
    release = make_release(bundle, model, out=out, **settings)
    click.echo(f"Wrote release {release.version} of {release.detector} to {one_line(out)}.")
    click.echo("It cannot be altered unnoticed, but it is not encrypted: keep it as secret as the bundle.")
