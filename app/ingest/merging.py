"""Readings that share a time are one reading."""

from dataclasses import dataclass

import numpy as np

from faultwatch.app.arrays import Flags, Floats
from faultwatch.app.db.rows import Rows
from faultwatch.app.ingest.batch import ACCEPTED, DUPLICATE, REPLACED
from faultwatch.app.times import Times


@dataclass(slots=True)
class Merged:
    rows: Rows  # stored and incoming together, one row for each time
    new: Flags  # for each of `rows`: was not stored before
    changed: Flags  # for each of `rows`: must be written
    place: Times  # for each incoming reading: its row
    status: np.ndarray  # for each incoming reading


def merge(stored: Rows, times: Times, values: Floats) -> Merged:
    """Lay incoming readings over stored ones, in order. A missing value erases nothing."""
    unscored = np.full(len(times), np.nan)
    both = Rows.join([stored, Rows(times, values, unscored, unscored)])
    order = np.argsort(both.times, kind="stable")
    both, incoming = both[order], order >= len(stored)
    first = np.append(True, both.times[1:] != both.times[:-1])
    group = first.cumsum() - 1

    present = both.values == both.values
    source = np.maximum.accumulate((present | first[:, None]) * np.arange(len(both))[:, None])
    laid = np.take_along_axis(both.values, source, 0)
    below = np.roll(laid, 1, axis=0)
    differs = present & (both.values.view(np.int64) != below.view(np.int64))
    replaces = ~first & (differs & (below == below)).any(axis=1)
    status = np.where(
        replaces, REPLACED, np.where(first | differs.any(axis=1), ACCEPTED, DUPLICATE)
    )

    rows = both[first]
    rows.values = laid[np.roll(first, -1)]
    changed = np.zeros(len(rows), bool)
    changed[group[incoming & (status != DUPLICATE)]] = True
    back = np.argsort(order)[len(stored) :]
    return Merged(rows, incoming[first], changed, group[back], status[back])
