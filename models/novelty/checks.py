"""The statistics that are watched for each sensor, and their limits."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from faultwatch.models.arrays import Array, plain
from faultwatch.models.jit import loops
from faultwatch.models.novelty.window import DISTANCE, SIGNAL, Window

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
    def open(cls, sensors: int) -> Checks:
        """Checks that never fail."""
        low, high, drift = np.zeros((3, len(ROWS_NEEDED), sensors))
        return cls(low, high, low + np.inf, high + np.inf, drift, np.zeros((2, sensors)))

    def arrays(self) -> tuple[Any, ...]:
        """For `loops`, with bounds on one reading's part in a long mean, or a short burst would
        linger in it; and the level that stands in for a missing value."""
        low = self.low - 2 * (self.below + self.drift)
        high = self.high + 2 * (self.above + self.drift)
        bounds = np.array([side[[SHIFT, LEVEL]] for side in (low, high)])
        step, middle = 2 * (self.high + self.above)[NOISE], (self.low + self.high)[SLOW_LEVEL] / 2
        own = self.low, self.high, self.below, self.above, self.drift, self.valley
        return plain(*own, bounds, step, middle)

    def smooth(self, window: Window) -> None:
        """Work out the terms of evenly spaced rows, from their planes."""
        planes, terms, steps, _ = window
        loops().smooth(self.arrays(), planes, np.zeros_like(steps), 1.0, 4, len(steps), terms)

    def statistics(self, residuals: Array, Z: Array) -> Array:
        """(rows, checks, sensors) for all rows but the first `WINDOW`. NaN counts as healthy."""
        window, found = Window.blank(*Z.shape), np.empty((len(Z) - WINDOW, *self.low.shape))
        window.planes[SIGNAL], window.planes[DISTANCE] = Z, residuals
        self.smooth(window)
        slack = np.empty((2, len(found), Z.shape[1]))
        loops().statistics(window.planes, window.terms, WINDOW, False, found, slack)
        return found

    def ratios(self, statistics: Array) -> tuple[Array, Array]:
        """How much of its room each statistic uses: without the room for drift, and with it."""
        found, no_slack = np.empty((2, *statistics.shape)), np.zeros((2, *statistics[:, 0].shape))
        loops().ratios(self.arrays(), *plain(statistics), no_slack, found)
        return found[0], found[1]
