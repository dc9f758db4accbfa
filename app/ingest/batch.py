"""The one shape that every input takes on its way in, and the answer that it gets."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Self

import numpy as np

from faultwatch.app import limits
from faultwatch.app.arrays import Floats
from faultwatch.app.errors import InvalidError, TooLargeError
from faultwatch.app.times import Times

NO_TIME = -(2**62)  # the server stamps these readings
REJECTED, ACCEPTED, DUPLICATE, REPLACED = range(4)
_ALL = slice(None)


@dataclass(slots=True)
class Series:
    """Readings of one asset that name the same sensors. `index` is their place in the batch."""

    asset: str
    sensors: tuple[str, ...]
    times: Times
    values: Floats
    index: Times

    def __getitem__(self, which: Any) -> "Series":
        parts = self.times[which], self.values[which], self.index[which]
        return Series(self.asset, self.sensors, *parts)


@dataclass(slots=True)
class Batch:
    size: int
    series: list[Series] = field(default_factory=list)
    rejected: dict[int, str] = field(default_factory=dict)
    history: bool = False

    def __post_init__(self) -> None:
        if self.size > limits.READINGS_A_REQUEST:
            raise TooLargeError(
                f"The limit is {limits.READINGS_A_REQUEST:,} readings a request, and this has "
                f"{self.size:,}. Send them in parts."
            )

    def add(
        self,
        assets: Sequence[str],
        sensors: tuple[str, ...],
        times: Times,
        values: Floats,
        index: Times,
    ) -> None:
        """Add readings that name the same sensors. Those with a bad name or value are rejected."""
        try:
            check_sensors(sensors)
        except InvalidError as error:
            return self.reject(index, str(error))
        infinite = np.isinf(values)
        if np.count_nonzero(infinite):
            for row, column in np.argwhere(infinite):
                self.rejected[int(index[row])] = (
                    f"The value of {sensors[column]!r} is infinite: send a number, or null."
                )
            keep = np.flatnonzero(~infinite.any(axis=1))
            assets = [assets[row] for row in keep.tolist()]
            times, values, index = times[keep], values[keep], index[keep]
        for asset, rows in _group(assets):
            if problem := limits.name_problem(asset):
                self.reject(index[rows], f"The asset's name {problem}.")
            elif rows is _ALL:
                self.series.append(Series(asset, sensors, times, values, index))
            else:
                self.series.append(Series(asset, sensors, times[rows], values[rows], index[rows]))

    def reject(self, index: Times, reason: str) -> None:
        self.rejected.update(dict.fromkeys(index.tolist(), reason))

    def by_asset(self) -> dict[str, list[Series]]:
        grouped: dict[str, list[Series]] = {}
        for series in self.series:
            grouped.setdefault(series.asset, []).append(series)
        return grouped

    @classmethod
    def join(cls, batches: Sequence["Batch"]) -> Self:
        """Several requests as one batch, so that they share a commit."""
        joined = cls(0, history=batches[0].history)
        for batch in batches:
            offset = joined.size
            joined.series += [
                Series(s.asset, s.sensors, s.times, s.values, s.index + offset)
                for s in batch.series
            ]
            joined.rejected.update({i + offset: why for i, why in batch.rejected.items()})
            joined.size += batch.size
        return joined


@dataclass(slots=True)
class Outcome:
    """What became of each reading of a batch, in the batch's order."""

    status: np.ndarray
    scores: Floats
    models: Floats
    rejected: dict[int, str]

    @classmethod
    def of(cls, batch: Batch) -> Self:
        (scores := np.empty(batch.size)).fill(np.nan)
        return cls(np.zeros(batch.size, np.int8), scores, scores.copy(), dict(batch.rejected))

    def part(self, start: int, end: int) -> "Outcome":
        rejected = {i - start: why for i, why in self.rejected.items() if start <= i < end}
        part = slice(start, end)
        return Outcome(self.status[part], self.scores[part], self.models[part], rejected)

    def counts(self) -> dict[str, int]:
        count = self.status.tobytes().count
        return {
            "accepted": count(ACCEPTED),
            "duplicates": count(DUPLICATE),
            "replaced": count(REPLACED),
        }


@lru_cache(256)
def check_sensors(sensors: tuple[str, ...]) -> None:
    """It raises, so that only names within the limits stay in the cache."""
    if not sensors:
        raise InvalidError("`values` is empty: name at least one sensor.")
    if len(sensors) > limits.SENSORS_AN_ASSET:
        raise InvalidError(f"The limit is {limits.SENSORS_AN_ASSET:,} sensors an asset.")
    for name in sensors:
        if problem := limits.name_problem(name):
            raise InvalidError(f"The sensor name {name!r:.60} {problem}.")


def _group(assets: Sequence[str]) -> Iterable[tuple[str, Any]]:
    """Each asset with its rows: a slice where that will do, since slices copy nothing."""
    if assets and assets.count(assets[0]) == len(assets):
        return [(assets[0], _ALL)]
    rows: dict[str, list[int]] = {}
    for row, asset in enumerate(assets):
        rows.setdefault(asset, []).append(row)
    return [(a, slice(r[0], r[0] + 1) if len(r) == 1 else np.array(r)) for a, r in rows.items()]
