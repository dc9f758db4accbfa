"""Real processes for tests and benchmarks: the service, and the programs around it."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import httpx
import psycopg
import pytest

from tests.plant import Api

TOKEN = "test-admin-token"
FAULTWATCH = [sys.executable, "-c", "from faultwatch.app.cli import main; main()"]


def require(*names):
    """The path of a program. CI installs them all, so there a missing one is a failure."""
    debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    search = os.pathsep.join([*debian, os.environ["PATH"], "/usr/sbin"])
    for name in names:
        if found := shutil.which(name, path=search):
            return found
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(check, seconds=60):
    """Wait until `check` gives something true, and return it."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if result := check():
                return result
        except (httpx.TransportError, ConnectionError) as error:
            result = error
        assert time.monotonic() < deadline, f"gave up waiting; last saw {result!r}"
        time.sleep(0.05)


def listening(port):
    socket.create_connection(("127.0.0.1", port), 1).close()
    return True


def environment(**settings):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("FAULTWATCH_")}
    return inherited | {
        f"FAULTWATCH_{k.upper()}": str(v) for k, v in settings.items() if v is not None
    }


def command(*arguments, **settings):
    run = [*FAULTWATCH, *map(str, arguments)]
    return subprocess.run(
        run, env=environment(**settings), capture_output=True, text=True, timeout=300
    )


class Program:
    """A server process on loopback that can be stopped, killed and started again."""

    def __init__(self, arguments, port, log, **popen):
        self.arguments, self.port, self.log, self.popen = (
            list(map(str, arguments)),
            port,
            log,
            popen,
        )
        self.url = f"http://127.0.0.1:{port}"
        self.process = None

    def launch(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self.arguments, stdout=log, stderr=log, **self.popen)
        return self

    def wait(self):
        eventually(lambda: self.process.poll() is not None or self.ready())
        assert self.process.poll() is None, self.log.read_text()
        return self

    def ready(self):
        return listening(self.port)

    def start(self):
        return self.launch().wait()

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        try:
            return self.process.wait(40)
        finally:
            self.process.kill()

    def kill(self):
        self.stop(signal.SIGKILL)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


class Server(Program):
    """`faultwatch serve`. Keywords are settings; `api` is a client with the administrator's token."""

    def __init__(self, folder, database=None, program=FAULTWATCH, **settings):
        port = free_port()
        self.database = str(database or folder / "faultwatch.db")
        self.settings = {"admin_token": TOKEN, "database": self.database, **settings}
        log = folder / f"server-{port}.log"
        super().__init__(
            [*program, "serve", "--port", port],
            port,
            log,
            env=environment(**self.settings),
            cwd=folder,
        )
        self.api = Api(
            httpx.Client(
                base_url=self.url, headers={"authorization": f"Bearer {TOKEN}"}, timeout=120
            )
        )

    def ready(self):
        return self.api.http.get("/health").is_success

    def command(self, *arguments):
        return command(*arguments, url=self.url, token=TOKEN, database=self.database)

    def token(self, name, role, *more):
        return self.command("token", "create", name, "--role", role, *more).stdout.strip()


class Postgres(Program):
    def __init__(self, *options):
        initdb, port = require("initdb"), free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="faultwatch-pg-"))
        user = (
            {"user": "postgres"} if os.name == "posix" and os.geteuid() == 0 else {}
        )  # it refuses root
        if user:
            shutil.chown(self.folder, "postgres")
        data = self.folder / "data"
        setup = [initdb, "-D", data, "-U", "faultwatch", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(setup, check=True, capture_output=True, cwd=self.folder, **user)
        run = [
            Path(initdb).with_name("postgres"),
            "-D",
            data,
            "-h",
            "127.0.0.1",
            "-p",
            port,
            "-k",
            "",
            *options,
        ]
        super().__init__(run, port, self.folder / "log", cwd=self.folder, **user)

    def address(self, name="postgres"):
        return f"postgresql://faultwatch@127.0.0.1:{self.port}/{name}"

    def ready(self):
        try:
            psycopg.connect(self.address()).close()
        except psycopg.OperationalError:
            return False
        return True

    def new_database(self, options=""):
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.address(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return self.address(name)

    def __exit__(self, *_):
        self.stop(signal.SIGQUIT)
        shutil.rmtree(self.folder)
