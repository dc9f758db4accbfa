"""One summary for each block of about 256 readings.

Summaries never overlap, and cover an asset's readings up to the newest block. They let charts,
training and a slow sensor's last value cost the same however long the history is.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faultwatch.app.arrays import Floats
from faultwatch.app.db import rows, tables
from faultwatch.app.db.database import Tx
from faultwatch.app.db.rows import Rows
from faultwatch.app.times import EARLIEST, Times

BLOCK = 256
_PLANES = 5
_SELECT = "SELECT last_time, first_time, readings, score, data FROM summaries WHERE asset_id = ?"


@dataclass(slots=True)
class Summaries:
    """Blocks in time order. The last five are (blocks, slots), NaN where a sensor is absent."""

    first_times: Times
    last_times: Times
    readings: NDArray[np.int64]
    scores: Floats
    lows: Floats
    highs: Floats
    samples: Floats
    final_values: Floats
    final_times: Floats

    def __len__(self) -> int:
        return len(self.readings)

    def __getitem__(self, which: Any) -> "Summaries":
        return Summaries(*(getattr(self, name)[which] for name in self.__slots__))


def summarise(block: Rows, size: int = BLOCK) -> Summaries:
    """Equal blocks of at least `size` readings, or one block if there are fewer."""
    blocks = max(1, len(block) // size)
    starts = np.arange(blocks) * len(block) // blocks
    ends = np.append(starts[1:], len(block))
    values = np.ascontiguousarray(block.values.T)  # a reduction is quick along the last axis
    present = values == values
    final = np.maximum.reduceat(present * np.arange(len(block)), starts, 1).T
    samples = np.add.reduceat(present, starts, 1, dtype=float).T
    return Summaries(
        block.times[starts],
        block.times[ends - 1],
        ends - starts,
        np.fmax.reduceat(block.scores, starts),
        np.fmin.reduceat(values, starts, 1).T,
        np.fmax.reduceat(values, starts, 1).T,
        samples,
        np.where(samples > 0, np.take_along_axis(block.values, final, 0), np.nan),
        np.where(samples > 0, block.times[final], np.nan),
    )


def store(tx: Tx, asset_id: int, block: Rows) -> None:
    s = summarise(block)
    planes = np.stack([s.lows, s.highs, s.samples, s.final_values, s.final_times], axis=2)
    columns = (s.last_times, s.first_times, s.readings, s.scores)
    tx.append(
        tables.summaries,
        [
            (asset_id, last, first, count, score if score == score else None, data.tobytes())
            for last, first, count, score, data in zip(
                *(c.tolist() for c in columns), planes.astype("<f8"), strict=True
            )
        ],
    )


def read(
    tx: Tx, asset_id: int, width: int, start: int, end: int, at_most: int | None = None
) -> Summaries:
    """The blocks that hold any time from `start` to `end`, or evenly spread pairs of them."""
    within = "last_time BETWEEN ? AND ? AND first_time <= ?"
    bounds: tuple[int, ...] = (asset_id, start, _block_end(tx, asset_id, end) or end, end)
    if at_most is not None:
        sql = f"SELECT last_time FROM summaries WHERE asset_id = ? AND {within} ORDER BY last_time"
        keys = tx.column(sql, bounds)
        if len(keys) > at_most:
            pairs = np.linspace(0, len(keys) - 2, at_most // 2).astype(int).tolist()
            bounds = (asset_id, *(keys[i + j] for i in pairs for j in (0, 1)))
            within = f"last_time IN ({','.join('?' * (len(bounds) - 1))})"
    return _decode(tx.run(f"{_SELECT} AND {within} ORDER BY last_time", bounds).fetchall(), width)


def before(tx: Tx, asset_id: int, width: int, time: int, limit: int) -> Summaries:
    """The last `limit` blocks that end before `time`."""
    sql = f"{_SELECT} AND last_time < ? ORDER BY last_time DESC LIMIT ?"
    return _decode(tx.run(sql, (asset_id, time, limit)).fetchall()[::-1], width)


def rebuild(tx: Tx, asset_id: int, width: int, start: int, end: int) -> None:
    """Make the summaries true again after readings from `start` to `end` changed."""
    # Taking in the next block keeps single late readings from making blocks of their own.
    end = _block_end(tx, asset_id, end) or end
    sql = "SELECT max(last_time) FROM summaries WHERE asset_id = ? AND last_time < ?"
    previous = tx.column(sql, (asset_id, start))[0]
    start = EARLIEST if previous is None else previous + 1
    sql = "DELETE FROM summaries WHERE asset_id = ? AND last_time BETWEEN ? AND ?"
    tx.run(sql, (asset_id, start, end))
    for page in rows.pages(tx, asset_id, width, start, end, 32 * BLOCK):
        store(tx, asset_id, page)


def _block_end(tx: Tx, asset_id: int, time: int) -> int | None:
    sql = "SELECT min(last_time) FROM summaries WHERE asset_id = ? AND last_time >= ?"
    return tx.column(sql, (asset_id, time))[0]


def _decode(records: Any, width: int) -> Summaries:
    last, first, count, scores, data = zip(*records, strict=True) if records else ((),) * 5
    # Blocks from before a sensor was added are shorter.
    absent = np.tile(np.array([np.nan, np.nan, 0, np.nan, np.nan], "<f8"), width).tobytes()
    padded = b"".join([blob + absent[len(blob) :] for blob in data])
    planes = np.frombuffer(padded, "<f8").reshape(len(data), width, _PLANES)
    return Summaries(
        np.array(first, np.int64),
        np.array(last, np.int64),
        np.array(count, np.int64),
        np.array(scores, float),
        *np.moveaxis(planes, 2, 0),
    )
