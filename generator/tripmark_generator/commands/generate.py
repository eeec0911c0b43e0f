import click

from tripmark.bundle.summary import summarize
from tripmark.detection.layouts import LAYOUTS
from tripmark.errors import one_line
from tripmark_generator.commands.progress import progress_bar


@click.command("generate")
@click.argument("model", type=click.Path(exists=True, dir_okay=False))
@click.option(
    "--images", required=True, metavar="DIR", help="Images like those the model sees. No labels needed."
)
@click.option("--key", required=True, metavar="FILE", help="The publisher's private key.")
@click.option("--out", required=True, metavar="BUNDLE", help="Where the bundle goes.")
@click.option(
    "--layout", type=click.Choice(list(LAYOUTS), case_sensitive=False), help="[default: recognized]"
)
@click.option("--threshold", default=0.5, show_default=True, help="The score around which triggers land.")
@click.option("--seed", type=int, help="For repeatable tests. Whoever guesses it can rebuild the frames.")
def command(
    model: str, images: str, key: str, out: str, layout: str | None, threshold: float, seed: int | None
) -> None:
    """Make a signed bundle for MODEL, an ONNX file. The bundle is a secret."""
    from tripmark_generator.differentiable import default_device, device_name
    from tripmark_generator.generation import generate

    device = default_device()
    with progress_bar(device_name(device)) as show:
        made = generate(
            model,
            images=images,
            key=key,
            out=out,
            layout=layout,
            threshold=threshold,
            seed=seed,
            device=device,
            on_progress=show,
        )
    for line in made.skipped_images:
        click.echo(f"Skipped: {one_line(line)}", err=True)
    click.echo(
        "\n".join(
            [f"Wrote {out}, on {device_name(device)}. Keep it secret.", *summarize(made.bundle).lines()]
        )
    )
