"""What kind of sensor each column is: a counter, quantised, constant, slow."""

from dataclasses import replace

import numpy as np

from faultwatch.models.kernels import Array, Index, Mask
from faultwatch.models.signals import LARGEST, NO_FENCE, Signals, rates

GAP = 20
"""Usual intervals without a reading that make a gap."""

CONSTANT_SPREAD = 1e-4
"""The spread granted to a sensor that never moved, as a share of its value (of 1, at zero)."""

FENCE = 0.25
"""How far beyond a firm extreme its fence stands, as a share of the sensor's range."""

FIRM = 0.04
"""An extreme is firm if four of six parts of the baseline come within this share of the range."""

FENCE_ROWS = 1000

RATE_SPREAD = 0.05
"""The least spread of a counter's rate, as a share of that rate."""


def fit_signals(
    X: Array, times: Array | None, teaches: Mask, context: Mask, sequential: bool
) -> Signals:
    """Finds the counters, and each sensor's centre and scale in the cells that `teaches` marks."""
    d = X.shape[1]
    interval, gap = 1.0, LARGEST
    if times is not None and (steps := np.diff(times)).any():
        interval, slow = np.quantile(steps[steps > 0], [0.5, 0.9]).tolist()
        gap = max(GAP * interval, 3 * slow)
    none = np.zeros(d, bool)
    signals = Signals(
        np.zeros(d), np.ones(d), none, none.copy(), np.zeros(0, np.intp), interval, gap
    )
    for sensor in np.flatnonzero(teaches.any(axis=0)):
        column = np.clip(X[:, sensor], -LARGEST, LARGEST)
        values, least = column[teaches[:, sensor]], 0.0
        if sequential and _counts(values):
            steps = signals.steps(times, len(X))
            both = rates(np.c_[column, column], steps, np.array([False, True]))[teaches[:, sensor]]
            both = both[np.isfinite(both).all(axis=1)]
            if len(both) and both.any(axis=0).all():
                per_second = times is not None and _steadier(both[:, 1], both[:, 0])
                signals.counters[sensor], signals.per_second[sensor] = True, per_second
                values = both[:, int(per_second)]
                least = RATE_SPREAD * float(np.median(values[values > 0]))
        signals.centre[sensor], spread = _centre_and_spread(values)
        signals.scale[sensor] = max(spread, least)
    if not context.any():
        return signals
    return replace(signals, squared=_curved(signals.channels(X, times), teaches, context))


def _steadier(first: Array, second: Array) -> bool:
    """Whether the first rate varies no more than the second, for its size."""
    first, second = first / first.max(), second / second.max()
    return bool(first.std() / first.mean() <= 1.1 * second.std() / second.mean() + 1e-9)


def _counts(values: Array) -> bool:
    """Whether a sensor only ever rises, but for a rare reset to near its lowest value."""
    steps = np.diff(values)
    rises, falls = np.count_nonzero(steps > 0), np.flatnonzero(steps < 0)
    if rises < 6 or len(falls) > rises / 50:
        return False
    lowest = values.min()
    return bool((values[falls + 1] - lowest <= 0.2 * (values[falls] - lowest)).all())


def _centre_and_spread(values: Array) -> tuple[float, float]:
    """The median, and a quarter of the range that is left when spikes are set aside."""
    ordered = np.sort(values)
    centre = float(ordered[len(ordered) // 2])
    for share in (0.04, 0.002, 0.0):
        cut = int(share * len(ordered))
        spread = float(ordered[-1 - cut] - ordered[cut]) / 4
        if spread > max(1e-12 * abs(centre), 1e-290):
            return centre, spread
    return centre, CONSTANT_SPREAD * (abs(centre) if abs(centre) > 1e-280 else 1.0)


def _curved(Z: Array, teaches: Mask, context: Mask) -> Index:
    """The context sensors whose square explains a good part of some other sensor."""
    Z = np.clip(np.nan_to_num(Z[teaches[:, context].any(axis=1)]), -10, 10)
    if len(Z) < 50:
        return np.zeros(0, np.intp)
    straight = np.c_[np.ones(len(Z)), Z[:, context]]
    rest = np.c_[np.square(Z[:, context]), Z[:, ~context]]
    rest -= straight @ np.linalg.lstsq(straight, rest)[0]
    squares, others = np.split(rest, [context.sum()], axis=1)
    covariance = squares.T @ others / len(Z)
    explained = np.square(covariance) / (np.outer(squares.var(axis=0), others.var(axis=0)) + 1e-12)
    useful = (squares.std(axis=0) > 0.2) & (explained.max(axis=1, initial=0) > 0.1)
    return np.flatnonzero(context)[useful]


def fit_fences(Z: Array, teaches: Mask, vouched: Mask, counters: Mask) -> Array | None:
    """Fences for sensors that swing widely, but always to the same extremes.

    A temperature that goes from 20 to 60 and back has so large a variance that 80 would pass.
    """
    fences = np.tile(NO_FENCE, Z.shape[1])
    for sensor in np.flatnonzero(~counters & (teaches.sum(axis=0) >= FENCE_ROWS)):
        values = Z[teaches[:, sensor], sensor]
        sides = np.array([-values, values])
        edges = np.quantile(sides, 0.9995, axis=1)
        span = edges.sum()
        peaks = [np.quantile(part, 0.995, axis=1) for part in np.array_split(sides, 6, axis=1)]
        firm = np.sort(peaks, axis=0)[2] > edges - FIRM * span
        # It must rest there, as a regulated value does. The weather only turns round.
        near, beside = ((sides > (edges - k * FIRM * span)[:, None]).sum(axis=1) for k in (2, 4))
        firm &= near > 4 * (beside - near)
        # Further out than this, the views see it by themselves.
        firm &= edges + FENCE * span < sides.mean(axis=1) + 4 * values.std()
        if not firm.any():
            continue
        step = np.diff(np.unique(values)).min()
        labelled = sides[:, vouched[teaches[:, sensor]]].max(axis=1, initial=-np.inf)
        reach = np.maximum(edges, labelled) + max(FENCE * span, 2.5 * step)
        fences[firm, sensor] = (reach * [-1, 1])[firm]
    return None if (fences == NO_FENCE).all() else fences


def noise_floors(Z: Array, counters: Mask) -> Array:
    """The variance that each channel is granted whatever the baseline shows.

    A quantised sensor hides up to half a step, a steady counter's rate is not held to its last
    digit, and a constant sensor has the spread that its scale grants it.
    """
    floors = np.ones(Z.shape[1])
    for channel, column in enumerate(Z.T):
        spacing = np.diff(np.unique(column[np.isfinite(column)]))
        spacing = spacing[spacing > 1e-6]
        if len(spacing):
            floors[channel] = min(float(np.median(spacing)), 4.0) ** 2 / 12
    floors[: len(counters)][counters] = np.maximum(floors[: len(counters)][counters], 0.25)
    return floors


def effective_samples(values: Array) -> float:
    """How many independent samples a series is worth: n over its autocorrelation time."""
    n = len(values)
    centred = np.clip(np.nan_to_num(values), -10, 10)
    centred = centred - centred.mean()
    if n < 10 or centred.std() < 1e-9:
        return float(n)
    covariance = np.fft.irfft(np.square(np.abs(np.fft.rfft(centred, 2 * n))))[1 : n // 2]
    correlation = covariance / (centred @ centred)
    lasting = np.logical_and.accumulate(correlation > min(2.5 / np.sqrt(n), 0.5))
    return n / (1 + 2 * float(correlation[lasting].sum()))
