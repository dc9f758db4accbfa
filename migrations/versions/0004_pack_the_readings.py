"""Move readings and their summaries into compressed chunks, and add the journal."""

import logging
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson
import sqlalchemy as sa
from alembic import op

from faultwatch.app.db import rows as stored
from faultwatch.app.db.database import Tx
from faultwatch.app.db.encoding import Rows
from faultwatch.app.times import EARLIEST

revision = "0004"
down_revision = "0003"

log = logging.getLogger("faultwatch.migrations")

PAGE_CELLS = 300_000


def upgrade() -> None:
    chunks = op.create_table(
        "chunks",
        sa.Column("asset_id", sa.Integer(), nullable=False),
        sa.Column("last_time", sa.BigInteger(), nullable=False),
        sa.Column("first_time", sa.BigInteger(), nullable=False),
        sa.Column("readings", sa.Integer(), nullable=False),
        sa.Column("score", sa.Double(), nullable=True),
        sa.Column("summary", sa.LargeBinary(), nullable=True),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("asset_id", "last_time", name="pk_chunks"),
    )
    op.create_table(
        "journal",
        sa.Column(
            "id",
            sa.BigInteger().with_variant(sa.Integer(), "sqlite"),
            autoincrement=False,
            nullable=False,
        ),
        sa.Column("sensors", sa.Text(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_journal"),
    )
    tx = Tx(op.get_bind(), 0)
    if not tx.on_sqlite:  # it is compressed already
        op.execute("ALTER TABLE chunks ALTER COLUMN data SET STORAGE EXTERNAL")
    for table in ("models", "outbox"):
        op.add_column(table, sa.Column("permanent", sa.Boolean(), nullable=True))
        op.execute(f"UPDATE {table} SET permanent = TRUE")

    assets = tx.run("SELECT id, readings FROM assets ORDER BY id", ()).fetchall()
    total, moved, reported = sum(readings for _, readings in assets), 0, 0.0
    for asset_id, _ in assets:
        packed_until = EARLIEST - 1
        for rows in _pages(tx, asset_id):
            if time.monotonic() - reported > 2:
                log.warning("Upgrading the database: %d of %d readings moved", moved, total)
                reported = time.monotonic()
            tx.append(chunks, stored.records(asset_id, rows, pack=True))
            moved, packed_until = moved + len(rows), rows.times.item(-1)
        state = orjson.loads(
            bytes(tx.column("SELECT state FROM assets WHERE id = ?", (asset_id,))[0])
        )
        state |= {"summarised": packed_until, "unsummarised": 0}
        tx.run("UPDATE assets SET state = ? WHERE id = ?", (orjson.dumps(state), asset_id))
    op.drop_table("summaries")
    op.drop_table("readings")


def _pages(tx: Tx, asset_id: int) -> Iterator[Rows]:
    width = tx.column("SELECT count(*) FROM features WHERE asset_id = ?", (asset_id,))[0]
    size = max(PAGE_CELLS // max(width, 8) // stored.CHUNK, 1) * stored.CHUNK
    sql = "SELECT time, present, data, score, model FROM readings WHERE asset_id = ? AND time > ?"
    after = EARLIEST - 1
    while found := tx.run(f"{sql} ORDER BY time LIMIT ?", (asset_id, after, size)).fetchall():
        yield _decode(found, width)
        after = found[-1][0]


def _decode(records: list[Any], width: int) -> Rows:
    """A row has a bitmap of its sensors' slots, lowest bit first, and their values as float64."""
    times, maps, data, scores, models = zip(*records, strict=True)
    bitmaps = np.array(maps, dtype=f"S{(width + 7) // 8}").view(np.uint8).reshape(len(times), -1)
    present = np.unpackbits(bitmaps, axis=1, count=width, bitorder="little").view(bool)
    values = np.full(present.shape, np.nan)
    values[present] = np.frombuffer(b"".join(data), "<f8")
    return Rows(np.array(times, np.int64), values, np.array(scores, float), np.array(models, float))
