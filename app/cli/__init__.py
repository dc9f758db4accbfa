"""The `faultwatch` command. Each subcommand imports what it needs as it runs, so --help is quick."""

import os
from typing import Any

import click

from faultwatch.app.cli import administration, files, serving, types
from faultwatch.app.errors import FaultwatchError


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        # Our matrices are small, and OpenBLAS reserves 32 MiB for each of its threads as NumPy loads.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        try:
            return super().invoke(ctx)
        except FaultwatchError as error:
            cause = f" ({str(error.__cause__).splitlines()[0]})" if error.__cause__ else ""
            raise click.ClickException(f"{error}{cause}") from None


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="faultwatch")
def main() -> None:
    """Sensor readings in, alarms out."""


for _command in (
    serving.serve,
    serving.demo,
    files.import_file,
    files.backtest,
    files.baseline,
    types.asset_type,
    administration.token,
    administration.notify,
    administration.backup,
):
    main.add_command(_command)
