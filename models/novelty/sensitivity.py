"""Finds the smallest lasting step that each sensor's checks catch, by trying steps on its baseline."""

import numpy as np

from faultwatch.models.arrays import Array, Index, Mask, spread_evenly
from faultwatch.models.novelty.checks import LONG, SHIFT, SHORT, SLOW_SHIFT, WINDOW
from faultwatch.models.preprocessing.signals import wrap
from faultwatch.models.scorer import Scorer

PLACES, ROWS = 8, 100
"""Steps are tried up and down at this many places, and for this many rows at each."""


def sensitivities(scorer: Scorer, Z: Array, rows: Index) -> Array:
    """In ranges, for every sensor at once: the step that is caught at nearly every place among
    the `rows` of `Z`. NaN where none is."""
    length, checks = WINDOW + ROWS, scorer.checks
    starts = spread_evenly(max(len(rows) - length, 1), PLACES)
    Z = Z[rows[(np.repeat(starts, 2)[:, None] + np.arange(length)).ravel() % len(rows)]]
    signs = np.repeat(np.resize([1.0, -1.0], 2 * len(starts)), length)[:, None]
    missing = np.isnan(Z)
    inputs = scorer.regression.inputs(scorer.extrapolation.familiar(Z), missing)
    Z = np.where(missing, inputs, Z)
    linear = scorer.regression.residuals(Z, inputs)
    period = scorer.signals.period / scorer.signals.scale

    def alarms(residuals: Array, signals: Array) -> Mask:
        strict, lenient = checks.ratios(checks.statistics(residuals, signals))
        # Drift is allowed for while the long mean is still rising.
        out = strict[:, SHIFT:].max(axis=1) > 1 + scorer.pace * LONG
        return (out | (lenient[:, SHIFT:].max(axis=1) > 1)).sum(axis=0) >= SHORT

    def caught(step: Array) -> Mask:
        moved = wrap(Z + signs * step, np.zeros(len(step)), period)
        residuals = scorer.svm.distances(linear + moved - Z, inputs, missing)
        trials = (part.reshape(-1, length, len(step)) for part in (residuals, moved))
        return np.mean(list(map(alarms, *trials, strict=True)), axis=0) > 0.9

    low = np.nan_to_num(checks.above[SLOW_SHIFT], posinf=1) / 2
    high = np.where(period > 0, period / 2, 2 * (low + np.abs(checks.high - checks.low).max(0)) + 4)
    found = caught(high)
    for _ in range(7):
        middle = np.sqrt(low * high)
        works = caught(middle)
        low, high = np.where(works, low, middle), np.where(works, middle, high)
        found |= works
    return np.where(found, high, np.nan)
