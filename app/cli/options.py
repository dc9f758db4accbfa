"""Options that several commands share."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from faultwatch.app.errors import InvalidError

if TYPE_CHECKING:
    from faultwatch.app.settings import Settings

Decorator = Callable[[Any], Any]


def _together(*options: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


database = click.option(
    "--database",
    metavar="URL",
    help="A SQLite file or a postgresql:// URL. [default: faultwatch.db]",
)
service = _together(
    click.option(
        "--url", envvar="FAULTWATCH_URL", default="http://127.0.0.1:8000", show_default=True
    ),
    click.option(
        "--token",
        envvar=["FAULTWATCH_TOKEN", "FAULTWATCH_ADMIN_TOKEN"],
        help="Or set FAULTWATCH_TOKEN.",
    ),
)
reading_a_file = _together(
    click.option(
        "--timezone", metavar="ZONE", help="Of times with no offset, such as Europe/Berlin."
    ),
    click.option("--day-first/--month-first", default=None, help="How to read 01/02/2026."),
    click.option(
        "--labels", metavar="COLUMN", help="A column that marks faults, and is no sensor."
    ),
    click.option("--exclude", metavar="COLUMN", multiple=True, help="Leave this column out."),
    click.option("--time-column", metavar="COLUMN", help="Where several columns hold times."),
    click.option("--decimal", type=click.Choice([".", ","]), help="How to read 1.234."),
    click.option("--sheet", help="Of a workbook."),
    click.option("--spread", is_flag=True, help="For times that are coarser than the rows."),
    click.option("--encoding", help="Where it is neither Unicode nor Windows-1252."),
)


def settings(**given: Any) -> Settings:
    """The environment's settings, under those of the command line."""
    from pydantic import ValidationError

    from faultwatch.app.settings import Settings

    try:
        return Settings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        found = error.errors()[0]
        raise InvalidError(f"FAULTWATCH_{str(found['loc'][0]).upper()}: {found['msg']}.") from None
