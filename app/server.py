"""Putting the service together, and serving it."""

import asyncio
import gc
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from urllib.parse import urlsplit

import sqlalchemy as sa
import uvicorn
from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from pydantic import SecretStr
from threadpoolctl import threadpool_limits

from faultwatch.app import dashboard
from faultwatch.app.api import (
    alarms,
    assets,
    destinations,
    influx,
    probes,
    problems,
    readings,
    report,
    setup,
    tokens,
    types,
)
from faultwatch.app.api.connections import TimedProtocol
from faultwatch.app.api.guard import Guard
from faultwatch.app.db import tables
from faultwatch.app.db.database import Database
from faultwatch.app.db.schema import migrate
from faultwatch.app.errors import InvalidError
from faultwatch.app.notifications.courier import Courier
from faultwatch.app.runtime import Runtime
from faultwatch.app.scoring import warm_up
from faultwatch.app.settings import Settings
from faultwatch.app.setup.uploads import Uploads

log = logging.getLogger(__name__)


def create_app(runtime: Runtime, sign_in_links: bool = False) -> Guard:
    settings = runtime.settings
    runtime.parts.append(Courier(runtime.db, settings.url))
    runtime.parts.append(uploads := Uploads(runtime))
    if settings.mqtt_url:
        from faultwatch.app.inputs.mqtt.subscriber import Subscriber

        runtime.parts.append(Subscriber(runtime))

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        running = runtime.run()
        yield
        await asyncio.to_thread(running.close)

    app = FastAPIOffline(
        title="Faultwatch",
        summary="Readings in, alarms out.",
        version=version("faultwatch"),
        lifespan=lifespan,
        redoc_url=None,
        redirect_slashes=False,
        swagger_ui_parameters={"validatorUrl": None},
        responses=problems.DECLARED,
        # Traces would carry the query, where InfluxDB's clients may put a token.
        telemetry=dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False),
    )
    app.state.runtime, app.state.sign_in_links = runtime, sign_in_links
    app.state.uploads, app.state.trial_lock = uploads, asyncio.Lock()
    for module in (
        readings,
        influx,
        alarms,
        report,
        assets,
        types,
        setup,
        destinations,
        tokens,
        probes,
    ):
        app.include_router(module.router)
    dashboard.install(app)
    problems.install(app)
    routes = {
        "/readings": readings.post_readings,
        "/write": influx.write,
        "/api/v2/write": influx.write,
        "/api/v3/write_lp": influx.write_3,
    }
    return Guard(app, routes, urlsplit(settings.url).path)


class Service:
    """Everything that can fail at start-up has done so once this is made."""

    def __init__(self, settings: Settings, link_token: str | None = None) -> None:
        """`link_token` is the demo's: an administrator's token that also signs in from a link."""
        self._socket = _listen(settings.host, settings.port)
        settings.port = self._socket.getsockname()[1]
        if link_token:
            settings.admin_token = SecretStr(link_token)
        self.settings = settings
        self.db = Database(settings.database)
        migrate(self.db)
        with self.db.read() as tx:
            has_models = tx.conn.scalar(sa.select(sa.exists().select_from(tables.models)))
        if has_models and not warm_up.is_compiled():  # their readings would have to wait for it
            log.warning("Compiling the scoring loops, once for this installation")
            warm_up.load()
        app = create_app(Runtime(self.db, settings), sign_in_links=bool(link_token))
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            server_header=False,
            ws="none",
            http=TimedProtocol,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=20,
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        # Our matrices are small: BLAS's own threads would only fight the server's for the cores.
        threadpool_limits(1)
        # Parsing a list makes thousands of short-lived objects, none of them in cycles.
        gc.freeze()
        gc.set_threshold(50_000, 20, 20)
        self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise InvalidError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Try another --port."
        ) from None
