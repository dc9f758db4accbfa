"""When a sensor's lasting trend will reach a limit.

The series is reduced to the means of a few dozen bins. A family of curves is fitted to those: level
until some onset, and then rising straight or ever faster. The forecast is the plainest curve that
fits, and its range spans all that fit about as well.
"""

from typing import NamedTuple

import numpy as np

from faultwatch.models.arrays import Array, Index, spread_evenly

BINS = 48
FEWEST_IN_A_BIN = 2
FEWEST_RISING = 16
"""The bins that a trend must span. One that began later is looked at in the newest half of the series."""

POWERS, EXPONENTS = np.array([1, 1.5, 2, 3]), np.array([1, 2, 3, 4.5])
"""The curves from 0 to 1: powers of the time since the onset, and exponentials. The first is straight."""

CLEAR = 8.0
"""A trend has risen this many times as far as its bins scatter. Real plants' wander seldom does."""

PLAUSIBLE = 8.0
"""A curve fits about as well as the best if its χ² is at most this much higher."""

MISFIT = 0.1
"""No machine keeps to a curve exactly, so the range has this share of the time left on either side."""

HORIZON = 5.0
"""A trend says nothing of a time further ahead than this many times its own length."""

SLOW_BINS, FEWEST_DAYS, FITTED_ROWS = 3, 3, 1000
"""Swings with load and hour are told from a trend that is straight in each third of the series. So a
daily cycle needs three days."""


class Forecast(NamedTuple):
    at: float
    earliest: float
    latest: float


