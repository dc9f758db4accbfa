"""Readings as arrays, and their rows in the database.

A row holds a bitmap of the sensors that are present (bit j is slot j, lowest bit first) and
their values as little-endian float64. So a new sensor changes no old row, and a reading of one
sensor among hundreds stays small.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, repeat
from typing import Any, Self

import numpy as np

from faultwatch.app.arrays import Floats
from faultwatch.app.db import tables
from faultwatch.app.db.database import Tx
from faultwatch.app.times import EARLIEST, LATEST, Times

Record = tuple[Any, ...]

_SELECT = (
    "SELECT time, present, data, score, model FROM readings "
    "WHERE asset_id = ? AND time BETWEEN ? AND ? ORDER BY time"
)
_UPSERT = (
    "INSERT INTO readings VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (asset_id, time) DO UPDATE SET "
    "present = excluded.present, data = excluded.data, score = excluded.score, "
    "model = excluded.model"
)
_NO_LIMIT = 2**62


@dataclass(slots=True)
class Rows:
    """One asset's readings in time order. NaN is a missing value, or no score."""

    times: Times
    values: Floats  # (readings, slots)
    scores: Floats
    models: Floats

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, which: Any) -> "Rows":
        return Rows(self.times[which], self.values[which], self.scores[which], self.models[which])

    @classmethod
    def empty(cls, width: int) -> Self:
        return cls(np.empty(0, np.int64), np.empty((0, width)), np.empty(0), np.empty(0))

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> Self:
        return cls(*(np.concatenate([getattr(p, name) for p in parts]) for name in cls.__slots__))


def encode(asset_ids: Iterable[int], rows: Rows) -> Iterator[Record]:
    # SQLite's driver binds a bytearray at once, where for bytes it first looks for an adapter.
    present = rows.values == rows.values
    width = present.shape[1]
    if np.count_nonzero(present) == present.size:
        data = bytearray(rows.values.astype("<f8", copy=False).tobytes())
        maps: Any = repeat(bytearray(((1 << width) - 1).to_bytes((width + 7) // 8, "little")))
        bounds: Any = range(0, len(data) + 1, 8 * width)
    else:
        data = bytearray(rows.values[present].astype("<f8", copy=False).tobytes())
        maps = map(bytearray, np.packbits(present, axis=1, bitorder="little"))
        bounds = [0, *(8 * present.sum(axis=1).cumsum()).tolist()]
    return zip(
        asset_ids,
        rows.times.tolist(),
        maps,
        [data[start:end] for start, end in pairwise(bounds)],
        _nullable(rows.scores, float),
        _nullable(rows.models, int),
        strict=False,
    )


def _nullable(column: Floats, kind: type) -> list[Any]:
    if np.count_nonzero(column != column):
        return [kind(value) if value == value else None for value in column.tolist()]
    return column.astype(kind, copy=False).tolist()


def decode(records: Sequence[Any], width: int) -> Rows:
    if not records:
        return Rows.empty(width)
    times, maps, data, scores, models = zip(*records, strict=True)
    bitmaps = np.array(maps, dtype=f"S{(width + 7) // 8}").view(np.uint8).reshape(len(times), -1)
    present = np.unpackbits(bitmaps, axis=1, count=width, bitorder="little").view(bool)
    values = np.full(present.shape, np.nan)
    values[present] = np.frombuffer(b"".join(data), "<f8")
    return Rows(np.array(times, np.int64), values, np.array(scores, float), np.array(models, float))


def read(
    tx: Tx,
    asset_id: int,
    width: int,
    start: int = EARLIEST,
    end: int = LATEST,
    limit: int = _NO_LIMIT,
    newest: bool = False,
) -> Rows:
    """The oldest (or `newest`) `limit` readings from `start` to `end`, oldest first."""
    sql = f"{_SELECT} {'DESC' if newest else ''} LIMIT ?"
    records = tx.run(sql, (asset_id, start, end, limit)).fetchall()
    return decode(records[::-1] if newest else records, width)


def pages(tx: Tx, asset_id: int, width: int, start: int, end: int, size: int) -> Iterator[Rows]:
    while len(rows := read(tx, asset_id, width, start, end, size)):
        yield rows
        if len(rows) < size:
            return
        start = int(rows.times[-1]) + 1


def count(tx: Tx, asset_id: int, start: int, end: int, at_most: int = _NO_LIMIT) -> int:
    inner = "SELECT 1 FROM readings WHERE asset_id = ? AND time BETWEEN ? AND ? LIMIT ?"
    return tx.column(f"SELECT count(*) FROM ({inner}) AS r", (asset_id, start, end, at_most))[0]


def append(tx: Tx, records: Sequence[Record]) -> None:
    if records:
        tx.append(tables.readings, records)


def upsert(tx: Tx, asset_id: int, rows: Rows) -> None:
    if len(rows):
        tx.run(_UPSERT, list(encode(repeat(asset_id), rows)))


def delete(tx: Tx, asset_id: int, start: int, end: int) -> int:
    sql = "DELETE FROM readings WHERE asset_id = ? AND time BETWEEN ? AND ?"
    return tx.run(sql, (asset_id, start, end)).rowcount
