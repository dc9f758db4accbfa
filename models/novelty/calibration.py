"""Sets each check's limits from held-out residuals.

Margins are in ranges. `python -m benchmarks.scorecard` measures them on real plants, and
docs/detection.md says what each one is worth.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from faultwatch.models.arrays import Array, Index
from faultwatch.models.novelty.checks import (
    BETWEEN,
    LEAP,
    LEVEL,
    LONG,
    NOISE,
    READING,
    SHIFT,
    SHORT,
    SLOW_LEVEL,
    SLOW_SHIFT,
    WINDOW,
    Checks,
)
from faultwatch.models.novelty.residuals import STATE_WIDTH
from faultwatch.models.novelty.thresholds import FOLDS, folds, upper_quantile

REACH = 0.995
"""The quantile of a healthy statistic that its room is a multiple of."""

MARGIN, LEAST_MARGIN = 2.0, 0.1
"""Room is twice the held-out reach, plus a tenth of the range. Real plants drift about that far."""

WIDEST = 6.0
"""But it is at most this many times the reach, so that a close relation stays closely watched."""

CEILING = 0.8
"""The most room that a residual gets, whatever the baseline. A move of one range always fails."""

LEVEL_MARGIN, LEVEL_CEILING = 0.12, CEILING / 2
"""The least and the most room beyond the healthy range itself. The least is for a sensor that always
stops at the same extreme. The range's edge is already half a range from its middle."""

DRIFT = 3.0
"""The most room for drift. It is for a sensor that did nothing else in a short baseline."""

JUMP = 0.35
"""A move of this many ranges in one reading, and ten times the usual move, is a change of state."""

SHORT_BASELINE = 400
"""Beyond this many rows the room for drift shrinks in proportion, as the range is better known."""

PACE = 2.0
"""Drift may go this many ranges in the length of the baseline. A quicker move is a fault."""


def fit_checks(
    held_out: Array, fitted: Array, Z: Array, steps: Array, rate: float, sequential: bool
) -> tuple[Checks, Array]:
    """The checks of some sensors, and the pace of their drift.

    Parameters
    ----------
    held_out, fitted : (n, d) their residuals under models fitted without each row, and with it.
    Z : (n, d) their signals.
    steps : (d,) the least room: each one's resolution.
    rate : the share of one sensor's healthy readings to flag.
    """
    n, d = Z.shape
    checks, fold = Checks.open(d), folds(n, sequential)
    room = np.zeros((LEVEL, d))
    room[READING] = _outlier_limits(held_out, fitted, fold, steps, rate, sequential)
    # Rows in a series are worth fewer independent ones, so a short one understates their spread.
    checks.below[READING] = checks.above[READING] = room[READING] * (1 + sequential * LONG / n)
    if not sequential:
        return checks, np.zeros(d)

    checks.valley[:] = np.transpose([_valley(column) for column in Z.T])
    unseen, seen = statistics(held_out, Z, checks.valley), statistics(fitted, Z, checks.valley)
    deepest = np.quantile(seen[:, BETWEEN], REACH, axis=0)
    checks.above[BETWEEN] = MARGIN * deepest + LEVEL_MARGIN
    checks.low[NOISE] = checks.high[NOISE] = unseen[:, NOISE].mean(axis=0)
    for check in (SHIFT, SLOW_SHIFT, NOISE):
        centre = checks.high[check]
        reach = _reach(np.abs(unseen[:, check] - centre), np.abs(seen[:, check] - centre), fold)
        room[check] = np.minimum(MARGIN * reach + LEAST_MARGIN, WIDEST * reach)
        room[check] = np.maximum(np.minimum(room[check], CEILING), steps) + 1e-4
        checks.above[check] = room[check]
        checks.below[check] = np.inf if check == NOISE else room[check]

    # A long mean has had few independent looks at its extremes, and gets twice the margin.
    for check, least in ((LEVEL, LEVEL_MARGIN), (SLOW_LEVEL, 2 * LEVEL_MARGIN)):
        parts = [seen[fold == number, check] for number in np.unique(fold)]
        for sign, edges, rooms in ((-1, checks.low, checks.below), (1, checks.high, checks.above)):
            peaks = np.sort([np.quantile(sign * part, 0.999, axis=0) for part in parts], axis=0)
            # The more the parts of the baseline differ in their extremes, the more is to come.
            doubt = MARGIN * (peaks[-1] - peaks[min(1, len(peaks) - 1)])
            edges[check] = sign * peaks[-1]
            rooms[check] = np.maximum(np.minimum(least + doubt, LEVEL_CEILING), steps)

    slow = _slow_shares(Z)
    checks.drift[:] = DRIFT * slow * min(SHORT_BASELINE / n, 1)
    checks.drift[NOISE] = 0
    return checks, PACE * slow / n / np.minimum(room[SLOW_SHIFT], LEVEL_CEILING)


