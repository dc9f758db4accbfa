from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from faultwatch.app.db.database import Database
from faultwatch.app.db.schema import migrate
from faultwatch.app.db.tables import metadata
from faultwatch.app.errors import ConflictError


def test_the_migrations_match_the_tables(db):
    with db.read() as tx:
        assert compare_metadata(MigrationContext.configure(tx.conn), metadata) == []


def test_a_database_from_a_newer_release_is_refused_untouched(db):
    with db.write() as tx:
        tx.conn.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    db.close()
    before = db.path and db.path.read_bytes()
    with (
        closing(Database(db.location)) as again,
        pytest.raises(ConflictError, match="newer release"),
    ):
        migrate(again)
    assert before == (db.path and db.path.read_bytes())
