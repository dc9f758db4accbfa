"""`serve` and `demo`"""

import secrets
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path

import click

from faultwatch.app.cli import options

_CURL = (
    "  curl {url}/readings -H 'Authorization: Bearer {token}' -H 'Content-Type: application/json' "
    """-d '{{"asset": "pump-1", "values": {{"pressure": 3.1, "current": 11.8}}}}'"""
)


@click.command()
@click.option("--host", help="[default: 127.0.0.1]")
@click.option("--port", type=int, help="[default: 8000]")
@options.database
def serve(host: str | None, port: int | None, database: str | None) -> None:
    """Run the API, the dashboard and the trainer."""
    from faultwatch.app import logs, server, tokens

    settings = options.settings(host=host, port=port, database=database)
    logs.configure(settings.log_level)
    service = server.Service(settings)
    click.echo(f"Faultwatch is at {settings.url}\nDatabase: {service.db}")
    if settings.admin_token is None:
        with service.db.write() as tx:
            token = tokens.create_first(tx)
        if token:
            click.echo(f"\nThe administrator's token, shown only this once:\n\n  {token}\n")
            click.echo(f"Send a first reading:\n\n{_CURL.format(url=settings.url, token=token)}\n")
    # uvicorn shuts down on a signal and then raises it again: that is a clean end.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))
    service.run()


@click.command()
@click.option("--port", type=int, help="[default: 8000, or any that is free]")
@click.option("--exit", "leave", is_flag=True, help="Stop when the story ends.")
def demo(port: int | None, leave: bool) -> None:
    """Judge a simulated plant, on a throw-away database."""
    from faultwatch.app import logs, server
    from faultwatch.app.client import Client
    from faultwatch.app.demo import Plant, tell_story
    from faultwatch.app.errors import InvalidError
    from faultwatch.app.settings import Settings

    logs.configure("error")
    token = f"fw_{secrets.token_urlsafe(24)}"
    port = options.settings(port=port).port
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="faultwatch-demo-") as folder:

        def start(port: int) -> server.Service:
            # Built without the environment, so that the demo touches no real broker or database.
            settings = Settings.model_construct(port=port, database=str(Path(folder, "demo.db")))
            return server.Service(settings, link_token=token)

        try:
            service = start(port)
        except InvalidError:
            service = start(0)
        thread = threading.Thread(target=service.run, daemon=True)
        thread.start()
        url = service.settings.url
        link = f"{url}/sign-in?token={token}"
        try:
            click.echo(f"Follow it on the dashboard: {link}\n")
            plant = Plant(Client(url, token))
            started = time.monotonic()
            tell_story(plant, click.echo)
            click.echo(
                f"\nThat took {time.monotonic() - started:.0f} seconds. Label the alarm yourself: {link}"
            )
            if not leave:
                click.echo("The plant keeps running. Ctrl-C stops it, and removes its database.")
                plant.keep_running()
        except KeyboardInterrupt:
            pass
        finally:
            service.stop()
            thread.join()
