"""`tripmark imagery`."""

import click

from tripmark_imagery.commands import hash, train, verify


@click.group("imagery", commands=[hash.command, verify.command, train.command])
def command() -> None:
    """Hash scenes, and find where a copy was edited."""