def time_to_limit(
    times: Array, values: Array, limit: float, before: float = -np.inf
) -> Forecast | None:
    """When rising `values` reach `limit`. For a low limit, negate both. None if they are steady,
    cyclic, have only stepped, or are there already.

    `before` is the highest that they usually read before these times. A trend leads beyond it.
    """
    while len(times) >= BINS * FEWEST_IN_A_BIN:
        t, v = _binned(times - times[-1], values)
        if v[-3:].mean() <= max(before, np.median(v)):
            return None
        if found := _forecast(t, v, limit, before):
            return Forecast(*(times[-1] + wait for wait in found))
        cut = len(times) // 2
        before = max(before, float(np.quantile(v[: BINS // 2], 0.95)))
        times, values = times[cut:], values[cut:]
    return None


def _binned(times: Array, values: Array) -> tuple[Array, Array]:
    """The mean of each bin, with its wildest values pulled in."""
    size = len(times) // BINS
    times, values = (series[-size * BINS :].reshape(BINS, size) for series in (times, values))
    ordered, trim = np.sort(values, axis=1), (size + 5) // 10
    return times.mean(axis=1), ordered.clip(ordered[:, [trim]], ordered[:, [-1 - trim]]).mean(
        axis=1
    )


def _forecast(t: Array, v: Array, limit: float, before: float) -> Forecast | None:
    """Times count from the newest reading."""
    ages = -np.interp(np.arange(0, BINS - 3, 1 / 3), np.arange(BINS), t)  # of each onset
    x, k = np.maximum(1 + t / ages[:, None], 0), EXPONENTS[:, None, None]
    shapes = np.vstack([x ** POWERS[:, None, None], np.expm1(k * x) / np.expm1(k)])
    centred = shapes - shapes.mean(axis=2, keepdims=True)  # (curves, onsets, bins)
    leverage = np.square(centred).sum(axis=2)
    rises = centred @ (v - v.mean()) / leverage
    errors = np.maximum(BINS * v.var() - np.square(rises) * leverage, 0)
    levels = v.mean() + rises * (1 - shapes.mean(axis=2))

    best = np.unravel_index(errors.argmin(), errors.shape)
    misses = v - v.mean() - rises[best] * centred[best]
    scatter = np.sqrt(errors[best] / (BINS - 4)) + 2e-3 * abs(rises[best]) + 1e-150
    # Bins that miss on the same side as their neighbours are worth fewer independent ones.
    alike = np.clip(misses[1:] @ misses[:-1] / (BINS * scatter**2), 0, 0.9)
    doubt = scatter * np.sqrt((1 + alike) / (1 - alike))
    plausible = (errors - errors[best] <= PLAUSIBLE * doubt**2) & (rises > 0)
    curve, onset = (0, errors[0].argmin()) if plausible[0].any() else best
    rise, level, rising = rises[curve, onset], levels[curve, onset], np.flatnonzero(x[onset])
    clear = rise > CLEAR * scatter and level - before > rise / 2 and level < limit
    if not (clear and len(np.flatnonzero(x[errors[0].argmin()])) >= FEWEST_RISING):
        return None
    if not _keeps_rising(t, v, shapes[curve, onset] * rise, rising, scatter):
        return None

    def wait(error: Array | float) -> Array:
        with np.errstate(all="ignore"):
            growth = 1 + np.maximum(limit - levels, 0) / np.maximum(rises + error, 0)
            powers, rest, k = growth[: len(POWERS)], growth[len(POWERS) :], EXPONENTS[:, None]
            reached = np.vstack([powers ** (1 / POWERS[:, None]), np.log1p(rest * np.expm1(k)) / k])
        return ages * (reached - 1)

    at, farthest = float(wait(0)[curve, onset]), HORIZON * ages[onset]
    error = 2 * doubt / np.sqrt(leverage)
    earliest, latest = (
        wait(error)[plausible].min(),
        min(wait(-error)[plausible].max(), 2 * farthest),
    )
    return Forecast(at, earliest * (1 - MISFIT), latest * (1 + MISFIT)) if at <= farthest else None


def _keeps_rising(t: Array, v: Array, curve: Array, rising: Index, scatter: float) -> bool:
    """Whether the later parts rise as the curve does, and by no one step. A warm-up levels off, a
    cycle turns, and a step is over at once."""
    for part in np.array_split(rising, 3)[1:]:
        first, second = (part[k] for k in np.triu_indices(len(part), 1))
        seen, fitted = (
            np.median((x[second] - x[first]) / (t[second] - t[first])) for x in (v, curve)
        )
        if seen < fitted / 2:
            return False
    return bool(np.diff(v - curve).max() < max(curve[-1] / 4, 4 * scatter))


def at_peak(times: Array, values: Array, causes: Array) -> Array:
    """The values as they would be at their highest load and hour, since a limit is first reached there.

    `times` are in seconds, and `causes` (n, k) are the context sensors. Values that these and the
    time of day do not mostly explain stay as they are.
    """
    if len(times) < BINS * FEWEST_IN_A_BIN:
        return values
    heard = np.maximum.accumulate(np.isfinite(causes) * np.arange(len(times))[:, None])
    held = np.ma.masked_invalid(np.take_along_axis(causes, heard, 0).clip(-1e100, 1e100))
    causes = np.ma.filled((held - held.mean(axis=0)) / (held.std(axis=0) + 1e-12), 0)
    swings = [causes, np.square(causes)]
    if times[-1] - times[0] >= FEWEST_DAYS * 86400:
        hours = np.outer(times, [1, 2]) * (2 * np.pi / 86400)
        swings += [np.sin(hours), np.cos(hours)]
    X, rows = np.hstack(swings), spread_evenly(len(times), FITTED_ROWS)
    # What is slow belongs to the trend, and is taken out of both sides first.
    bins = np.arange(len(rows)) * SLOW_BINS // len(rows)
    both = np.column_stack([X[rows], values[rows]])
    slow = np.column_stack(
        [np.eye(SLOW_BINS)[bins], np.eye(SLOW_BINS)[bins] * rows[:, None] / len(times)]
    )
    both -= slow @ np.linalg.lstsq(slow, both)[0]
    slopes = np.linalg.lstsq(both[:, :-1], both[:, -1], rcond=1e-3)[0]
    if (both[:, :-1] @ slopes).var() <= both[:, -1].var() / 2:
        return values
    return values - (explained := X @ slopes) + np.quantile(explained, 0.95)
