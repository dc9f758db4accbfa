"""From readings in the sensors' own units to bounded signals of about unit spread."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from faultwatch.models.kernels import Array, Index, Mask

LARGEST = 1e300
FARTHEST = 1e12
"""Signals are clipped this many spreads from their centre, so that every score is finite."""

DESPIKE_ROWS = 4
NO_FENCE = np.array([[-2 * FARTHEST], [2 * FARTHEST]])

OVERSHOOT = 16.0
"""Beyond a fence, the first unit counts this many times more."""


def ages(breaks: Mask) -> Index:
    """For each row, how many rows came before it since the last break.

    `breaks[i]` says that rows i and i + 1 are not neighbours.
    """
    rows = np.arange(len(breaks) + 1)
    starts = rows.copy()
    starts[1:] *= breaks
    return rows - np.maximum.accumulate(starts)


def rates(counts: Array, steps: Array, per_second: Mask) -> Array:
    """How fast counters rise. The first row, a reset and a step of NaN seconds give NaN."""
    rises = np.diff(np.clip(counts, -LARGEST, LARGEST), axis=0)
    rises[(rises < 0) | ~(steps > 0)[:, None]] = np.nan
    with np.errstate(over="ignore"):
        rises[:, per_second] /= steps[:, None]
    return np.vstack([np.full((1, counts.shape[1]), np.nan), np.minimum(rises, LARGEST)])


def despike(Z: Array, allowance: Array) -> Array:
    """Pulls each value to within `allowance` of the middle two of the four before it.

    A spike of one or two readings is cut short, a step passes two readings late, and ordinary
    noise is untouched, so exact relations between sensors survive. The result lacks the first
    `DESPIKE_ROWS` rows.
    """
    first, second = Z[:-2], Z[1:-1]
    lower, upper = np.minimum(first, second), np.maximum(first, second)
    a, b = np.maximum(lower[:-2], lower[2:]), np.minimum(upper[:-2], upper[2:])
    raised = np.maximum(Z[DESPIKE_ROWS:], np.minimum(a, b) - allowance)
    return np.minimum(raised, np.maximum(a, b) + allowance, out=raised)


@dataclass(frozen=True)
class Signals:
    """Turns d sensors into channels: one for each sensor, then the squares of a few.

    Attributes
    ----------
    centre, scale : (d,) of each sensor, or of its rate if it is a counter.
    counters : (d,) the sensors that are scored as a rate.
    per_second : (d,) counters whose rate is taken by the second, not by the reading.
    squared : the context sensors to which the others respond along a curve.
    interval : the usual time between readings.
    gap : a longer time than this between two readings restarts every window.
    fences : (2, d) the low and high signal that each sensor has no business passing, or None.
    """

    centre: Array
    scale: Array
    counters: Mask
    per_second: Mask
    squared: Index
    interval: float
    gap: float
    fences: Array | None = None

    @cached_property
    def _limits(self) -> tuple[Array, Array]:
        reach = np.minimum(self.scale, LARGEST / FARTHEST * 10) * FARTHEST
        return self.centre - reach, self.centre + reach

    @property
    def sensors(self) -> Index:
        """The sensor behind each channel."""
        return np.r_[np.arange(len(self.centre)), self.squared]

    @cached_property
    def has_counters(self) -> bool:
        return bool(self.counters.any())

    def steps(self, times: Array | None, rows: int) -> Array:
        """The seconds from each row to the next; NaN across a gap."""
        if times is None:
            return np.full(rows - 1, self.interval)
        steps = np.diff(times)
        return np.where(steps > self.gap, np.nan, steps)

    def channels(self, X: Array, times: Array | None) -> Array:
        if self.has_counters:
            X = X.copy()
            steps = self.steps(times, len(X))
            X[:, self.counters] = rates(X[:, self.counters], steps, self.per_second[self.counters])
        low, high = self._limits
        Z = np.minimum(np.maximum(X, low), high)
        Z -= self.centre
        Z /= self.scale
        if self.fences is not None:
            beyond = Z - np.minimum(np.maximum(Z, self.fences[0]), self.fences[1])
            if np.count_nonzero(beyond):
                Z += OVERSHOOT * np.clip(beyond, -1, 1)
        return np.hstack([Z, np.square(Z[:, self.squared])]) if len(self.squared) else Z

    def in_units(
        self, expected: Array, spread: Array, X: Array, times: Array | None
    ) -> tuple[Array, Array]:
        """Takes the expected signals of the rows `X`, and their spread, back to readings."""
        with np.errstate(over="ignore", invalid="ignore"):
            expected, spread = self.centre + expected * self.scale, spread * self.scale
            if self.has_counters:
                steps = np.r_[np.nan, self.steps(times, len(X))][:, None]
                seconds = np.where(self.per_second, np.nan_to_num(steps, nan=self.interval), 1.0)
                counted = np.vstack([X[:1], X[:-1]]) + expected * seconds
                counted = np.where(np.isnan(counted + steps), np.nan_to_num(X), counted)
                expected = np.where(self.counters, counted, expected)
                spread = spread * seconds
        return np.clip(expected, -10 * LARGEST, 10 * LARGEST), np.minimum(spread, LARGEST)
