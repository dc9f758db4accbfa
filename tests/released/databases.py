"""The databases that releases wrote, on SQLite as they were, or copied to PostgreSQL."""

import gzip
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa
from alembic import command

from faultwatch.app.db.database import Database
from faultwatch.app.db.schema import alembic_config

HERE = Path(__file__).parent


def restore(name, folder, database):
    """Put a released database at this location. PostgreSQL gets that release's schema, and its rows."""
    file = folder / "faultwatch.db"
    file.write_bytes(gzip.decompress((HERE / f"{name}.db.gz").read_bytes()))
    if database == str(file):
        return
    with (
        closing(Database(str(file))) as source,
        closing(Database(database)) as target,
        source.read() as old,
        target.write() as new,
    ):
        command.upgrade(alembic_config(new.conn), revision(old))
        theirs, ours = sa.MetaData(), sa.MetaData()
        theirs.reflect(old.conn), ours.reflect(new.conn)
        for table in ours.sorted_tables:
            rows = old.conn.execute(theirs.tables[table.name].select()).mappings().all()
            if rows and table.name != "alembic_version":
                new.conn.execute(table.insert(), [dict(row) for row in rows])
                if "id" in table.c:
                    sequence = sa.func.pg_get_serial_sequence(table.name, "id")
                    new.conn.execute(sa.select(sa.func.setval(sequence, sa.func.max(table.c.id))))


def revision(tx):
    return tx.column("SELECT version_num FROM alembic_version", ())[0]
