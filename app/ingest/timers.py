"""What happens because time passes: silence, merges that time out, and shelves that expire."""

import logging

import sqlalchemy as sa

from faultwatch.app.alarms import instruments
from faultwatch.app.alarms import records as alarms
from faultwatch.app.assets import records as assets
from faultwatch.app.db.database import Database, Tx
from faultwatch.app.db.tables import alarms as alarm_table
from faultwatch.app.db.tables import assets as table
from faultwatch.app.db.tables import labels
from faultwatch.app.errors import UnavailableError
from faultwatch.app.ingest.monitor import Monitor

log = logging.getLogger(__name__)

_AT_A_TIME = 50


class Timers:
    def __init__(self, db: Database) -> None:
        self._db = db
        # While we were down, assets could not reach us: that silence is not theirs.
        self._listening_since = db.clock()
        self._failed: list[int] = []  # assets that are left until the next step

    def step(self) -> None:
        self._failed = []
        try:
            self._unshelve()
            while self._visit():
                pass
        except UnavailableError:
            self._listening_since = self._db.clock()
            raise

    def _unshelve(self) -> None:
        with self._db.read() as tx:
            expired = tx.conn.scalar(
                sa.select(sa.exists().where(alarm_table.c.shelved_until <= tx.now))
            )
        if expired:
            with self._db.write() as tx:
                alarms.unshelve_expired(tx)

    def _visit(self) -> bool:
        with self._db.read() as tx:
            due = (self._silent(tx) | (table.c.pending_until <= tx.now)) & table.c.id.not_in(
                self._failed
            )
            ids = list(tx.conn.scalars(sa.select(table.c.id).where(due).limit(_AT_A_TIME)))
        self._attend(ids)
        return len(ids) == _AT_A_TIME

    def _attend(self, ids: list[int]) -> None:
        """They share a commit, but one asset's trouble is not the others'."""
        try:
            if ids:
                with self._db.write() as tx:
                    self._act(tx, ids)
        except UnavailableError:
            raise
        except Exception:
            if len(ids) == 1:
                log.exception("An asset's timers failed", extra={"asset_id": ids[0]})
                self._failed += ids
            for asset_id in ids if len(ids) > 1 else []:
                self._attend([asset_id])

    def _act(self, tx: Tx, ids: list[int]) -> None:
        locked = assets.load_many(tx, table.c.id.in_(ids), lock=True)
        silent = tx.conn.scalars(
            sa.select(table.c.id).where(table.c.id.in_(ids), self._silent(tx))
        ).all()
        for asset in locked:
            if asset.pending_until is not None and asset.pending_until <= tx.now:
                Monitor(tx, asset).settle(tx)
            if asset.id in silent:
                slots = [s.slot for s in asset.sensors if s.in_use and asset.state.samples[s.slot]]
                instruments.lapse(asset, tx.now)
                instruments.declare(tx, asset, "silent", slots, asset.last_time or tx.now)
                asset.patience = None
        assets.save(tx, *locked)

    def _silent(self, tx: Tx) -> sa.ColumnElement[bool]:
        maintenance = sa.exists().where(
            labels.c.asset_id == table.c.id,
            labels.c.kind == "ignore",
            labels.c.alarm_id.is_(None),
            labels.c.start_time <= tx.now,
            labels.c.end_time + table.c.patience >= tx.now,
        )
        overdue = table.c.seen + table.c.patience < tx.now
        return overdue & (table.c.patience < tx.now - self._listening_since) & ~maintenance
