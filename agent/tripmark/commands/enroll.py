from typing import Any

import click

from tripmark.checking.enrolling import ROUNDS, enroll
from tripmark.commands import options
from tripmark.commands.verify import finish


@click.command("enroll")
@click.argument("bundle")
@options.target
@click.option("--out", required=True, metavar="FILE", help="Where to write the enrollment. It is secret.")
@click.option("--trust-file", is_flag=True, help="Accept a file that `export` did not make. Reports say so.")
@click.option(
    "--batch",
    "batches",
    type=int,
    multiple=True,
    default=[1],
    help="A deployed batch size; repeat it for each. Checks use the first.  [default: 1]",
)
@click.option(
    "--rounds",
    default=ROUNDS,
    show_default=True,
    help="Each is four checks at each batch size; of a model file, in a new process.",
)
@options.as_json
def command(bundle: str, out: str, as_json: bool, **settings: Any) -> None:
    """Check a deployed detector against BUNDLE, and if it passes, record its exact answers."""
    report = enroll(bundle, out=out, **settings)
    finish(report, as_json, f"\nWrote {out}; keep it secret." if report else "\nNothing was enrolled.")
