"""The whole application in this process, on both databases, with a clock that tests move."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from fastapi.testclient import TestClient

from faultwatch.app.db.database import Database
from faultwatch.app.db.schema import migrate
from faultwatch.app.ingest.timers import Timers
from faultwatch.app.runtime import Runtime
from faultwatch.app.scoring import warm_up
from faultwatch.app.server import create_app
from faultwatch.app.settings import Settings
from faultwatch.app.training import workers
from tests.harness import TOKEN
from tests.plant import START, Api, Pump


class Clock:
    def __init__(self):
        self.seconds = START + 30 * 86400

    def __call__(self):
        return int(self.seconds * 1_000_000)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def db(database, clock):
    with closing(Database(database, clock, durable=False)) as opened:
        migrate(opened)
        yield opened


@pytest.fixture
def api(db, monkeypatch):
    # A thread stands in for the trainer's processes, which tests/processes covers.
    monkeypatch.setattr(workers.Workers, "_processes", lambda self: ThreadPoolExecutor(1))
    monkeypatch.setattr(
        workers.Workers, "reset", lambda self: self._executor and self._executor.shutdown()
    )
    warm_up.load()
    runtime = Runtime(db, Settings.model_validate({"admin_token": TOKEN}))
    app = create_app(runtime)
    runtime.parts = [
        runtime.trainer,
        runtime.writer,
        runtime.members,
    ]  # tests step the others themselves
    with TestClient(app, headers={"authorization": f"Bearer {TOKEN}"}) as http:
        yield Api(http)


@pytest.fixture
def wait(db, clock):
    """Let the server's time pass."""

    def wait(seconds):
        clock.seconds += seconds
        timers.step()

    clock.seconds, now = START - 86400, clock.seconds
    timers = Timers(db)
    clock.seconds = now
    return wait


@pytest.fixture
def pump(api):
    """A pump that is being monitored."""
    pump = Pump()
    api.baseline(pump)
    return pump
