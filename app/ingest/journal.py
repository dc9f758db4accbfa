"""Scored readings that are committed, and that their assets have not yet taken in.

Writing to each of 300 assets at every scan would cost more than scoring them. So on SQLite the
readings at which nothing happens go into one row of the journal, and are folded into their assets
within a second, or before anything reads them. After a crash the next start does the same.
"""

import secrets
from dataclasses import dataclass

import numpy as np
import orjson

from faultwatch.app.arrays import Floats
from faultwatch.app.db.database import Tx
from faultwatch.app.times import SECOND, Times

# An entry is a float64 table with these columns, and then one for each of its sensors.
ASSET, TIME, SCORE, MODEL, ARRIVAL, VALUES = range(6)
LONGEST = SECOND
MOST_CELLS = 1_000_000

Entry = tuple[tuple[str, ...], Floats]


@dataclass(slots=True)
class _Growing:
    """The entries that name the same sensors, as one table with room to spare."""

    table: Floats
    assets: Times
    length: int = 0

    def extend(self, more: Floats) -> None:
        end = self.length + len(more)
        if end > len(self.table):
            self.table = np.resize(self.table, (2 * end, more.shape[1]))
            self.assets = np.resize(self.assets, 2 * end)
        self.table[self.length : end], self.assets[self.length : end] = more, more[:, ASSET]
        self.length = end


class Journal:
    """This process's copy. It changes only in write transactions."""

    def __init__(self) -> None:
        self.known = False  # whether it is sure to be what the database has
        self._tables: dict[tuple[str, ...], _Growing] = {}
        self._last: int | None = None  # the id of its newest row in the database
        self._cells = self._since = 0

    @property
    def is_empty(self) -> bool:
        return self.known and not self._cells

    def is_due(self, now: int) -> bool:
        return bool(self._cells) and (self._cells > MOST_CELLS or abs(now - self._since) >= LONGEST)

    def add(self, tx: Tx, entry: Entry, durable: bool) -> None:
        """One that is not `durable` must be drained in the same transaction."""
        sensors, table = entry
        if not self._cells:
            self._since = tx.now
        self._cells += table.size
        if sensors not in self._tables:
            self._tables[sensors] = _Growing(table[:0], np.empty(0, np.int64))
        self._tables[sensors].extend(table)
        if durable:
            # Another process's entries are told from ours by their numbers.
            self._last = (self._last or secrets.randbits(62)) + 1
            row = (
                self._last,
                orjson.dumps(sensors).decode(),
                table.astype("<f8", copy=False).tobytes(),
            )
            tx.run("INSERT INTO journal VALUES (?, ?, ?)", row)

    def reload(self, tx: Tx) -> bool:
        """Read the database's journal, unless that is ours. Returns whether it did."""
        last = tx.column("SELECT max(id) FROM journal", ())[0]
        if self.known and last == self._last:
            return False
        self._reset()
        for names, data in tx.run("SELECT sensors, data FROM journal ORDER BY id", ()).fetchall():
            sensors = tuple(orjson.loads(names))
            self.add(
                tx, (sensors, np.frombuffer(data, "<f8").reshape(-1, VALUES + len(sensors))), False
            )
        self.known, self._last = True, last
        return True

    def forget(self) -> None:
        """For a database that never has a journal between transactions."""
        self._reset()
        self.known = True

    def of(self, asset_id: int) -> list[Entry]:
        found = (
            (sensors, part.table[np.flatnonzero(part.assets[: part.length] == asset_id)])
            for sensors, part in self._tables.items()
        )
        return [entry for entry in found if len(entry[1])]

    def drain(self, tx: Tx) -> dict[int, list[Entry]]:
        """Empty it, and return what it held for each asset."""
        found: dict[int, list[Entry]] = {}
        for sensors, part in self._tables.items():
            order = np.argsort(part.assets[: part.length], kind="stable")
            ids, starts = np.unique(part.assets[order], return_index=True)
            for asset_id, table in zip(
                ids.tolist(), np.split(part.table[order], starts[1:]), strict=True
            ):
                found.setdefault(asset_id, []).append((sensors, table))
        if self._last is not None:
            tx.run("DELETE FROM journal", ())
        self._reset()
        return found

    def _reset(self) -> None:
        self._tables, self._last, self._cells = {}, None, 0
