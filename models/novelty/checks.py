"""The statistics that are watched for each sensor, and their limits."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from faultwatch.models.arrays import Array, Mask, moving_mean, moving_median

SHORT, LONG = 8, 32
"""The readings in a quick mean and in a sensitive one."""

WINDOW = LONG + 3
"""The earlier rows that a statistic depends on: the long mean, of medians of five."""

LEAP, READING, SHIFT, SLOW_SHIFT, NOISE, BETWEEN, LEVEL, SLOW_LEVEL = range(8)
"""The checks. Of one reading: its signal, and its residual. Of the residuals: their short and long
means, and the mean size of their steps. Of the signal: the long mean of how deep it lies
between two states, and its short and long means."""

ROWS_NEEDED = np.array([0, 0, SHORT + 3, WINDOW, LONG, WINDOW, SHORT + 3, WINDOW])


@dataclass(frozen=True)
class Checks:
    """Arrays are (checks, sensors), in ranges. A check fails beyond `high + above` or `low − below`.

    Attributes
    ----------
    low, high : where the statistic lies in healthy running. For a residual both are its centre.
    below, above : the room beyond those. It is infinite where a check does not apply.
    drift : further room for a sensor that was still drifting in a short baseline.
    valley : (2, sensors) the ends of a stretch of values that the sensor only passes through.
    """

    low: Array
    high: Array
    below: Array
    above: Array
    drift: Array
    valley: Array

    @classmethod
    def open(cls, sensors: int) -> "Checks":
        """Checks that never fail."""
        low, high, drift = np.zeros((3, len(ROWS_NEEDED), sensors))
        return cls(low, high, low + np.inf, high + np.inf, drift, np.zeros((2, sensors)))

    @cached_property
    def _bounds(self) -> tuple[Array, Array, Array, Array]:
        """Bounds on one reading's part in a long mean, or a short burst would linger in it."""
        low = self.low - 2 * (self.below + self.drift)
        high = self.high + 2 * (self.above + self.drift)
        low, high = (np.concatenate([x[..., SHIFT, :], x[..., LEVEL, :]], -1) for x in (low, high))
        step = 2 * (self.high[..., NOISE, :] + self.above[..., NOISE, :])
        return low, high, step, (self.low + self.high)[..., SLOW_LEVEL, :] / 2

    def statistics(self, residuals: Array, Z: Array, regular: Mask | None = None) -> Array:
        """(rows, checks, sensors) for all rows but the first `WINDOW`. NaN counts as healthy.

        `regular` marks the rows that came about one usual interval after the row before. After a
        longer wait a larger step is no sign of noise.
        """
        low, high, largest_step, middle = self._bounds
        d, missing = Z.shape[-1], Z != Z
        steps = np.abs(residuals[WINDOW - LONG + 1 :] - residuals[WINDOW - LONG : -1])
        if missing.any():
            residuals, Z = np.where(missing, 0.0, residuals), np.where(missing, middle, Z)
            steps = np.where(steps == steps, steps, self.high[..., NOISE, :])
        if regular is not None:
            steps *= regular[WINDOW - LONG + 1 :, ..., None]
        both = moving_median(np.concatenate((residuals, Z), axis=-1))
        short = moving_mean(both[LONG - SHORT :], SHORT)
        long = moving_mean(np.minimum(np.maximum(both, low), high), LONG)

        found = np.empty((*short.shape[:-1], len(ROWS_NEEDED), d))
        found[..., LEAP, :], found[..., READING, :] = Z[WINDOW:], residuals[WINDOW:]
        found[..., SHIFT, :], found[..., LEVEL, :] = short[..., :d], short[..., d:]
        found[..., SLOW_SHIFT, :], found[..., SLOW_LEVEL, :] = long[..., :d], long[..., d:]
        found[..., NOISE, :] = moving_mean(np.minimum(steps, largest_step), LONG)
        found[..., BETWEEN, :] = 0
        if self.valley.any():
            depth = np.minimum(Z - self.valley[..., 0, :], self.valley[..., 1, :] - Z)
            depth = np.maximum(depth, 0) * ~missing
            found[..., BETWEEN, :] = moving_mean(depth[WINDOW - LONG + 1 :], LONG)
        return found

    def ratios(
        self, statistics: Array, slack: tuple[Array, Array] | None = None
    ) -> tuple[Array, Array]:
        """How much of its room each statistic uses: without the room for drift, and with it.

        `slack` is how far below and above each may go for a known reason, such as rounding.
        """
        under, over = self.low - statistics, statistics - self.high
        if slack is not None:
            under -= slack[0]
            over -= slack[1]
        excess = np.maximum(np.maximum(under, over), 0)
        room = np.where(over > under, self.above, self.below)
        return excess / room, excess / (room + self.drift)
