"""Options that several commands share."""

import click

pub = click.option("--pub", required=True, metavar="FILE", help="The publisher's public key.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one line of JSON.")
