import click

from tripmark.progress import progress_bar


@click.command("demo")
@click.option(
    "--model", type=click.Path(exists=True, dir_okay=False), help="Your own ONNX file. It is not changed."
)
@click.option("--images", type=click.Path(exists=True, file_okay=False), help="Your own images.")
def command(model: str | None, images: str | None) -> None:
    """Train a tiny detector, watermark it, run the agent, change the weights, and hear the alert."""
    from tripmark_generator.demo.story import run_demo

    run_demo(model, images, click.echo, progress_bar)
