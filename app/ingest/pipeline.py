"""The one way in: score a batch, store it, update alarms and queue what follows, in one commit.

Every reading goes through the same compiled loops. Most set nothing in motion, and those of all
assets are scored in one pass. Only an asset at which something happens runs its `Monitor`.
"""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from faultwatch.app import limits
from faultwatch.app.assets import records as assets
from faultwatch.app.db import rows as stored
from faultwatch.app.db.database import Database, Tx
from faultwatch.app.db.rows import Record, Rows
from faultwatch.app.errors import TooLargeError, UnavailableError
from faultwatch.app.ingest import journal
from faultwatch.app.ingest.batch import (
    ACCEPTED,
    NO_TIME,
    SAME_READING,
    Batch,
    Block,
    Outcome,
    by_asset,
)
from faultwatch.app.ingest.monitor import Monitor
from faultwatch.app.ingest.monitors import Monitors
from faultwatch.app.times import EARLIEST, SECOND, format_time

log = logging.getLogger(__name__)

# With more readings of an asset than this, its monitor is quicker than the pass over the fleet,
# which looks at them one at a time.
LONG_RUN = 48


class Ingest:
    """Takes one batch at a time. The service calls it from the writer's thread."""

    def __init__(self, db: Database, future_seconds: float = 600, cache_mb: float = 700) -> None:
        """Assets beyond `cache_mb` are read again when they next report."""
        self.db = db
        self.future = int(future_seconds * SECOND)
        self.on_training_due: Callable[[], None] = lambda: None
        self._monitors = Monitors(cache_mb * 1e6)
        self._journal = journal.Journal()
        self._defers = self._due = False
        self._version: object = None

    def defer(self) -> None:
        """Use the journal, where one process does the writing. Other transactions then fold it first."""
        if self.db.path:
            self._defers, self.db.catch_up = True, self.catch_up

    def __call__(self, batch: Batch, storing: Callable[[], None] = lambda: None) -> Outcome:
        """`storing` is called when all that is left is the database's work."""
        outcome = Outcome.of(batch)
        blocks = self._timely(batch, outcome)
        groups = [set(block.assets) for block in blocks]
        names: set[str] = set().union(*groups)
        if len(names) > limits.ASSETS_A_REQUEST:
            raise TooLargeError(f"The limit is {limits.ASSETS_A_REQUEST:,} assets a request.")
        if not names:
            return outcome
        with self._transaction(names) as tx:
            self._monitors.lock(tx, names)
            if not batch.history:
                # An asset that names different sensors in one batch needs them put in order.
                counts = (
                    Counter(name for group in groups for name in group) if len(groups) > 1 else {}
                )
                mixed = {name for name, count in counts.items() if count > 1}
                blocks = [
                    block
                    if len(block) > LONG_RUN * len(group)
                    else self._take_calm(tx, block, mixed, outcome)
                    for block, group in zip(blocks, groups, strict=True)
                ]
            rest = [(self._monitors[name], parts) for name, parts in by_asset(blocks).items()]
            for monitor, parts in rest:
                stored.insert(tx, _admit(tx, monitor, self._journal.of(monitor.asset.id)))
                _take(tx, monitor, parts, outcome, batch.history)
                self._monitors.enter(monitor, parts[-1].sensors)
            self._save(tx, [monitor for monitor, _ in rest])
            if not self._defers:
                self._fold(tx)
            storing()
        return outcome

    def catch_up(self) -> None:
        """Fold the journal into its assets. If that fails it stays, and reading goes on without it."""
        try:
            if not self._journal.is_empty:
                with self._transaction(None) as tx:
                    self._fold(tx)
        except UnavailableError:
            pass
        except Exception:
            log.exception("The journal could not be folded")

    @contextmanager
    def _transaction(self, names: set[str] | None) -> Iterator[Tx]:
        """If it fails, these assets (or all) are forgotten, since the database has not moved on."""
        folded = names is None

        def forget() -> None:
            self._monitors.drop(None if folded else names)
            self._journal.known = False

        with self.db.write(current=False, on_failure=forget) as tx:
            version = self.db.version(tx)
            if version is None or version != self._version or not self._journal.known:
                self._monitors.doubt()
                known = self._journal.known
                if not tx.on_sqlite:
                    self._journal.forget()
                elif self._journal.reload(tx):
                    if known:  # another process has taken readings that our copies have not seen
                        self._monitors.drop()
                    folded = True
            if folded or self._journal.is_due(tx.now):
                folded = True
                self._fold(tx)
            yield tx
            self._monitors.trim()
            self._version = version and (version[0] + 1, version[1])
            due, self._due = self._due, False
        if due:
            self.on_training_due()

    def _timely(self, batch: Batch, outcome: Outcome) -> list[Block]:
        """The batch's blocks, without readings from the future."""
        now, blocks = self.db.clock(), []
        for block in batch.blocks:
            if np.count_nonzero(early := block.times > now + self.future):
                reason = (
                    f"The time is more than {self.future // SECOND} seconds ahead of the server's "
                    f"clock, {format_time(now)}: check the device's clock, its time zone and the unit."
                )
                outcome.rejected.update(dict.fromkeys(block.index[early].tolist(), reason))
                block = block.where(~early)
            blocks.append(block)
        return blocks

    def _take_calm(self, tx: Tx, block: Block, but: set[str], outcome: Outcome) -> Block:
        """Returns the readings that are left."""
        table = self._monitors.take_calm(block, tx.now, but)
        if table is None:
            return block
        taken = table[:, journal.ASSET] > 0
        count = np.count_nonzero(taken)
        index, table = (
            (block.index, table) if count == len(block) else (block.index[taken], table[taken])
        )
        if count:
            outcome.status[index] = ACCEPTED
            outcome.scores[index], outcome.models[index] = (
                table[:, journal.SCORE],
                table[:, journal.MODEL],
            )
            self._journal.add(tx, (block.sensors, table), durable=self._defers)
        return block.where(~taken)

    def _fold(self, tx: Tx) -> None:
        entries = self._journal.drain(tx)
        monitors = self._monitors.by_id(tx, entries)
        stored.insert(tx, [r for m in monitors for r in _admit(tx, m, entries[m.asset.id])])
        self._save(tx, monitors)

    def _save(self, tx: Tx, monitors: list[Monitor]) -> None:
        assets.save(tx, *(monitor.asset for monitor in monitors))
        self._due |= any(monitor.asset.training for monitor in monitors)


