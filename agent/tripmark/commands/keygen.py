import click

from tripmark.keys import keygen


@click.command("keygen")
@click.option("--out", required=True, metavar="DIR", help="The folder for publisher.key and publisher.pub.")
@click.option(
    "--operator", is_flag=True, help="Write operator.key and operator.pub, for the monitor, instead."
)
def command(out: str, operator: bool) -> None:
    """Make the publisher's key pair. An existing key is never overwritten."""
    files = keygen(out, "operator" if operator else "publisher")
    click.echo(f"Wrote {files.private}. Keep it secret, and off the devices.")
    click.echo(f"Wrote {files.public}. Every device needs a copy.")
