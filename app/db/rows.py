"""An asset's readings in the database: chunks that never overlap, found by their last time.

All but the newest few hundred are packed, about `CHUNK` to a chunk, each with its summary. A new
sensor changes no old chunk.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from faultwatch.app.db import encoding, summaries, tables
from faultwatch.app.db.database import Tx
from faultwatch.app.db.encoding import Rows
from faultwatch.app.db.summaries import CHUNK, TOUCHING
from faultwatch.app.times import EARLIEST, LATEST

__all__ = ["CHUNK", "Record", "Rows"]

Record = tuple[Any, ...]
_NO_LIMIT = 2**62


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
    first, last = (
        (start, end) if limit == _NO_LIMIT else enough(tx, asset_id, start, end, limit, newest)
    )
    sql = f"SELECT readings, data FROM chunks WHERE {TOUCHING} ORDER BY last_time"
    found = (
        tx.run(sql, summaries.touching(asset_id, first, last)).fetchall() if first <= last else []
    )
    rows = encoding.decode(found, width)
    low, high = rows.times.searchsorted([start, end + 1]).tolist()
    return rows[max(low, high - limit) : high] if newest else rows[low : min(high, low + limit)]


def enough(
    tx: Tx, asset_id: int, start: int, end: int, limit: int, newest: bool
) -> tuple[int, int]:
    """A part of this range, from one of its ends, that holds `limit` readings if the whole does."""
    sql = f"SELECT first_time, last_time, readings FROM chunks WHERE {TOUCHING} ORDER BY last_time"
    sql, size = f"{sql} {'DESC' * newest} LIMIT ?", 2 + limit // CHUNK
    while True:
        found, count = tx.run(sql, (*summaries.touching(asset_id, start, end), size)).fetchall(), 0
        for first, last, readings in found:
            count += readings if start <= first and last <= end else 0
            if count >= limit:
                return (first, end) if newest else (start, last)
        if len(found) < size:
            return start, end
        size *= 8


def pages(tx: Tx, asset_id: int, width: int, start: int, end: int, size: int) -> Iterator[Rows]:
    while len(rows := read(tx, asset_id, width, start, end, size)):
        yield rows
        if len(rows) < size:
            return
        start = int(rows.times[-1]) + 1


def count(tx: Tx, asset_id: int, start: int, end: int, at_most: int = _NO_LIMIT) -> int:
    if at_most < _NO_LIMIT:
        end = enough(tx, asset_id, start, end, at_most, newest=False)[1]
    inside = "first_time >= ? AND last_time <= ?"
    sql = f"SELECT readings, CASE WHEN NOT ({inside}) THEN data END FROM chunks WHERE {TOUCHING}"
    total = 0
    for readings, edge in tx.run(sql, (start, end, *summaries.touching(asset_id, start, end))):
        times = None if edge is None else encoding.times(readings, edge)
        total += readings if times is None else int(((times >= start) & (times <= end)).sum())
    return min(total, at_most)


def extent(tx: Tx, asset_id: int, start: int, end: int) -> tuple[int, int]:
    """This range, widened to the ends of the chunks that it touches."""
    sql = f"SELECT min(first_time), max(last_time) FROM chunks WHERE {TOUCHING}"
    first, last = tx.run(sql, summaries.touching(asset_id, start, end)).fetchone()
    return (start, end) if first is None else (min(first, start), max(last, end))


def records(asset_id: int, rows: Rows, pack: bool) -> list[Record]:
    """The table's rows for these readings: equal packed chunks, or one plain chunk."""
    if not len(rows):
        return []
    if not pack:
        span = rows.times.item(-1), rows.times.item(0)
        return [(asset_id, *span, len(rows), None, None, encoding.plain(rows))]
    edges = np.linspace(0, len(rows), max(len(rows) // CHUNK, 1) + 1).astype(int).tolist()
    found = []
    for part in (rows[start:end] for start, end in pairwise(edges)):
        span = part.times.item(-1), part.times.item(0)
        found.append((asset_id, *span, len(part), *summaries.of(part), encoding.packed(part)))
    return found


def insert(tx: Tx, new: Sequence[Record]) -> None:
    if new:
        tx.append(tables.chunks, new)


def remove(tx: Tx, asset_id: int, start: int, end: int) -> None:
    """The chunks that end in this range, which must cut through none."""
    tx.run(
        "DELETE FROM chunks WHERE asset_id = ? AND last_time BETWEEN ? AND ?",
        (asset_id, start, end),
    )
