"""Connections and transactions, alike on SQLite and PostgreSQL."""

import logging
import os
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import orjson
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from faultwatch.app.db.tables import heartbeat
from faultwatch.app.errors import InvalidError, UnavailableError
from faultwatch.app.times import Clock, system_clock

log = logging.getLogger(__name__)

SYSTEM = "faultwatch"
# Telegraf gives up on a request after five seconds; it should have its 503 by then.
LOCK_SECONDS = 3
# SQLite syncs a log that it writes over again far sooner than one that grows. So small commits
# start it afresh by their number, and large ones, which repeat their pages, only by its size.
CHECKPOINT_COMMITS = 100
IDLE_LOG_BYTES = 2**20
# The second is so that a replica that freezes does not keep its assets locked.
_TIMEOUTS = (
    f"SELECT set_config('lock_timeout', '{LOCK_SECONDS}s', %(local)s), "
    "set_config('idle_in_transaction_session_timeout', '120s', %(local)s)"
)


@dataclass(slots=True)
class Tx:
    """One transaction: its connection, the time at which it began, and who asked for it."""

    conn: sa.Connection
    now: int
    actor: str = SYSTEM

    @property
    def on_sqlite(self) -> bool:
        return self.conn.dialect.name == "sqlite"

    def insert(self, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
        """An INSERT that takes ON CONFLICT."""
        return sqlite.insert(table) if self.on_sqlite else postgresql.insert(table)

    def run(self, sql: str, parameters: tuple[Any, ...] | list[tuple[Any, ...]]) -> Any:
        """Plain SQL with ? marks, for hot paths. A list holds many sets of parameters.

        Returns the driver's own cursor, since SQLAlchemy's work would cost more than the query.
        """
        cursor = self.conn.connection.cursor()
        execute = cursor.executemany if isinstance(parameters, list) else cursor.execute
        execute(sql if self.on_sqlite else sql.replace("?", "%s"), parameters)
        return cursor

    def column(self, sql: str, parameters: tuple[Any, ...]) -> list[Any]:
        return [row[0] for row in self.run(sql, parameters)]

    def append(self, table: sa.Table, rows: Sequence[tuple[Any, ...]]) -> None:
        """Insert whole rows by the database's fastest way."""
        if not self.on_sqlite and len(rows) >= 20:
            return self._copy(table, rows)
        # Many rows a statement, since the driver takes the interpreter's lock back after each.
        # Few sizes, so that the statements stay prepared.
        # OR FAIL spares SQLite a journal for each statement: the transaction is given up anyway.
        insert = f"INSERT {'OR FAIL' * self.on_sqlite} INTO {table.name} VALUES"
        marks, done = f"({','.join('?' * len(rows[0]))})", 0
        for size in (1000, 200, 40, 8, 4, 2, 1):
            while len(rows) - done >= size:
                sql = f"{insert} {','.join([marks] * size)}"
                self.run(sql, tuple(chain.from_iterable(rows[done : done + size])))
                done += size

    def _copy(self, table: sa.Table, rows: Iterable[tuple[Any, ...]]) -> None:
        cursor: Any = self.conn.connection.cursor()
        with cursor, cursor.copy(f"COPY {table.name} FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types([c.type.compile(self.conn.dialect).lower() for c in table.c])
            for row in rows:
                copy.write_row(row)


class Database:
    def __init__(self, location: str, clock: Clock = system_clock, durable: bool = True) -> None:
        """`location` is a URL or the path of a SQLite file. Only scratch data is not `durable`."""
        self.url = _url(location)
        self.clock = clock
        self.path = Path(self.url.database or "") if self.url.drivername == "sqlite" else None
        self._durable = durable
        self._failed = False
        self.catch_up: Callable[[], None] = lambda: None  # folds the journal, where there is one
        self._writes = self._writes_when_tidied = 0
        self._writing = threading.Lock()
        self._writer: sa.Connection | None = None
        self.engine = self._sqlite_engine() if self.path else self._postgres_engine()

    def __str__(self) -> str:
        return str(self.path or self.url.set(query={}).render_as_string(hide_password=True))

    @property
    def location(self) -> str:
        return self.url.render_as_string(hide_password=False)

    @contextmanager
    def read(self, current: bool = True) -> Iterator[Tx]:
        """A consistent view that holds up no writer. Unless it is `current`, it may lack the last
        second's calm readings, which are still in the journal."""
        if current:
            self.catch_up()
        with self._transaction(self.engine.connect, "BEGIN", "REPEATABLE READ") as conn:
            yield Tx(conn, self.clock())

    @contextmanager
    def write(
        self,
        actor: str = SYSTEM,
        current: bool = True,
        on_failure: Callable[[], None] = lambda: None,
    ) -> Iterator[Tx]:
        """On SQLite, `on_failure` is called before any other thread can write."""
        if current:
            self.catch_up()
        with self._turn():
            try:
                connect = self._sqlite_writer if self.path else self.engine.connect
                with self._transaction(connect, "BEGIN IMMEDIATE") as conn:
                    yield Tx(conn, self.clock(), actor)
            except BaseException:
                on_failure()
                raise

    def version(self, tx: Tx) -> tuple[int, int] | None:
        """The number of our own writes so far, and a number that changes when another process
        writes. None on PostgreSQL, where there is no telling."""
        return (self._writes, tx.column("PRAGMA data_version", ())[0]) if self.path else None

    def probe(self) -> None:
        """Raise UnavailableError unless a write commits. A full disk still answers reads."""
        with self.write(current=False) as tx:
            tx.conn.execute(heartbeat.delete())
            # Enough to need new pages, after a failure: old ones can be rewritten on a full disk.
            tx.conn.execute(
                heartbeat.insert().values(data=os.urandom(2**18 if self._failed else 8))
            )
        self._failed = False

    def tidy(self) -> None:
        """Give back the disk that SQLite's log took, if nothing was written since the last call."""
        log_file = Path(f"{self.path}-wal")
        idle, self._writes_when_tidied = self._writes == self._writes_when_tidied, self._writes
        if idle and self.path and log_file.exists() and log_file.stat().st_size > IDLE_LOG_BYTES:
            # With no timeout it gives way to any reader or writer, and tries again next time.
            with suppress(sqlite3.Error), closing(sqlite3.connect(self.path, timeout=0)) as own:
                own.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        with self._writing:
            self._drop_writer()
        self.engine.dispose()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """SQLite's own wait for its lock polls with long sleeps, so our threads queue here first."""
        if not self.path:
            yield
            return
        if not self._writing.acquire(timeout=LOCK_SECONDS):
            raise UnavailableError("The database is busy. Nothing was stored: try again.")
        try:
            yield
        finally:
            self._writes += 1
            self._writing.release()

    @contextmanager
    def _sqlite_writer(self) -> Iterator[sa.Connection]:
        """SQLite has one writer at a time, so one connection is kept for them, with its cache."""
        try:
            conn = self._writer = self._writer or self.engine.connect()
            yield conn
            if not (self._writes + 1) % CHECKPOINT_COMMITS:
                with suppress(sqlite3.Error):  # the commit stands, whatever becomes of this
                    conn.connection.cursor().execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        except BaseException:
            self._drop_writer()
            raise

    def _drop_writer(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            writer.close()

    @contextmanager
    def _transaction(
        self, connect: Any, begin: str, isolation: Any = None
    ) -> Iterator[sa.Connection]:
        driver = self.engine.dialect.loaded_dbapi
        try:
            with connect() as conn:
                if isolation and not self.path:
                    conn.execution_options(isolation_level=isolation)
                with conn.begin():
                    if self.path:
                        conn.connection.cursor().execute(begin)
                    yield conn
        except (sa.exc.DBAPIError, sa.exc.TimeoutError, driver.Error) as error:
            cause = getattr(error, "orig", error)
            read_only = getattr(cause, "sqlstate", None) == "25006"  # a standby, after a failover
            outages = (driver.OperationalError, driver.InterfaceError, sa.exc.TimeoutError)
            if not (read_only or isinstance(cause, outages)):
                raise
            self._failed = True
            self.engine.dispose()
            reason = str(cause).partition("\n")[0]
            log.warning("The database is unavailable", extra={"cause": reason})
            raise UnavailableError(
                "The database is unavailable (stopped, locked or full). Try again shortly."
            ) from cause

    def _engine(self, **connect_args: Any) -> sa.Engine:
        return sa.create_engine(
            self.url,
            connect_args=connect_args,
            pool_size=8,
            max_overflow=8 if not self.path else 40,
            pool_timeout=LOCK_SECONDS,
            pool_use_lifo=True,
            hide_parameters=True,
            json_serializer=lambda value: to_json(value).decode(),
            json_deserializer=orjson.loads,
        )

    def _sqlite_engine(self) -> sa.Engine:
        engine = self._engine(timeout=LOCK_SECONDS, isolation_level=None)

        @sa.event.listens_for(engine, "connect")
        def configure(connection: sqlite3.Connection, _: object) -> None:
            connection.execute(f"PRAGMA synchronous={'FULL' if self._durable else 'OFF'}")
            connection.execute("PRAGMA foreign_keys=ON")
            connection.execute("PRAGMA cache_size=-16000")
            connection.execute("PRAGMA wal_autocheckpoint=15000")
            connection.execute("PRAGMA journal_size_limit=67108864")

        return engine

    def _postgres_engine(self) -> sa.Engine:
        try:
            engine = self._engine(
                connect_timeout=LOCK_SECONDS, tcp_user_timeout=15_000, client_encoding="utf8"
            )
        except ModuleNotFoundError:
            raise InvalidError(
                "PostgreSQL needs the `postgres` extra: install Faultwatch with [postgres]."
            ) from None

        @sa.event.listens_for(engine, "connect")
        def configure(connection: Any, _: object) -> None:
            # A pooler such as PgBouncer makes up a process id. It may hand each transaction to
            # another session, so nothing can be prepared or set for longer than one.
            [process] = connection.execute("SELECT pg_backend_pid()").fetchone()
            if process == connection.info.backend_pid:
                connection.execute(_TIMEOUTS, {"local": False})
            else:
                connection.prepare_threshold = None
            connection.commit()

        @sa.event.listens_for(engine, "begin")
        def configure_pooled(conn: sa.Connection) -> None:
            connection: Any = conn.connection.driver_connection
            if connection.prepare_threshold is None:
                connection.execute(_TIMEOUTS, {"local": True})

        return engine


def to_json(value: object) -> bytes:
    """JSON from dataclasses and arrays too. NaN and the infinities become null."""
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)


def _url(location: str) -> sa.URL:
    cure = "Give the path of a SQLite file, or postgresql://USER:PASSWORD@HOST/NAME."
    try:
        url = (
            sa.make_url(location)
            if "://" in location
            else sa.URL.create("sqlite", database=location)
        )
    except sa.exc.ArgumentError, ValueError:
        raise InvalidError(f"The database URL cannot be read. {cure}") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise InvalidError(f"That kind of database is not supported. {cure}")
    return sa.URL.create("sqlite", database=str(Path(url.database or "").expanduser().resolve()))
