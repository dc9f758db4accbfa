"""The summary of each packed chunk.

Summaries let charts, training and a slow sensor's last value cost the same however long the
history is.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faultwatch.app.arrays import Floats
from faultwatch.app.db.database import Tx
from faultwatch.app.db.encoding import Rows
from faultwatch.app.times import EARLIEST, Times

# A packed chunk holds this many readings, or up to twice as many.
CHUNK = 512
_PLANES = 5
_SELECT = (
    "SELECT last_time, first_time, readings, score, summary FROM chunks WHERE summary IS NOT NULL"
)
_NEXT = "SELECT min(last_time) FROM chunks WHERE asset_id = ? AND last_time >= ?"
# The chunks that hold any time of a range, with a bound that the index can use.
TOUCHING = f"asset_id = ? AND last_time BETWEEN ? AND coalesce(({_NEXT}), ?) AND first_time <= ?"


def touching(asset_id: int, start: int, end: int) -> tuple[int, ...]:
    """The parameters of `TOUCHING`."""
    return asset_id, start, asset_id, end, end, end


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

    def __getitem__(self, which: Any) -> Summaries:
        return Summaries(*(getattr(self, name)[which] for name in self.__slots__))


def of(rows: Rows) -> tuple[float | None, bytes]:
    """A chunk's highest score, and its summary."""
    values = np.ascontiguousarray(rows.values.T)  # a reduction is quick along the last axis
    present = values == values
    final = len(rows) - 1 - present[:, ::-1].argmax(axis=1)
    samples = np.count_nonzero(present, axis=1)
    extremes = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    last = values[np.arange(len(values)), final], np.where(samples > 0, rows.times[final], np.nan)
    score = float(np.fmax.reduce(rows.scores))
    return score if score == score else None, np.array(
        [*extremes, samples, *last], "<f8"
    ).T.tobytes()


def ends(tx: Tx, asset_id: int, start: int, end: int) -> list[int]:
    """The last times of the chunks that hold any time of this range."""
    sql = f"SELECT last_time FROM chunks WHERE {TOUCHING} ORDER BY last_time"
    return tx.column(sql, touching(asset_id, start, end))


def read(
    tx: Tx, asset_id: int, width: int, start: int, end: int, at_most: int | None = None
) -> Summaries:
    """Of the packed chunks that hold any time from `start` to `end`, or of an even spread of them."""
    within, bounds = TOUCHING, touching(asset_id, start, end)
    if at_most is not None and len(keys := ends(tx, asset_id, start, end)) > at_most:
        bounds = (asset_id, *(keys[i] for i in np.linspace(0, len(keys) - 1, at_most).astype(int)))
        within = f"asset_id = ? AND last_time IN ({','.join('?' * at_most)})"
    return _decode(tx.run(f"{_SELECT} AND {within} ORDER BY last_time", bounds).fetchall(), width)


def before(tx: Tx, asset_id: int, width: int, time: int, limit: int) -> Summaries:
    """Of the last `limit` packed chunks that end before `time`."""
    sql = f"{_SELECT} AND asset_id = ? AND last_time < ? ORDER BY last_time DESC LIMIT ?"
    return _decode(tx.run(sql, (asset_id, time, limit)).fetchall()[::-1], width)


def totals(
    tx: Tx, asset_id: int, width: int, start: int, end: int
) -> tuple[int, NDArray[np.int64]]:
    """The readings in those packed chunks, and each sensor's samples."""
    blocks = read(tx, asset_id, width, start, end)
    return int(blocks.readings.sum()), blocks.samples.sum(axis=0).astype(np.int64)


def newest(tx: Tx, asset_id: int) -> int:
    """The time of the newest reading that is packed, or one before any."""
    sql = "SELECT last_time FROM chunks WHERE asset_id = ? AND summary IS NOT NULL"
    return next(
        iter(tx.column(f"{sql} ORDER BY last_time DESC LIMIT 1", (asset_id,))), EARLIEST - 1
    )


def chunk_end(tx: Tx, asset_id: int, time: int) -> int:
    """The end of the first chunk that reaches this time, or the time itself."""
    found = tx.column(_NEXT, (asset_id, time))[0]
    return time if found is None else found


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
