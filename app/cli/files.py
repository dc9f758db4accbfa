"""`import`, `backtest` and `baseline`"""

import shlex
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from faultwatch.app.cli import options

if TYPE_CHECKING:
    from faultwatch.app.importer import Report
    from faultwatch.app.inputs.files import File, Table

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)


def _opened(file: Path, timezone: str | None, **reading: Any) -> AbstractContextManager[File]:
    from faultwatch.app import limits
    from faultwatch.app.inputs.files import FileOptions, open_file

    chosen = FileOptions(timezone or "UTC", max_sensors=limits.SENSORS_AN_ASSET, **reading)
    return open_file(file, chosen)


def _describe(table: Table) -> None:
    from faultwatch.app.times import format_time

    click.echo(f"{table.readings:,} readings from {table.rows:,} rows")
    click.echo(f"First: {format_time(table.first)}\nLast:  {format_time(table.last)}")
    click.echo(f"Sensors ({len(table.sensors)}): {'; '.join(table.sensors)}")
    for note in table.notes:
        click.echo(f"Note: {note}")
    if table.lost:
        click.echo(f"{table.lost:,} rows cannot be stored. The first:", err=True)
        click.echo("\n".join(f"  {problem}" for problem in table.problems), err=True)


@contextmanager
def _progress(total: int, text: str) -> Iterator[Callable[[int], object]]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(text, total=total)
        yield lambda count: bar.advance(task, count)


@click.command("import")
@click.argument("file", type=_FILE)
@click.option("--asset", metavar="NAME")
@click.option("--asset-column", metavar="COLUMN", help="For many machines: it names each row's.")
@click.option("--type", "kind", metavar="NAME", help="Give them this type, which is made if new.")
@click.option("--healthy", is_flag=True, help="Pin this file as baseline, and monitor at once.")
@click.option("--dry-run", is_flag=True, help="Show how the file is read, and send nothing.")
@options.reading_a_file
@options.service
def import_file(
    file: Path,
    asset: str | None,
    kind: str | None,
    healthy: bool,
    dry_run: bool,
    timezone: str | None,
    url: str,
    token: str | None,
    **reading: Any,
) -> None:
    """Send an exported text file, workbook or Parquet file to a running service."""
    from faultwatch.app import importer
    from faultwatch.app.client import Client
    from faultwatch.app.errors import FaultwatchError

    if bool(asset) == bool(reading["asset_column"]):
        raise click.UsageError("Give --asset NAME, or --asset-column COLUMN for many machines.")
    client, lost = Client(url, token), 0

    def zone_of(name: str | None) -> str | None:
        try:
            return timezone or importer.timezone(client, name, kind)
        except FaultwatchError:
            if dry_run:  # which needs no service
                return None
            raise

    with _opened(file, zone_of(asset), **reading) as opened:
        zones = {name: zone_of(name) for name in opened.machines}
        for name in opened.machines:  # the whole file is checked before any of it is sent
            with opened.table(name, zones[name]) as table:
                click.echo(f"\n{name}:")
                _describe(table)
        for name in opened.machines or [asset or ""]:
            with opened.table(name, zones.get(name)) as table:
                if asset:
                    _describe(table)
                if dry_run:
                    return
                if kind:
                    importer.give_type(client, name, kind)
                with _progress(table.readings, "Importing") as advance:
                    labelled = bool(reading["labels"])
                    report = importer.send(client, table, name, healthy, labelled, advance)
                _summarise(report, table, name, healthy)
                lost += table.lost + report.counts["rejected"]
    if lost:
        raise click.ClickException(f"{lost:,} rows were not stored.")


def _summarise(report: Report, table: Table, asset: str, healthy: bool) -> None:
    from faultwatch.app.times import format_time

    counts = report.counts
    click.echo(
        f"Stored {counts['accepted']:,} readings; {counts['duplicates']:,} were there already; "
        f"{counts['replaced']:,} replaced other values."
        + f" Fault labels added: {counts['labels']}."
        * bool(counts["labels"])
    )
    for problem in report.problems:
        click.echo(f"  Rejected {problem}", err=True)
    if report.asset is None:
        return
    click.echo(
        f"{asset} is {report.asset['phase'].replace('_', ' ')}. {report.asset['waiting_for']}"
    )
    if report.model is None or not report.model["baseline"]:
        return
    ranges = report.model["baseline"]
    click.echo(
        "The baseline covers "
        + ", and ".join(f"{r['from'][:19]}Z to {r['to'][:19]}Z" for r in ranges)
        + "."
    )
    if healthy:
        return click.echo("That takes in the whole file, so none of it is flagged.")
    if counts["scored"]:
        share = counts["flagged"] / counts["scored"]
        click.echo(
            f"{counts['flagged']:,} of the file's {counts['scored']:,} scored readings are flagged ({share:.1%})."
        )
    wider = f"--add --from {format_time(table.first)} --to {format_time(table.last)}"
    click.echo(
        f"If the whole file is healthy, widen the baseline:\n"
        f"  faultwatch baseline --asset {shlex.quote(asset)} {wider}"
    )


@click.command()
@click.option("--asset", required=True, metavar="NAME")
@click.option("--from", "start", required=True, metavar="TIME")
@click.option("--to", "end", required=True, metavar="TIME")
@click.option("--add", is_flag=True, help="Keep the frozen baseline, and add to it.")
@options.service
def baseline(asset: str, start: str, end: str, add: bool, url: str, token: str | None) -> None:
    """Make a range of an asset's readings its baseline, and monitor from there."""
    from faultwatch.app.client import Client, path

    model = Client(url, token)(
        "POST", path("assets", asset, "models"), {"from": start, "to": end, "add": add}
    )
    click.echo(f"Model {model['version']} is active, fitted to {model['readings']:,} readings.")


@click.command()
@click.argument("file", type=_FILE)
@click.option(
    "--train-rows",
    type=click.IntRange(min=1),
    metavar="N",
    help="Take the first N readings as the baseline.",
)
@click.option(
    "--operator", is_flag=True, help="Simulate an operator who labels alarms from --labels."
)
@click.option(
    "--false-alarm-rate", type=click.FloatRange(1e-6, 0.5), default=0.001, show_default=True
)
@click.option("--out", type=_OUTPUT, metavar="CSV", help="Write time,score,outlier,alarm.")
@click.option("--plot", type=_OUTPUT, metavar="HTML", help="Draw the sensors, score and alarms.")
@options.reading_a_file
def backtest(
    file: Path,
    train_rows: int | None,
    operator: bool,
    false_alarm_rate: float,
    out: Path | None,
    plot: Path | None,
    **reading: Any,
) -> None:
    """Replay a file through the service's own logic, with no server."""
    from faultwatch.app import backtest as replaying
    from faultwatch.app import backtest_report as report
    from faultwatch.app.schemas import AssetSettings

    if operator and not reading["labels"]:
        raise click.UsageError("--operator needs --labels COLUMN, to know which alarms are faults.")
    for target in filter(None, (out, plot)):
        if not target.parent.is_dir() or target.resolve() == file.resolve():
            raise click.UsageError(
                f"Cannot write {target}: its folder is missing, or it is the input."
            )
    with _opened(file, untimed=True, **reading) as opened, opened.table() as table:
        _describe(table)
        with _progress(table.readings, "Replaying") as advance:
            settings = AssetSettings(false_alarm_rate=false_alarm_rate)
            result = replaying.run(table, train_rows, operator, settings, advance)
        click.echo("\n" + "\n".join(report.summary(result)))
        if out:
            report.write_csv(result, out)
        if plot:
            report.write_plot(result, table, plot)
