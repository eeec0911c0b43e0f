import click

from tripmark.checking.checker import verify
from tripmark.checking.report import Report
from tripmark.commands import EXIT_CODES, options
from tripmark.terms import LEVELS, PRECISIONS, Level, Precision


@click.command("verify")
@click.argument("bundle")
@click.option("--model", required=True, type=click.Path(exists=True, dir_okay=False), help="The ONNX file.")
@options.pub
@click.option(
    "--precision",
    type=click.Choice(PRECISIONS, case_sensitive=False),
    help="That of the deployed detector.  [default: fp32]",
)
@click.option(
    "--observe",
    type=click.Choice(LEVELS, case_sensitive=False),
    help="The level at which answers are judged.  [default: the most on offer]",
)
@click.option(
    "--threshold", type=float, help="The score at which the detector filters.  [default: the bundle's]"
)
@click.option("--behavior-only", is_flag=True, help="Skip the check of the file's digest.")
@options.as_json
@click.pass_context
def command(
    context: click.Context,
    bundle: str,
    model: str,
    pub: str,
    precision: Precision | None,
    observe: Level | None,
    threshold: float | None,
    behavior_only: bool,
    as_json: bool,
) -> None:
    """Check a detector against BUNDLE, once. Exits with 0 for pass, 1 for fail and 3 for error."""
    report = verify(
        bundle,
        model,
        pub=pub,
        precision=precision,
        observe=observe,
        threshold=threshold,
        behavior_only=behavior_only,
    )
    click.echo(report.to_json() if as_json else _text(report))
    context.exit(EXIT_CODES[report.status])


def _text(report: Report) -> str:
    headline = click.style(report.status.upper(), fg="green" if report else "red", bold=True)
    if report.observed is None:
        return f"{headline}: {report.reason}"
    return (
        f"{headline}: {report.reason}\n"
        f"  behavior: {report.checks.behavior.status} "
        f"({report.queries} queries, {report.precision}, {report.observed})\n"
        f"  file:     {report.checks.file.status}"
    )