def _admit(tx: Tx, monitor: Monitor, entries: list[journal.Entry]) -> list[Record]:
    """Give an asset those of its readings in the journal that it does not have yet."""
    newest = EARLIEST - 1 if monitor.asset.last_time is None else monitor.asset.last_time
    entries = [(names, table[table[:, journal.TIME] > newest]) for names, table in entries]
    if not (entries := [entry for entry in entries if len(entry[1])]):
        return []
    values = monitor.by_slot([(names, table[:, journal.VALUES :]) for names, table in entries])
    heads = np.concatenate([table[:, : journal.VALUES] for _, table in entries])
    rows = Rows(
        heads[:, journal.TIME].astype(np.int64),
        values,
        heads[:, journal.SCORE],
        heads[:, journal.MODEL],
    )
    rows = rows[np.argsort(rows.times)] if len(entries) > 1 else rows
    return monitor.admit(tx, rows, int(heads[:, journal.ARRIVAL].max()))


def _take(tx: Tx, monitor: Monitor, parts: list[Block], outcome: Outcome, history: bool) -> None:
    asset = monitor.asset
    if not (parts := _registered(tx, monitor, parts, outcome)):
        return
    if sum(map(len, parts)) * asset.width > limits.CELLS_A_REQUEST:
        raise TooLargeError(
            f"{asset.name!r} has {asset.width} sensors, so its limit is "
            f"{limits.CELLS_A_REQUEST // asset.width:,} readings a request."
        )
    times, index = parts[0].times, parts[0].index
    values = monitor.by_slot([(part.sensors, part.values) for part in parts])
    if len(parts) > 1:
        order = np.argsort(index := np.concatenate([part.index for part in parts]))
        times, values, index = (
            np.concatenate([part.times for part in parts])[order],
            values[order],
            index[order],
        )

    if np.count_nonzero(unstamped := times <= SAME_READING):
        times, later = times.copy(), np.cumsum(times[unstamped] == NO_TIME).clip(1) - 1
        times[unstamped] = max(tx.now, (asset.last_time or 0) + 1) + later
    if np.count_nonzero(times[1:] < times[:-1]):
        order = np.argsort(times, kind="stable")
        times, values, index = times[order], values[order], index[order]
    monitor.take(tx, times, values, index, outcome, quiet=history)


def _registered(tx: Tx, monitor: Monitor, parts: list[Block], outcome: Outcome) -> list[Block]:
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
