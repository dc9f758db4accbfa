"""Learns what kind each sensor is, its healthy range, and which of its values are glitches."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import median_filter

from faultwatch.models.arrays import Array, Mask
from faultwatch.models.preprocessing.signals import (
    LARGEST,
    Signals,
    rounding_steps,
    usual_interval,
    wrap,
)

PAUSE = 20
"""Usual intervals without a reading that make a pause."""

FAR = 3.0
"""A value this many widths of the bulk outside it is a glitch, unless the sensor stays there.
Gaussian noise never gets so far (11 standard deviations)."""

ERROR_CODE = 100.0
"""One exact value this many ranges from all the others is an error code, however long it lasts."""

WIDEST_GAP = 10.0
"""An empty stretch counts towards the range as at most this many times the rest of it, so that
one far state cannot make every tolerance huge."""

CONSTANT_RANGE = 1e-3
"""The range granted to a sensor that never moved, as a share of its value (of 1, at zero)."""

STEADY_RATE = 0.2
"""The least range of a counter's rate, as a share of that rate. Clocks and meters jitter."""


def fit_signals(
    X: Array, times: Array | None, teaches: Mask, periods: Array, sequential: bool
) -> Signals:
    """`teaches` marks the cells of `X` that show how each sensor normally is."""
    d = X.shape[1]
    interval, gap = 1.0, LARGEST
    steps = np.ones(len(X)) if times is None else np.diff(times, prepend=times[0])
    if times is not None and steps.any():
        interval = usual_interval(steps, interval)
        gap = max(PAUSE * interval, 3 * float(np.quantile(steps[steps > 0], 0.9)))
    steps = np.where((steps > 0) & (steps <= gap), steps, np.nan)

    centre, scale, rounding = np.zeros(d), np.ones(d), np.full((d, 4), np.nan)
    counters, per_second = np.zeros((2, d), bool)
    for sensor in np.flatnonzero(teaches.any(axis=0)):
        column, rows = np.clip(X[:, sensor], -LARGEST, LARGEST), teaches[:, sensor]
        values, least = column[rows], 0.0
        if period := periods[sensor]:
            turns = np.exp(2j * np.pi * values / period)
            values = wrap(values, np.angle(turns.mean()) * period / (2 * np.pi), period)
        elif sequential and _is_counter(values):
            rises = _rises(column, steps)[rows]
            known = ~np.isnan(rises)
            if (rises[known] > 0).any():
                rises, by_second = rises[known], rises[known] / steps[rows][known]
                counters[sensor] = True
                per_second[sensor] = times is not None and _varies_less(by_second, rises)
                values = by_second if per_second[sensor] else rises
                least = STEADY_RATE * float(np.median(values[values > 0]))
        centre[sensor], span = _centre_and_span(values[~glitches(values, sequential)])
        scale[sensor] = max(span, least)
        if not counters[sensor]:
            rounding[sensor] = rounding_steps(column[rows], centre[sensor], scale[sensor])
    return Signals(centre, scale, counters, per_second, periods, rounding, interval, gap)


def glitches(values: Array, sequential: bool) -> Mask:
    """Error codes, and short excursions far from the bulk of one sensor's values."""
    found, ordered = np.zeros(len(values), bool), np.sort(values)
    for extreme in (ordered[0], ordered[-1]):
        rest = ordered[ordered != extreme]
        # Zero is what a stopped machine reads.
        if extreme and len(rest) > len(values) / 2:
            low, middle, high = _quantiles(rest, 0.01, 0.5, 0.99)
            if low < high and abs(extreme - middle) / ERROR_CODE > high - low:
                found |= values == extreme
    if found.all():
        return ~found
    low, high = _quantiles(np.sort(values[~found]), 0.06, 0.94)
    width = max(high - low, resolution(values))

    def outside(series: Array, widths: float) -> Mask:
        return np.maximum(series - high, low - series) / widths > width

    far = outside(values, FAR)
    if sequential and far.any():
        far &= ~outside(median_filter(values, 49, mode="mirror"), FAR / 2)
    return found | far


def resolution(values: Array) -> float:
    """The usual distance between neighbouring values: the step of a quantised sensor."""
    if not len(values):
        return 0.0
    ordered = np.sort(values)
    spacing = np.diff(ordered)
    spacing = spacing[spacing > 1e-9 * np.abs(_quantiles(ordered, 0.5))]
    return float(np.sort(spacing)[(len(spacing) - 1) // 2]) if len(spacing) else 0.0


def _quantiles(ordered: Array, *shares: float) -> Array:
    """Of sorted values, five to nine times as fast as `np.quantile`. A fit takes many for each sensor."""
    places = np.arange(len(ordered))
    return np.interp(np.multiply(shares, places[-1]), places, ordered)


def _centre_and_span(values: Array) -> tuple[float, float]:
    ordered = np.sort(values)
    for cut in (len(ordered) // 1000, 0):
        kept = ordered[cut : len(ordered) - cut]
        span = float(kept[-1] - kept[0])
        if span > max(1e-12 * abs(kept[0]), 1e-290):
            rest = span - float(np.diff(kept).max())
            if len(np.unique(kept)) > 10 and span / (1 + WIDEST_GAP) > rest:
                return float(np.median(kept)), rest * (1 + WIDEST_GAP)
            return float(kept[0]) + span / 2, span
    centre = float(ordered[0])
    return centre, CONSTANT_RANGE * (abs(centre) if abs(centre) > 1e-280 else 1.0)


def _rises(counts: Array, steps: Array) -> Array:
    """A counter's rise at each reading, as its signal has it before scaling."""
    zero, yes = np.zeros(1), np.ones(1, bool)
    unscaled = Signals(zero, zero + 1, yes, ~yes, zero, np.full((1, 4), np.nan), 1.0, LARGEST)
    size = max(float(np.nanmax(np.abs(counts))), 1.0)  # signals are clipped far from their scale
    scale = 2.0 ** np.ceil(np.log2(size))
    return replace(unscaled, scale=zero + scale).transform(counts[:, None], steps)[:, 0] * scale


def _is_counter(values: Array) -> bool:
    """Whether a sensor only ever rises, but for blips and a rare reset to near its lowest value."""
    rises = np.count_nonzero(np.diff(values) > 0)
    if rises < 6 or np.count_nonzero(np.diff(values) < 0) > rises / 50:
        return False
    values = median_filter(values, 9, mode="nearest")
    falls, lowest = np.flatnonzero(np.diff(values) < 0), values.min()
    return bool((values[falls + 1] - lowest <= 0.2 * (values[falls] - lowest)).all())


def _varies_less(first: Array, second: Array) -> bool:
    """Whether the first rate varies no more than the second, for its size."""
    first, second = first / np.abs(first).max(), second / np.abs(second).max()
    return bool(first.std() * second.mean() <= 1.1 * second.std() * first.mean() + 1e-9)
