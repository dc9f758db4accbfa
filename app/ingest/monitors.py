"""The assets that ingest keeps in memory, and one pass that scores the calm readings of them all."""

from collections import OrderedDict
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from faultwatch.app.arrays import Floats
from faultwatch.app.assets import records as assets
from faultwatch.app.db.database import Tx
from faultwatch.app.db.tables import assets as table
from faultwatch.app.ingest import journal
from faultwatch.app.ingest.batch import Block
from faultwatch.app.ingest.monitor import Monitor
from faultwatch.app.scoring import warm_up
from faultwatch.app.scoring.stream import MARK, blank_stream, loops
from faultwatch.models.arrays import plain

_AT_A_TIME = 500


class Monitors:
    def __init__(self, most_bytes: float) -> None:
        self._most_bytes, self._grown = most_bytes, False
        self._by_id: OrderedDict[int, Monitor] = OrderedDict()  # the least lately used first
        self._by_name: dict[str, Monitor] = {}
        # Names whose copy has been checked since anyone else last wrote to the database.
        self._checked: set[str] = set()

        # What the compiled loop sees: an entry and a mark for each asset that has a number.
        self._fleet: Any = None
        self._marks = np.zeros(0, MARK)
        self._numbers: dict[tuple[str, ...], dict[str, int]] = {}  # by the sensors that it sends
        self._entered: dict[str, tuple[int, tuple[str, ...], object]] = {}
        self._free: list[int] = []

    def __len__(self) -> int:
        return len(self._by_id)

    def __getitem__(self, name: str) -> Monitor:
        monitor = self._by_name[name]
        self._by_id.move_to_end(monitor.asset.id)
        return monitor

    def doubt(self) -> None:
        """Someone else may have changed any asset."""
        self._checked.clear()

    def lock(self, tx: Tx, names: set[str]) -> None:
        """Lock these assets in id order, registering new ones, and bring our copies up to date."""
        if not (names := names - self._checked):
            return
        found = self._revisions(tx, "name", names)
        if new := names.difference(name for name, _, _ in found):
            assets.create(tx, list(new))
            found += self._revisions(tx, "name", new)
        self._renew(tx, found)

    def by_id(self, tx: Tx, ids: Collection[int]) -> list[Monitor]:
        """Those of these assets that still exist, up to date."""
        known = self._by_id
        doubtful = [i for i in ids if i not in known or known[i].asset.name not in self._checked]
        found = self._revisions(tx, "id", doubtful)
        self._renew(tx, found)
        gone = set(doubtful).difference(asset_id for _, asset_id, _ in found)
        for asset_id in (ids := [i for i in ids if i not in gone]):
            known.move_to_end(asset_id)
        return [known[asset_id] for asset_id in ids]

    def drop(self, names: Iterable[str] | None = None) -> None:
        """Forget these assets, or all. They are read again when they next report."""
        for name in list(self._by_name if names is None else names):
            self._checked.discard(name)
            self._leave(name)
            if monitor := self._by_name.pop(name, None):
                del self._by_id[monitor.asset.id]

    def trim(self) -> None:
        """Forget the least lately used, if those that were loaded have made too many."""
        if not self._grown:
            return
        self._grown = False
        excess = sum(monitor.size for monitor in self._by_id.values()) - self._most_bytes
        while excess > 0 and len(self._by_id) > 1:
            oldest = next(iter(self._by_id.values()))
            excess -= oldest.size
            self.drop([oldest.asset.name])

    def enter(self, monitor: Monitor, sensors: tuple[str, ...]) -> None:
        """Let `take_calm` go on from here with readings of these sensors, if the asset is calm."""
        name, stream = monitor.asset.name, monitor.calm_stream()
        number, *entered = self._entered.get(name, (-1, (), None))
        if stream is None or not warm_up.ready.is_set():
            if number >= 0:
                self._marks["calm"][number] = False
            return
        if entered[0] != sensors or entered[1] is not stream:
            self._leave(name)
            columns = {sensor: column for column, sensor in enumerate(sensors)}
            order = np.array([columns.get(sensor, -1) for sensor in monitor.names], np.intp)
            number = self._free.pop() if self._free else len(self._entered)
            self._put(number, (stream.arrays, order))
            self._numbers.setdefault(sensors, {})[name] = number
            self._entered[name] = number, sensors, stream
        self._marks[number] = monitor.mark()

    def take_calm(self, block: Block, now: int, but: Collection[str]) -> Floats | None:
        """A journal table with a row for each reading, whose asset is 0 where it was not taken."""
        if not (known := self._numbers.get(block.sensors)):
            return None
        known = {name: n for name, n in known.items() if name not in but} if but else known
        numbers = np.array([known.get(name, -1) for name in block.assets], np.int64)
        found = np.empty((len(numbers), journal.VALUES + len(block.sensors)))
        loops().take_calm(
            self._fleet, self._marks, numbers, *plain(block.times, block.values), now, found
        )
        found[:, journal.ARRIVAL], found[:, journal.VALUES :] = now, block.values
        return found

    def _revisions(self, tx: Tx, column: str, keys: Collection[Any]) -> list[tuple[str, int, int]]:
        sql = (
            f"SELECT name, id, revision FROM assets WHERE {column} IN ({','.join('?' * len(keys))})"
        )
        sql += "" if tx.on_sqlite else " ORDER BY id FOR NO KEY UPDATE"
        return tx.run(sql, tuple(keys)).fetchall() if keys else []

    def _renew(self, tx: Tx, found: list[tuple[str, int, int]]) -> None:
        stale = [
            asset_id
            for _, asset_id, revision in found
            if asset_id not in self._by_id or self._by_id[asset_id].asset.revision != revision
        ]
        for start in range(0, len(stale), _AT_A_TIME):
            for asset in assets.load_many(tx, table.c.id.in_(stale[start : start + _AT_A_TIME])):
                monitor = Monitor(tx, asset)  # first, so that it shares the old one's model
                self.drop([asset.name])
                self._by_id[asset.id] = self._by_name[asset.name] = monitor
        self._checked.update(name for name, _, _ in found)
        self._grown |= bool(stale)

    def _leave(self, name: str) -> None:
        if entered := self._entered.pop(name, None):
            number, sensors, _ = entered
            del self._numbers[sensors][name]
            if not self._numbers[sensors]:
                del self._numbers[sensors]
            self._put(number, (blank_stream(), np.zeros(0, np.intp)))
            self._free.append(number)

    def _put(self, number: int, entry: Any) -> None:
        if self._fleet is None:
            self._fleet = loops().new_fleet(entry)
        loops().enrol(self._fleet, number, entry)
        if number >= len(self._marks):
            self._marks = np.resize(self._marks, 2 * number + 1)
