"""`token`, `notify` and `backup`"""

import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from faultwatch.app.cli import options
from faultwatch.app.errors import FaultwatchError

if TYPE_CHECKING:
    from faultwatch.app.db.database import Tx


@contextmanager
def _transaction(database: str | None) -> Iterator[Tx]:
    from faultwatch.app.db.database import Database
    from faultwatch.app.db.schema import migrate

    with closing(Database(options.settings(database=database).database)) as db:
        if db.path and not db.path.exists():
            if "FAULTWATCH_URL" in os.environ and not (
                database or "FAULTWATCH_DATABASE" in os.environ
            ):
                raise click.ClickException(
                    f"Tokens are made in the database itself, and there is none at {db}. "
                    "Run this where the service runs, or name its database with --database."
                )
            click.echo(f"Starting a new database at {db}. --database names another.", err=True)
        migrate(db)
        with db.write() as tx:
            yield tx


@click.group()
def token() -> None:
    """Create, list and revoke tokens. These work on the database itself."""


@token.command("create")
@click.argument("name", required=False)
@click.option("--name", "named", hidden=True)
@click.option(
    "--role",
    type=click.Choice(["ingest", "viewer", "operator", "admin"]),
    default="viewer",
    show_default=True,
)
@click.option("--asset", multiple=True, help="Limit an ingest token to this asset.")
@options.database
def create_token(
    name: str | None, named: str | None, role: str, asset: tuple[str, ...], database: str | None
) -> None:
    """Print a new token. It is not shown again."""
    from faultwatch.app import tokens

    with _transaction(database) as tx:
        secret = tokens.create(tx, name or named or "", role, asset)
    click.echo(secret)


@token.command("list")
@options.database
def list_tokens(database: str | None) -> None:
    """Show names and roles."""
    from faultwatch.app import tokens
    from faultwatch.app.times import format_time

    with _transaction(database) as tx:
        for row in tokens.listing(tx):
            click.echo(
                f"{row.name:24} {row.role:9} {format_time(row.created)[:10]}  {', '.join(row.assets)}".rstrip()
            )


@token.command("revoke")
@click.argument("name")
@options.database
def revoke_token(name: str, database: str | None) -> None:
    """End a token, and the dashboard sessions that it opened."""
    from faultwatch.app import tokens

    with _transaction(database) as tx:
        tokens.revoke(tx, name)
    time.sleep(tokens.CACHE_SECONDS)  # by then every server has forgotten it
    click.echo(f"Revoked {name}.")


@click.group()
def notify() -> None:
    """Set where alarms are sent. These need an administrator's token."""


def _call(url: str, token: str | None, method: str, *segments: str, body: Any = None) -> Any:
    from faultwatch.app.client import Client, path

    return Client(url, token)(method, path("destinations", *segments), body)


@notify.command("add")
@click.argument("name")
@click.argument("kind", type=click.Choice(["webhook", "alertmanager", "apprise"]))
@click.argument("address")
@click.option("--area", "areas", multiple=True, help="Only this area's alarms.")
@click.option("--min-priority", type=click.Choice(["low", "medium", "high"]))
@click.option(
    "--unacknowledged-for", type=float, metavar="SECONDS", help="Only what nobody answers."
)
@options.service
def add_destination(
    name: str, kind: str, address: str, url: str, token: str | None, **routing: Any
) -> None:
    """Add a destination."""
    added = _call(url, token, "POST", body={"name": name, "kind": kind, "url": address, **routing})
    click.echo(f"Added {name}. Try it with: faultwatch notify test {name}")
    if added["secret"]:
        click.echo(f"Its signing secret, shown only this once: {added['secret']}")


@notify.command("list")
@options.service
def list_destinations(url: str, token: str | None) -> None:
    """Show destinations, with what is queued and the last error."""
    for item in _call(url, token, "GET")["items"]:
        state = f"{item['queued']} queued" if item["enabled"] else "disabled"
        click.echo(
            f"{item['name']:20} {item['kind']:13} {item['url']}  {state}  {item['error'] or ''}".rstrip()
        )


@notify.command("test")
@click.argument("name", required=False)
@options.service
def test_destination(name: str | None, url: str, token: str | None) -> None:
    """Send a test message to one destination, or to each."""
    names = [name] if name else [item["name"] for item in _call(url, token, "GET")["items"]]
    if not names:
        raise click.ClickException(
            "There is no destination yet: `faultwatch notify add` makes one."
        )
    failures = []
    for each in names:
        try:
            _call(url, token, "POST", each, "test")
            click.echo(f"Delivered to {each}.")
        except FaultwatchError as error:
            failures.append(str(error))
    if failures:
        raise click.ClickException("\n".join(failures))


@notify.command("remove")
@click.argument("name")
@options.service
def remove_destination(name: str, url: str, token: str | None) -> None:
    """Remove a destination, with whatever is queued for it."""
    _call(url, token, "DELETE", name)
    click.echo(f"Removed {name}.")


@click.command()
@click.argument("file", required=False, type=click.Path(dir_okay=False, path_type=Path))
@options.database
def backup(file: Path | None, database: str | None) -> None:
    """Copy a SQLite database to FILE, safely, while the service runs."""
    from faultwatch.app.db import schema
    from faultwatch.app.db.database import Database

    target = file or Path(f"faultwatch-{datetime.now(UTC):%Y%m%d-%H%M%S}.db")
    schema.backup(Database(options.settings(database=database).database), target)
    click.echo(f"Wrote {target}. To restore, serve it with --database.")
