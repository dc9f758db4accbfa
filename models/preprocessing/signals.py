"""From readings in the sensors' own units to signals whose healthy range is about −0.5 to 0.5."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from faultwatch.models.arrays import Array, Mask

LARGEST = 1e300
FARTHEST = 1e12
"""Signals are clipped this many ranges from their centre, so that every score is finite."""

RATE_ROWS = 3
"""The earlier rows that a counter's rate depends on."""

ROUNDING = 0.01
"""Rounding may keep as few as three significant digits, or two decimals of a narrow sensor."""

DECADES = 10.0 ** -np.arange(4)


def rates(counts: Array, seconds: Array) -> Array:
    """How fast counters rise. `seconds` is the length of each step, or 1 for a rate by the reading.

    A lone fall is a reset or a blip of the meter, so it and the step after it are NaN.
    """
    rises = np.diff(np.clip(counts, -LARGEST, LARGEST), axis=0, prepend=np.nan)
    falls = rises < 0
    lone = falls.copy()
    lone[1:] &= ~falls[:-1]
    lone[1:] |= lone[:-1].copy()
    with np.errstate(over="ignore"):
        return np.where(lone, np.nan, rises / seconds)


def wrap(values: Array, centre: Array, period: Array) -> Array:
    """Moves each angle by whole turns to where it is nearest to `centre`.

    A value that is over two turns out is an error code, and stays as it is.
    """
    turns = np.rint((values - centre) / np.where(period > 0, period, np.inf))
    return values - period * np.where(np.abs(turns) <= 1, turns, 0)


def usual_interval(gaps: Array, otherwise: float) -> float:
    """The usual time between readings. Of two middle gaps it is the shorter, as outages are long."""
    gaps = np.sort(gaps[gaps > 0])
    return float(gaps[(len(gaps) - 1) // 2]) if len(gaps) else float(otherwise)


def rounding_steps(values: Array, centre: float, span: float) -> Array:
    """The decimal steps, coarsest first, that a gateway might round one sensor's values to.

    A step that `values` are rounded to already is NaN.
    """
    coarsest = max(ROUNDING * abs(centre), min(span, ROUNDING), span / 20)
    steps = 10.0 ** np.floor(np.log10(np.clip(coarsest, 1e-200, 1.0)) + 1e-9) * DECADES
    return np.where(is_multiple(values[:, None], steps).mean(axis=0) > 0.99, np.nan, steps)


def is_multiple(values: Array, steps: Array) -> Mask:
    """The tolerance allows for values that were sent as 32-bit floats. NaN steps give False."""
    counts = np.clip(values, -1e100, 1e100) / steps
    return np.abs(counts - np.rint(counts)) < 1e-4


@dataclass(frozen=True)
class Signals:
    """Every array has one entry for each sensor.

    Attributes
    ----------
    centre, scale : the middle and the width of its healthy range, or of its rate's.
    counters, per_second : whether it is scored as a rate, and whether that is by the second.
    period : a full turn, for an angle; otherwise 0.
    rounding : (sensors, 4) the steps that it may be rounded to, and was not in the baseline; or NaN.
    interval : the usual time between readings.
    gap : a longer time than this between two readings is a pause.
    """

    centre: Array
    scale: Array
    counters: Mask
    per_second: Mask
    period: Array
    rounding: Array
    interval: float
    gap: float

    @cached_property
    def _bounds(self) -> tuple[Array, Array]:
        reach = np.minimum(self.scale, LARGEST / FARTHEST * 10) * FARTHEST
        return self.centre - reach, self.centre + reach

    @cached_property
    def _kinds(self) -> tuple[bool, bool]:
        return bool(self.counters.any()), bool(self.period.any())

    @cached_property
    def _finest(self) -> Array:
        return np.fmin.reduce(self.rounding, axis=-1)

    def steps(self, X: Array, times: Array | None) -> Array:
        """The seconds from the row before to each row."""
        steps = np.full(X.shape[:-1], self.interval)
        if times is not None:
            np.subtract(times[1:], times[:-1], out=steps[1:])
        return steps

    def transform(self, X: Array, steps: Array) -> Array:
        has_counters, has_angles = self._kinds
        if has_counters:
            X = np.where(self.counters, rates(X, self._seconds(steps)), X)
        low, high = self._bounds
        Z = np.minimum(np.maximum(X, low), high)
        if has_angles:
            Z = wrap(Z, self.centre, self.period)
        Z -= self.centre
        Z /= self.scale
        return Z

    def rounding_errors(self, X: Array) -> Array | None:
        """How far each signal may be from the truth through rounding, or None if none can be."""
        if not (rounded := is_multiple(X, self._finest)).any():
            return None
        steps = np.where(is_multiple(X[..., None], self.rounding), self.rounding, 0)
        return rounded * steps.max(axis=-1) / 2 / self.scale

    def in_units(self, Z: Array, spread: Array, X: Array, steps: Array) -> tuple[Array, Array]:
        """Takes signals for the rows `X`, and their spread, back to the sensors' own units."""
        with np.errstate(over="ignore", invalid="ignore"):
            values, spread = self.centre + Z * self.scale, spread * self.scale
            seconds = self._seconds(steps)
            counted = np.vstack([X[:1], X[:-1]]) + values * seconds
            counted = np.where(np.isnan(counted), np.nan_to_num(X), counted)
            values = wrap(values, np.where(np.isnan(X), values, X), self.period)
            values = np.where(self.counters, counted, values)
            spread = np.where(self.counters, spread * np.nan_to_num(seconds, nan=1), spread)
        return np.clip(values, -10 * LARGEST, 10 * LARGEST), np.minimum(spread, LARGEST)

    def _seconds(self, steps: Array) -> Array:
        """What each counter's rise is divided by. NaN across a pause, when its pace is unknown."""
        known = ((steps > 0) & (steps <= self.gap))[..., None]
        return np.where(known, np.where(self.per_second, steps[..., None], 1.0), np.nan)
