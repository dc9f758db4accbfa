"""The short way through ingest for the commonest request: one unremarkable reading of an asset.

Many assets' readings are checked and scored here in one go. One that would set anything in motion
(a sensor near its limit, a missing or repeated value) changes nothing here, and is left to its `Monitor`.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from faultwatch.app.arrays import Flags, Floats
from faultwatch.app.db import rows as stored
from faultwatch.app.db.database import Tx
from faultwatch.app.db.rows import Record, Rows
from faultwatch.app.ingest.batch import ACCEPTED, Outcome, Series
from faultwatch.app.ingest.monitor import Monitor
from faultwatch.app.scoring.profiles import is_error_code
from faultwatch.app.scoring.stream import Stream
from faultwatch.app.tracking.excursions import is_near
from faultwatch.models.scorer import Scorer

# Assets times sensors that are scored together: few enough for their models to stay in the cache.
STACK_SENSORS = 512
STACKS_KEPT = 32


_Checked = tuple[Rows, Floats, Floats, list[bool]]


class _Arrival(NamedTuple):
    monitor: Monitor
    stream: Stream
    time: int
    values: Floats
    place: int


def take(
    tx: Tx, monitors: list[Monitor], grouped: dict[str, list[Series]], outcome: Outcome
) -> tuple[list[Record], set[Monitor]]:
    """Returns the rows that the caller is to append, and the monitors that are done with."""
    records: list[Record] = []
    done: set[Monitor] = set()
    for arrivals in _stacks(tx, monitors, grouped):
        rows, frames, seconds, plain = (_score if arrivals[0].stream.model else _leave)(arrivals)
        passed = [number for number, is_plain in enumerate(plain) if is_plain]
        for number in passed:
            monitor, stream, time, _, _ = arrivals[number]
            stream.pass_over(time, frames[number, 1:], seconds[number, 1:])
            monitor.admit(tx, rows[number : number + 1])
            done.add(monitor)
        if len(passed) < len(arrivals):
            arrivals, rows = [arrivals[number] for number in passed], rows[passed]
        places = np.array([arrival.place for arrival in arrivals], np.intp)
        outcome.status[places] = ACCEPTED
        outcome.scores[places], outcome.models[places] = rows.scores, rows.models
        records += stored.encode([arrival.monitor.asset.id for arrival in arrivals], rows)
    return records, done


def _stacks(
    tx: Tx, monitors: list[Monitor], grouped: dict[str, list[Series]]
) -> Iterator[list[_Arrival]]:
    by_shape: dict[tuple[int, ...], list[_Arrival]] = {}
    for monitor in monitors:
        part, *more = grouped[monitor.asset.name]
        if more or len(part.times) > 1 or part.sensors != monitor.names:
            continue
        time = monitor.stamp(tx, part.times.item())
        if stream := monitor.calm_stream(time):
            arrival = _Arrival(monitor, stream, time, part.values, part.index.item())
            shape = stream.frame.shape if stream.model else (0, len(part.sensors))
            by_shape.setdefault(shape, []).append(arrival)
    for (_, width), arrivals in by_shape.items():
        size = max(STACK_SENSORS // width, 1)
        yield from (arrivals[start : start + size] for start in range(0, len(arrivals), size))


def _leave(arrivals: list[_Arrival]) -> _Checked:
    """`_score`, for assets that have no model yet."""
    values = np.concatenate([arrival.values for arrival in arrivals])
    unscored = np.full(len(arrivals), np.nan)
    rows = Rows(np.array([arrival.time for arrival in arrivals]), values, unscored, unscored)
    whole = list(map(all, (values == values).tolist()))
    return rows, values[:, None].repeat(2, axis=1), unscored[:, None], whole


def _score(arrivals: list[_Arrival]) -> _Checked:
    """A row for each; its stream's frame and times with that row added; and if it is unremarkable."""
    count = len(arrivals)
    models = [arrival.stream.model for arrival in arrivals if arrival.stream.model]
    times = np.array([arrival.time for arrival in arrivals])
    frames = np.concatenate([part for a in arrivals for part in (a.stream.frame, a.values)])
    frames = frames.reshape(count, -1, frames.shape[1])
    seconds = np.array([arrival.stream.seconds for arrival in arrivals])
    seconds = np.concatenate((seconds, [[a.stream.clock(a.time)] for a in arrivals]), axis=1)

    values, before = frames[:, -1], frames[:, -2]
    can_freeze = np.array([arrival.monitor.rules.can_freeze for arrival in arrivals])
    harmless = (values == before) & ~can_freeze & ~is_error_code(values)
    plain = (values < before) | (values > before) | harmless
    scores, near = score_newest([model.scorer for model in models], frames, seconds)
    plain &= ~near
    versions = np.array([model.version for model in models], float)
    return Rows(times, values, scores, versions), frames, seconds, list(map(all, plain.tolist()))


def score_newest(scorers: list[Scorer], frames: Floats, seconds: Floats) -> tuple[Floats, Flags]:
    """The score of each asset's last row, and which of its sensors are near a limit."""
    rows = slice(-Scorer.window - 1, None)
    if len(scorers) == 1:
        found = scorers[0].assess(frames[0, rows], seconds[0, rows], Scorer.window)
        return found.scores, is_near(found)
    stacked = _stacked(tuple(scorers))
    found = stacked.assess(frames[:, rows].swapaxes(0, 1), seconds[:, rows].T, Scorer.window)
    return found.scores[0], is_near(found)[0]


# A gateway sends the same assets together at every scan.
_stacked = lru_cache(STACKS_KEPT)(Scorer.stack)
