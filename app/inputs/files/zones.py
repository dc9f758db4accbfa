"""Turn wall-clock times into UTC, through the nights on which the clocks change."""

from datetime import timedelta
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from faultwatch.app.errors import InvalidError
from faultwatch.app.inputs.files.spool import Records
from faultwatch.app.inputs.files.stamps import DAY, MINUTE, WALL_EPOCH
from faultwatch.app.times import MICROSECOND, Times


class Localiser:
    """Takes records in file order. Those in a repeated hour wait for the end of the file."""

    def __init__(self, zone: ZoneInfo) -> None:
        self._zone = zone
        self._held: list[Records] = []
        self._previous: Times = np.empty(0, np.int64)
        self._forward = self._backward = 0

    def convert(self, records: Records, local: NDArray[np.bool_]) -> Records:
        """The records whose UTC time is certain, with that time."""
        first, second = self._offsets(records["time"])
        skipped = local & (first < second)
        if skipped.any():
            raise self._refuse(records[skipped][0], "does not exist", "go forward then")
        repeated = local & (first > second)
        if repeated.any():
            self._held.append(records[repeated])
        records["time"] -= np.where(local, first, 0)
        records = records[~repeated]
        steps = np.diff(np.concatenate([self._previous, records["time"]]))
        self._forward += int((steps > 0).sum())
        self._backward += int((steps < 0).sum())
        if len(records):
            self._previous = records["time"][-1:].copy()
        return records

    def settle(self) -> list[Records]:
        """The records that waited, one array for each night."""
        if not self._held:
            return []
        held = np.concatenate(self._held)
        nights = (held["time"] + DAY // 2) // DAY
        return [self._settle_night(held[nights == night]) for night in np.unique(nights)]

    def _settle_night(self, records: Records) -> Records:
        fewer, more = sorted((self._forward, self._backward))
        series = np.unique(records["series"])
        # A file in series order steps back once for each series; a shuffled one, all the time.
        ordered = fewer <= max(more // 20, len(series) - 1) and (more > 0 or len(records) > 3)
        if self._backward > self._forward:
            records = records[::-1].copy()
        later = _second_pass(records) if ordered and not fewer else None
        if later is None:
            later = np.zeros(len(records), bool)
            for one in series:
                own = records["series"] == one
                found = _second_pass(records[own]) if ordered else None
                if found is None:
                    raise self._refuse(
                        records[own][0],
                        "happens twice",
                        "go back then, and the order of the rows does not tell which is meant",
                    )
                later[own] = found
        first, second = self._offsets(records["time"])
        records["time"] -= np.where(later, second, first)
        return records

    def _offsets(self, times: Times) -> tuple[Times, Times]:
        """Each time's offset before and after a clock change. Nearly always they are equal."""
        days, index = np.unique(times // DAY, return_inverse=True)
        starts = np.array([self._offset(day * DAY, 0) for day in days.tolist()], np.int64)
        ends = np.array([self._offset((day + 1) * DAY, 1) for day in days.tolist()], np.int64)
        first, second = starts[index], starts[index]
        changing = (starts != ends)[index]
        minutes, index = np.unique(times[changing] // MINUTE, return_inverse=True)
        for fold, offsets in enumerate((first, second)):
            exact = [self._offset(minute * MINUTE, fold) for minute in minutes.tolist()]
            offsets[changing] = np.array(exact, np.int64)[index]
        return first, second

    def _offset(self, wall: int, fold: int) -> int:
        moment = (WALL_EPOCH + wall * MICROSECOND).replace(fold=fold)
        return (self._zone.utcoffset(moment) or timedelta()) // MICROSECOND

    def _refuse(self, record: np.void, fault: str, reason: str) -> InvalidError:
        wall = WALL_EPOCH + int(record["time"]) * MICROSECOND
        return InvalidError(
            f"Line {record['line']}: {wall} {fault} in {self._zone.key}, as the clocks {reason}. "
            "Export with offsets or in UTC; or, if the logger ignores summer time, give a fixed "
            "zone, such as --timezone Etc/GMT-1 for UTC+1.",
            "timezone",
        )


def _second_pass(records: Records) -> NDArray[np.bool_] | None:
    """Which times follow the one step back, or None if there is not exactly one."""
    times = records["time"]
    back = np.flatnonzero(np.diff(times) < 0)
    if len(times) == 2 and times[0] == times[1] and np.ptp(records["series"]) == 0:
        back = np.array([0])  # hourly readings repeat a time without stepping back
    return np.arange(len(times)) > back[0] if len(back) == 1 else None
