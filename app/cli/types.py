"""`type`"""

import json
from typing import IO, Any

import click

from faultwatch.app.cli import options


@click.group("type")
def asset_type() -> None:
    """Types: what assets of one kind have in common. Changes need an administrator's token."""


def _call(url: str, token: str | None, method: str, *segments: str, body: Any = None) -> Any:
    from faultwatch.app.client import Client, path

    return Client(url, token)(method, path(*segments), body)


@asset_type.command("set")
@click.argument("name")
@click.option("--from-asset", metavar="NAME", help="Take its settings and sensors, and add it.")
@click.option("--file", type=click.File("rb"), help="JSON, as `type show` prints it.")
@options.service
def set_type(
    name: str, from_asset: str | None, file: IO[bytes] | None, url: str, token: str | None
) -> None:
    """Create a type, or replace all that it holds."""
    if not (from_asset or file):
        raise click.UsageError("Give --from-asset NAME, or --file FILE.")
    try:
        body = dict(json.load(file)) if file else {}
    except (ValueError, TypeError) as error:
        raise click.ClickException(f"The file is not a JSON object: {error}") from None
    made = _call(url, token, "PUT", "types", name, body=body | {"from_asset": from_asset})
    click.echo(f"{name} has {len(made['features'])} sensors. Its members: {made['members']}.")


@asset_type.command("list")
@options.service
def list_types(url: str, token: str | None) -> None:
    """Show each type's number of members, and its sensors."""
    for item in _call(url, token, "GET", "types")["items"]:
        sensors = "; ".join(sensor["name"] for sensor in item["features"])
        click.echo(f"{item['name']:24} {item['members']:>5}  {sensors}".rstrip())


@asset_type.command("show")
@click.argument("name")
@options.service
def show_type(name: str, url: str, token: str | None) -> None:
    """Print a type as JSON, to edit and give to `type set --file`."""
    click.echo(json.dumps(_call(url, token, "GET", "types", name), indent=2))


@asset_type.command("add")
@click.argument("name")
@click.argument("assets", nargs=-1, required=True)
@options.service
def add_members(name: str, assets: tuple[str, ...], url: str, token: str | None) -> None:
    """Give assets this type. They need not exist yet."""
    for asset in assets:
        _call(url, token, "PATCH", "assets", asset, body={"type": name})
        click.echo(f"{asset} is of the type {name}.")


@asset_type.command("delete")
@click.argument("name")
@options.service
def delete_type(name: str, url: str, token: str | None) -> None:
    """Delete a type. Its members stay as they are."""
    _call(url, token, "DELETE", "types", name)
    click.echo(f"Deleted {name}.")
