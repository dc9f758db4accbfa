"""The one way in: store a batch, score it, update alarms and queue what follows, in one commit."""

from collections import OrderedDict
from collections.abc import Callable

import numpy as np
import sqlalchemy as sa

from faultwatch.app import limits
from faultwatch.app.arrays import Floats
from faultwatch.app.assets import records as assets
from faultwatch.app.db import rows as stored
from faultwatch.app.db.database import Database, Tx
from faultwatch.app.db.rows import Record
from faultwatch.app.db.tables import assets as table
from faultwatch.app.errors import TooLargeError
from faultwatch.app.ingest import express
from faultwatch.app.ingest.batch import NO_TIME, Batch, Outcome, Series
from faultwatch.app.ingest.monitor import Monitor
from faultwatch.app.times import SECOND, Times, format_time


class Ingest:
    """Not for two threads at once: the service calls it from the writer's alone."""

    def __init__(self, db: Database, future_seconds: float = 600, cache_mb: float = 700) -> None:
        """Assets beyond `cache_mb` are read again when they next report."""
        self._cache_bytes = cache_mb * 1e6
        self.db = db
        self.future = int(future_seconds * SECOND)
        self.training_due = False
        self._monitors: OrderedDict[str, Monitor] = OrderedDict()

    def __call__(self, batch: Batch, storing: Callable[[], None] = lambda: None) -> Outcome:
        """`storing` is called when all that is left is the database's work."""
        outcome = Outcome.of(batch)
        grouped = self._timely(batch, outcome)
        if len(grouped) > limits.ASSETS_A_REQUEST:
            raise TooLargeError(f"The limit is {limits.ASSETS_A_REQUEST:,} assets a request.")
        if not grouped:
            return outcome
        try:
            with self.db.write() as tx:
                monitors = self._lock(tx, list(grouped))
                live = [] if batch.history else monitors
                records, done = express.take(tx, live, grouped, outcome)
                for monitor in monitors:
                    if monitor not in done:
                        parts = grouped[monitor.asset.name]
                        records += _take(tx, monitor, parts, outcome, batch.history)
                assets.save(tx, *(monitor.asset for monitor in monitors))
                storing()
                stored.append(tx, records)
        except BaseException:
            for name in grouped:  # they have moved on, and the database has not
                self._monitors.pop(name, None)
            raise
        self.training_due = any(monitor.asset.training for monitor in monitors)
        return outcome

    def _timely(self, batch: Batch, outcome: Outcome) -> dict[str, list[Series]]:
        """The batch by asset, without readings from the future."""
        grouped = batch.by_asset()
        now = self.db.clock()
        latest = now + self.future
        if all(max(series.times.tolist()) <= latest for series in batch.series):
            return grouped
        reason = (
            f"The time is more than {self.future // SECOND} seconds ahead of the server's clock, "
            f"{format_time(now)}: check the device's clock, its time zone and the unit."
        )
        for series in batch.series:
            outcome.rejected.update(
                dict.fromkeys(series.index[series.times > latest].tolist(), reason)
            )
        timely = [series[series.times <= latest] for series in batch.series]
        return Batch(0, [series for series in timely if len(series.times)]).by_asset()

    def _lock(self, tx: Tx, names: list[str]) -> list[Monitor]:
        """Lock these assets in id order, registering new ones, and bring our copies up to date."""
        marks = ",".join("?" * len(names))
        sql = f"SELECT name, id, revision FROM assets WHERE name IN ({marks}) ORDER BY id"
        found = tx.run(sql if tx.on_sqlite else f"{sql} FOR NO KEY UPDATE", tuple(names)).fetchall()
        stale = set(names)
        for name, asset_id, revision in found:
            known = self._monitors.get(name)
            if known and known.asset.revision == revision and known.asset.id == asset_id:
                self._monitors.move_to_end(name)
                stale.remove(name)
        if not stale:
            return [self._monitors[name] for name in names]

        if new := stale.difference(name for name, _, _ in found):
            assets.create(tx, list(new))
        for asset in assets.load_many(
            tx, table.c.name.in_(sa.bindparam("names", stale)), lock=True
        ):
            known = self._monitors.pop(asset.name, None)
            model = known.model if known and known.asset.id == asset.id else None
            self._monitors[asset.name] = Monitor(tx, asset, model)
        monitors = [self._monitors[name] for name in names]
        excess = sum(monitor.size for monitor in self._monitors.values()) - self._cache_bytes
        while excess > 0 and len(self._monitors) > 1:
            excess -= self._monitors.popitem(last=False)[1].size
        return monitors


def _take(
    tx: Tx, monitor: Monitor, parts: list[Series], outcome: Outcome, history: bool
) -> list[Record]:
    asset = monitor.asset
    if len(parts) == 1 and parts[0].sensors == monitor.names:
        times, values, index = parts[0].times, parts[0].values, parts[0].index
    elif parts := _registered(tx, monitor, parts, outcome):
        times, values, index = _align(monitor, parts)
    else:
        return []

    previous = asset.last_time
    if len(times) > 1 or times[0] == NO_TIME:
        unstamped = times == NO_TIME
        if count := np.count_nonzero(unstamped):
            times = times.copy()
            times[unstamped] = monitor.stamp(tx, NO_TIME) + np.arange(count)
        if (times[1:] < times[:-1]).any():
            order = np.argsort(times, kind="stable")
            times, values, index = times[order], values[order], index[order]

    records = monitor.take(tx, times, values, index, outcome, quiet=history)
    if history:
        asset.state.backfilled = max(asset.state.backfilled, int(times[-1]))
    elif records:
        monitor.note_arrival(tx, previous, records[0][1])
    return records


def _registered(tx: Tx, monitor: Monitor, parts: list[Series], outcome: Outcome) -> list[Series]:
    """The parts whose sensors the asset has, or has room for."""
    fitting = []
    for part in parts:
        try:
            if part.sensors != monitor.names:
                monitor.register(tx, part.sensors)
            fitting.append(part)
        except TooLargeError as error:
            outcome.rejected.update(dict.fromkeys(part.index.tolist(), str(error)))
    return fitting


def _align(monitor: Monitor, parts: list[Series]) -> tuple[Times, Floats, Times]:
    """One matrix with a column for each of the asset's sensors, in the order of the request."""
    times = np.concatenate([part.times for part in parts])
    index = np.concatenate([part.index for part in parts])
    if len(times) * monitor.asset.width > limits.CELLS_A_REQUEST:
        raise TooLargeError(
            f"{monitor.asset.name!r} has {monitor.asset.width} sensors, so its limit is "
            f"{limits.CELLS_A_REQUEST // monitor.asset.width:,} readings a request."
        )
    if all(part.sensors == monitor.names for part in parts):
        values = np.concatenate([part.values for part in parts])
    else:
        values, row = np.full((len(times), monitor.asset.width), np.nan), 0
        for part in parts:
            columns = [monitor.slots[name] for name in part.sensors]
            values[row : row + len(part.times), columns] = part.values
            row += len(part.times)
    order = np.argsort(index)
    return times[order], values[order], index[order]