def admit(checks: Checks, residuals: Array, Z: Array) -> None:
    """Widens the checks, in place and up to their ceilings, until a healthy state passes them."""
    found = statistics(residuals, Z, checks.valley)
    low, high = np.quantile(found, [1 - REACH, REACH], axis=0)
    # A short look at a new level shows where it lies, and not how far it swings.
    swing = (checks.high - checks.low)[LEVEL:] / 2
    middle, old_low, old_high = np.median(found[:, LEVEL:], axis=0), *_levels(checks)
    checks.low[LEVEL:] = np.minimum(old_low, np.where(middle < old_low, middle - swing, np.inf))
    checks.high[LEVEL:] = np.maximum(old_high, np.where(middle > old_high, middle + swing, -np.inf))
    np.minimum(checks.low[LEVEL:], low[LEVEL:], out=checks.low[LEVEL:])
    np.maximum(checks.high[LEVEL:], high[LEVEL:], out=checks.high[LEVEL:])

    needed = np.maximum(high - checks.high, checks.low - low)[:LEVEL]
    needed[LEAP] = 0
    needed[READING] = np.quantile(np.abs(residuals), 0.9, axis=0)
    needed[NOISE] = (high - checks.high)[NOISE]
    needed = np.minimum(MARGIN * needed, CEILING)
    np.maximum(checks.below[:LEVEL], needed, out=checks.below[:LEVEL])
    np.maximum(checks.above[:LEVEL], needed, out=checks.above[:LEVEL])


def statistics(residuals: Array, Z: Array, valley: Array) -> Array:
    """The checks' statistics for every row. The first rows have no full window behind them.

    They repeat the first that has. If there is hardly one, they are mirrored to fill it.
    """
    residuals, Z = (np.pad(rows, ((WINDOW, 0), (0, 0)), "symmetric") for rows in (residuals, Z))
    found = replace(Checks.open(Z.shape[1]), valley=valley).statistics(residuals, Z)
    if len(found) > 2 * WINDOW:
        found[:WINDOW, SHIFT:] = found[WINDOW, SHIFT:]
    return found


def _valley(z: Array) -> tuple[float, float]:
    """The widest stretch between values at which a signal stays, if that is most of its range."""
    stays = np.sort(z[SHORT:][np.abs(z[SHORT:] - z[:-SHORT]) < STATE_WIDTH / 2])
    if len(stays) < max(len(z) / 4, LONG):
        return 0.0, 0.0
    # A few stray values do not fill a valley.
    stray = len(stays) // 200 + 1
    edge = int((stays[stray:] - stays[:-stray]).argmax())
    low, high = stays[edge], stays[edge + stray]
    return (low, high) if high - low > 0.5 else (0.0, 0.0)


def _levels(checks: Checks) -> tuple[Array, Array]:
    return checks.low[LEVEL:].copy(), checks.high[LEVEL:].copy()


def _reach(held_out: Array, fitted: Array, fold: Index, share: float = REACH) -> Array:
    """A quantile of each column of held-out sizes, which one incident cannot inflate.

    A state that only one fold has looks wild to the model fitted without it, but not to the
    final one.
    """
    parts = [np.quantile(held_out[fold == number], share, axis=0) for number in np.unique(fold)]
    second_worst = np.sort(parts, axis=0)[-min(2, len(parts))]
    pooled, known = np.quantile(held_out, share, axis=0), np.quantile(fitted, share, axis=0)
    return np.minimum(pooled, np.maximum(MARGIN * second_worst, known))


def _outlier_limits(
    held_out: Array, fitted: Array, fold: Index, steps: Array, rate: float, sequential: bool
) -> Array:
    """Limits that a share `rate` of each sensor's single readings will pass.

    Each sensor's scale comes from its own tail, so that one with heavy tails blunts no other. The
    far tail is then measured on all of them together.
    """
    sizes = np.abs(held_out)
    shares = (0.8, 1 - np.clip(FOLDS * 2 / len(sizes), rate, 0.2))
    scales = [_reach(sizes, np.abs(fitted), fold, q) / ndtri((1 + q) / 2) for q in shares]
    scale = np.hypot(np.maximum(*scales), steps / 3.5) + 1e-5
    gaussian = float(-ndtri(rate / 2))
    measured = upper_quantile((sizes / scale).max(axis=1), 1 - (1 - rate) ** len(scale))
    # Independent rows have the last word. A series may only have been calm for a while.
    return scale * np.clip(measured, gaussian / (1 if sequential else MARGIN), MARGIN * gaussian)


def _slow_shares(Z: Array) -> Array:
    """The share of each column's variance in the four slowest cosines over its whole length.

    What jumps add does not count: a few changes of set point are slow too, and are no drift.
    """
    n, steps = len(Z), np.diff(Z, axis=0, prepend=Z[:1])
    jumps = np.abs(steps) > np.maximum(JUMP, 10 * np.median(np.abs(steps), axis=0))
    waves = np.cos(np.outer(np.arange(1, 5), np.pi * (np.arange(n) + 0.5) / n))
    slow = [
        2 * np.square(waves @ (series - series.mean(axis=0)) / n).sum(axis=0)
        for series in (Z, Z - (steps * jumps).cumsum(axis=0))
    ]
    # Independent noise has about 6 / n there by chance.
    return np.clip(np.minimum(*slow) / (Z.var(axis=0) + 1e-9) - 6 / n, 0, 1)
