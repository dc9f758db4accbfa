"""A checked file: readings in time order, with equal times merged."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from faultwatch.app.inputs.files.numbers import MAX_PROBLEMS
from faultwatch.app.inputs.files.sensors import Sensors
from faultwatch.app.inputs.files.spool import Records, Spool, starts
from faultwatch.app.times import Times, format_time


@dataclass(frozen=True)
class Chunk:
    times: Times  # (n,) Unix microseconds, strictly increasing
    values: NDArray[np.float64]  # (n, sensors), NaN where missing
    labels: NDArray[np.object_] | None  # (n,) None if healthy, else the fault's name or ""

    def __getitem__(self, rows: slice) -> Chunk:
        labels = None if self.labels is None else self.labels[rows]
        return Chunk(self.times[rows], self.values[rows], labels)


class Table:
    """Lives in a temporary file, and so only inside the `with` block of `read_file`."""

    def __init__(self, sensors: Sensors, labels: list[str | None] | None, store: Spool) -> None:
        self.sensors = sensors.names
        self.units = sensors.units
        self.rows = 0  # data rows in the file
        self.readings = 0  # distinct times with a value
        self.first = self.last = 0
        self.notes: list[str] = []
        self.lost = 0  # rows that cannot be stored, in whole or in part
        self.overwritten = 0  # those of them that a later row with the same time replaces
        self._problems = dict(sorted(sensors.problems)[:MAX_PROBLEMS])
        self._places = sensors.places
        self._labels = None if labels is None else np.array(labels, object)
        self._store = store

    @property
    def problems(self) -> list[str]:
        """The first lost rows, each with its line and the reason."""
        return [self._problems[line] for line in sorted(self._problems)]

    def chunks(self, size: int) -> Iterator[Chunk]:
        """The readings, oldest first, `size` at a time."""
        pending = np.empty(0, self._store.dtype)
        for run in self._store.runs():
            pending = np.concatenate([pending, run])
            edges = np.append(starts(pending["time"]), len(pending))[::size]
            for start, end in pairwise(edges):
                yield self._pivot(pending[start:end])
            pending = pending[edges[-1] :]
        if len(pending):
            yield self._pivot(pending)

    def report(self, line: int, problem: str) -> None:
        self._problems.setdefault(line, problem)
        if len(self._problems) > MAX_PROBLEMS:
            del self._problems[max(self._problems)]

    def add(self, records: Records) -> None:
        """Take the next block of records, which are sorted by time, series and line."""
        values = records["values"]
        values[self._places[records["series"]] < 0] = np.nan
        garbled = np.isinf(values)
        values[garbled] = np.nan
        lost = garbled.any(axis=1)
        begins = starts(records["time"], records["series"])
        if len(begins) < len(records):
            records = self._merge(records, begins, lost)
        self.lost += int(lost.sum())
        # A label holds for its time, even where its own row has no value.
        begins = starts(records["time"])
        labels = np.maximum.reduceat(records["label"], begins)
        records["label"] = np.repeat(labels, np.diff(begins, append=len(records)))
        records = records[~np.isnan(records["values"]).all(axis=1)]
        if len(records):
            if not self.readings:
                self.first = int(records["time"][0])
            self.last = int(records["time"][-1])
            self.readings += len(starts(records["time"]))
            self._store.add(records)

    def _merge(
        self, records: Records, begins: NDArray[np.intp], lost: NDArray[np.bool_]
    ) -> Records:
        """One record for each time and series, with each sensor's last value. Marks `lost`."""
        values = records["values"]
        present = ~np.isnan(values)
        rows = np.where(present, np.arange(len(records))[:, None], -1)
        winners = np.maximum.reduceat(rows, begins)
        merged = records[begins]
        merged["values"] = np.where(winners < 0, np.nan, np.take_along_axis(values, winners, 0))
        merged["label"] = np.maximum.reduceat(records["label"], begins)
        group = np.repeat(np.arange(len(begins)), np.diff(begins, append=len(records)))
        beaten = present & (values != merged["values"][group])
        losers = np.flatnonzero(beaten.any(axis=1))
        lost[losers] = True
        self.overwritten += len(losers)
        for row in losers[np.argsort(records["line"][losers])[:MAX_PROBLEMS]]:
            column = beaten[row].argmax()
            loser, winner = records[row], records[winners[group[row], column]]
            name = self.sensors[self._places[loser["series"], column]]
            self.report(
                int(loser["line"]),
                f"Line {loser['line']}: {name!r} is {loser['values'][column]} at "
                f"{format_time(int(loser['time']))}, but line {winner['line']} gives "
                f"{winner['values'][column]} for the same time, and is kept. To keep both, export "
                "finer times, or add --spread.",
            )
        return merged

    def _pivot(self, records: Records) -> Chunk:
        times, first, rows = np.unique(records["time"], return_index=True, return_inverse=True)
        # The spare last column takes what belongs to no sensor.
        values = np.full((len(times), len(self.sensors) + 1), np.nan)
        values[rows[:, None], self._places[records["series"]]] = records["values"]
        labels = None if self._labels is None else self._labels[records["label"][first]]
        return Chunk(times, np.ascontiguousarray(values[:, :-1]), labels)
