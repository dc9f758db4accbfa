"""Reproduces the two papers' results: python -m benchmarks.papers DATA_FOLDER"""

from pathlib import Path

import click
import sklearn
from threadpoolctl import threadpool_limits

from benchmarks import paper_grkneg, paper_multitask

IMAGES = Path(__file__).parent.parent / "docs" / "images"


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--only", type=click.Choice(["grkneg", "multitask"]), help="Run one paper alone.")
@click.option("--images", type=click.Path(path_type=Path), default=IMAGES, help="For the figures.")
def main(data: Path, only: str | None, images: Path) -> None:
    """Print GRKneg's Table III from DATA/grkneg, and draw the multi-task paper's figures."""
    # The fits are tiny and many: threads and repeated checks would take most of the time.
    with (
        threadpool_limits(1),
        sklearn.config_context(assume_finite=True, skip_parameter_validation=True),
    ):
        if only != "multitask":
            click.echo(paper_grkneg.table(data) + "\n")
        if only != "grkneg":
            click.echo(paper_multitask.figures(images))


if __name__ == "__main__":
    main()
