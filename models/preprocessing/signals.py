"""From readings in the sensors' own units to signals whose healthy range is about −0.5 to 0.5."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from faultwatch.models.arrays import Array, Mask, plain
from faultwatch.models.jit import loops

LARGEST = 1e300
FARTHEST = 1e12
"""Signals are clipped this many ranges from their centre, so that every score is finite."""

RATE_ROWS = 3
"""The earlier rows that a counter's rate depends on."""

ROUNDING = 0.01
"""Rounding may keep as few as three significant digits, or two decimals of a narrow sensor."""

DECADES = 10.0 ** -np.arange(4)


def wrap(values: Any, centre: Any, period: Any) -> Any:
    """Moves each angle by whole turns to where it is nearest to `centre`. Also for plain numbers.

    A value that is over two turns out is an error code, and stays as it is.
    """
    turns = np.rint((values - centre) / (period + (period == 0)))
    return values - period * turns * (np.abs(turns) <= 1)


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


def is_multiple(values: Any, steps: Any) -> Any:
    """The tolerance allows for values that were sent as 32-bit floats. NaN steps give False."""
    counts = np.minimum(np.maximum(values, -1e100), 1e100) / steps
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

    def arrays(self) -> tuple[Any, ...]:
        """For `loops`, with each signal's bounds, and its rounding steps from the finest up."""
        reach = np.minimum(self.scale, LARGEST / FARTHEST * 10) * FARTHEST
        own = self.centre, self.scale, self.counters, self.per_second, self.period
        derived = self.centre - reach, self.centre + reach, np.sort(self.rounding, axis=1)
        return *plain(*own, *derived), float(self.interval), float(self.gap)

    def steps(self, X: Array, times: Array | None) -> Array:
        """The seconds from the row before to each row."""
        steps = np.full(len(X), self.interval)
        if times is not None:
            steps[1:] = np.nan_to_num(np.diff(times), nan=self.interval)
        return steps

    def transform(self, X: Array, steps: Array) -> Array:
        """A counter becomes its rate. That is NaN across a pause, and around a reset."""
        Z = np.empty(X.shape)
        loops().signals(self.arrays(), *plain(X, steps), 0, Z)
        return Z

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
