"""Bringing a database up to this release, and copying a live one."""

import sqlite3
from contextlib import closing, suppress
from importlib.resources import files
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from faultwatch.app.db.database import Database
from faultwatch.app.errors import ConflictError, InvalidError

_MIGRATION_LOCK = 0x6661756C74  # "fault"
_OLDEST_SQLITE = (3, 35)  # for RETURNING
_OLDEST_POSTGRESQL = (10,)  # the oldest that psycopg supports


def alembic_config(connection: sa.Connection | None = None) -> Config:
    config = Config(attributes={"connection": connection})
    location = str(files("faultwatch.migrations"))
    config.set_main_option("script_location", location.replace("%", "%%"))
    return config


def migrate(db: Database) -> None:
    """Apply the migrations in one transaction. Replicas that start together take turns."""
    if db.path and sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise InvalidError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and Faultwatch needs 3.35 or later. "
            "Use a Python from `uv python install`, which brings its own, or PostgreSQL."
        )
    try:
        if db.path and not db.path.exists():
            db.path.parent.mkdir(parents=True, exist_ok=True)
            db.path.touch(mode=0o600)
        with db.write() as tx:
            if not tx.on_sqlite:
                _refuse_unfit(db, tx.conn)
                tx.conn.execute(sa.text("SET LOCAL lock_timeout = 0"))
                tx.conn.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            config = alembic_config(tx.conn)
            scripts = ScriptDirectory.from_config(config)
            found = MigrationContext.configure(tx.conn).get_current_revision()
            _refuse_unknown(db, found, scripts)
            command.upgrade(config, "head")
        if db.path:
            if found not in (None, scripts.get_current_head()):
                _shrink(db.path)
            with db.engine.connect() as conn:
                conn.exec_driver_sql("PRAGMA journal_mode=WAL")
    except (OSError, sa.exc.DBAPIError, sqlite3.DatabaseError) as error:
        raise InvalidError(f"Cannot use {db}: {getattr(error, 'orig', error)}") from None


def _refuse_unfit(db: Database, conn: sa.Connection) -> None:
    if (conn.dialect.server_version_info or ()) < _OLDEST_POSTGRESQL:
        raise InvalidError(f"{db} is older than PostgreSQL 10: upgrade it.")
    if (encoding := conn.scalar(sa.text("SHOW server_encoding"))) != "UTF8":
        raise InvalidError(
            f"{db} is in {encoding}, which cannot hold every name. Make one with `createdb -E UTF8 "
            "-T template0 --locale=C NAME`, and move any data there with pg_dump."
        )


def _shrink(path: Path) -> None:
    """Give back the space that an upgrade has freed. If there is no room to, SQLite reuses it later."""
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(path)) as connection:
        connection.execute("VACUUM")
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _refuse_unknown(db: Database, current: str | None, scripts: ScriptDirectory) -> None:
    if current and current not in {script.revision for script in scripts.walk_revisions()}:
        raise ConflictError(
            f"{db} was written by a newer release of Faultwatch (schema {current}), and has "
            "been left untouched. Upgrade Faultwatch, or restore a backup from this release."
        )


def backup(db: Database, target: Path) -> None:
    """Copy a SQLite database as of one moment, while the service goes on writing to it."""
    if not db.path:
        raise InvalidError("`backup` copies SQLite files. For PostgreSQL, use pg_dump.")
    if not db.path.is_file():
        raise InvalidError(f"There is no database at {db.path}. Name it with --database.")
    if target.exists():
        raise ConflictError(f"{target} exists already. Choose another name, or remove it.")
    partial = target.with_name(f"{target.name}.partial")
    try:
        partial.touch(mode=0o600)
        with closing(sqlite3.connect(db.path)) as source, closing(sqlite3.connect(partial)) as copy:
            source.backup(copy)
        partial.rename(target)
    except (OSError, sqlite3.Error) as error:
        partial.unlink(missing_ok=True)
        raise InvalidError(f"Cannot write {target}: {error}") from None
