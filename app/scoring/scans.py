"""Readings of different sensors that come moments apart are one scan, and are judged as one reading.

They stay stored as they came.
"""

from dataclasses import dataclass

import numpy as np

from faultwatch.app.arrays import Flags
from faultwatch.app.db import rows as stored
from faultwatch.app.db.database import Tx
from faultwatch.app.db.rows import Rows
from faultwatch.app.times import SECOND, Times

# How long a scan waits for its missing sensors.
WAIT = 3 * SECOND


@dataclass(slots=True)
class Scans:
    readings: Rows
    rows: Rows  # one for each scan, at the time of its first reading
    starts: Times | None  # each scan's first reading; None where every reading is a scan

    def first(self, scan: int) -> int:
        """The number of a scan's first reading."""
        return scan if self.starts is None else int(self.starts[scan])

    def any(self, flags: Flags) -> Flags:
        """From flags for readings to flags for scans."""
        return flags if self.starts is None else np.logical_or.reduceat(flags, self.starts)

    def share_scores(self) -> None:
        """Give each reading its scan's score."""
        if self.starts is not None:
            sizes = np.diff(self.starts, append=len(self.readings))
            self.readings.scores[:] = self.rows.scores.repeat(sizes)
            self.readings.models[:] = self.rows.models.repeat(sizes)


def group(readings: Rows, interval: float) -> Scans:
    """A scan ends before a reading that repeats one of its sensors, or that follows a gap.

    `interval` is the usual time between scans, or infinite if that is not known yet.
    """
    times, present = readings.times, readings.values == readings.values
    if len(times) < 2 or present.all():
        return Scans(readings, readings, None)
    joins = (np.diff(times) <= min(WAIT, interval / 2)) & present[1:].any(axis=1)
    joins &= ~(present[1:] & present[:-1]).any(axis=1)
    if not joins.any():
        return Scans(readings, readings, None)

    # For each reading, the latest earlier one that has any of its sensors.
    latest = np.maximum.accumulate(np.where(present, np.arange(len(times))[:, None], -1))
    repeated = np.where(present[1:], latest[:-1], -1).max(axis=1)
    firsts = [0]
    for row, (close, earlier) in enumerate(zip(joins.tolist(), repeated.tolist(), strict=True), 1):
        if not close or earlier >= firsts[-1]:
            firsts.append(row)
    starts = np.array(firsts)
    rows = readings[starts]
    rows.values = np.fmax.reduceat(readings.values, starts)
    return Scans(readings, rows, starts)


def before(tx: Tx, asset_id: int, width: int, time: int, count: int, interval: float) -> Rows:
    """The stored readings of the last `count` scans before this time, or all if there are fewer."""
    limit = count + 1
    while True:
        found = group(
            stored.read(tx, asset_id, width, end=time - 1, limit=limit, newest=True), interval
        )
        if len(found.rows) > count:  # the first may have been cut short
            return found.readings[found.first(len(found.rows) - count) :]
        if len(found.readings) < limit:
            return found.readings
        limit *= 4
