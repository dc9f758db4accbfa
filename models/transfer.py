"""Carries baselines and labelled faults from a machine's siblings over to it.

Units of one type differ by an offset in each sensor. Offsets are a random effect: each unit's is
drawn from a spread that the siblings show, and is seen through a mean of its readings. That mean
also depends on the loads at which the unit happened to run, and the siblings show how much.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from faultwatch.models.arrays import Array, Mask
from faultwatch.models.novelty.checks import LEVEL, LONG
from faultwatch.models.preprocessing.sampling import pick_blocks
from faultwatch.models.scorer import Scorer

STRETCH = 2 * LONG
"""Source rows come in unbroken stretches of about this many, long enough for every check."""

FEWEST_STRETCHES = 20
"""Each stretch stands for one unit that the machine might be. Fewer would understate their spread."""

UNSOUND = 1.5
"""A sibling is left out if a sensor varies this many times as much as in most. A step of three
standard deviations halfway through a baseline does that, and chance in 50 rows does not."""

COLD = 3.0
"""First readings show no offset if it is this many standard deviations, and they move by one part in
this many of it. Without this, most cold starts were taken for the machine's normal."""

LOAD_SHARE = 0.5
"""Machines have a load if one principal component holds this share of their variance."""

UNKNOWN_OFFSET = 3.0
"""The spread of offsets that is assumed of one sibling, in units of noise. It fades as others show it."""


@dataclass(frozen=True)
class SharedFault:
    """A sibling's labelled fault. `departures` (rows, checks, sensors) are how far its statistics lay
    outside that sibling's own normal, in the sensors' units. NaN for a sensor that it lacks."""

    name: str | None
    departures: Array

    @classmethod
    def seen_by(cls, scorer: Scorer, name: str | None, statistics: Array) -> SharedFault:
        outside = statistics - statistics.clip(scorer.checks.low, scorer.checks.high)
        judged = ~np.isnan(scorer.sigma_ratio) & ~scorer.context
        return cls(name, np.where(judged, outside * scorer.signals.scale, np.nan))

    def statistics(self, scorer: Scorer) -> Array:
        """What this model's checks would see of the same fault. NaN where it says nothing."""
        outside, checks = self.departures / scorer.signals.scale, scorer.checks
        found = outside + np.where(outside > 0, checks.high, checks.low)
        found[:, LEVEL:][outside[:, LEVEL:] == 0] = np.nan  # a level inside the range is any level
        return found


def source_task(
    baselines: list[Array], own: Array, movable: Mask, most: int, random: np.random.RandomState
) -> list[Array]:
    """Stretches of the siblings' baselines, as this machine might have read them.

    Parameters
    ----------
    baselines : (n, d) for each sibling, in time order, with NaN for a sensor that it lacks.
    own : (m, d) the machine's healthy rows so far. The more there are, the closer the stretches
        gather around it.
    movable : (d,) false for a sensor that means the same on every unit, such as a set point.
    most : the number of rows to return, roughly.
    """
    scale = np.sqrt(np.diag(_covariance([_centred(X) for X in baselines])))
    movable = movable & (scale > 0) & _is_analogue(np.vstack(baselines))
    scale = np.where(scale > 0, scale, np.inf)
    baselines = _with_gains(_sound(baselines, scale, movable), own, scale, movable)
    means = np.array([_mean(X) for X in baselines])
    middle = np.ma.median(np.ma.masked_invalid(means), axis=0).filled(np.nan)
    within = [_centred(X) / scale for X in baselines]
    offsets, spread = _offsets((means - middle) / scale, within, movable)

    own = (own - middle) / scale
    if len(first := own[:LONG]):
        covariance = _noise_of_mean(within, len(first)) + np.diag(spread)
        first[:, ~_settled(first, covariance, movable)] = np.nan
    known = np.isfinite(seen := _mean(own))
    noise = _noise_of_mean(within, max(len(own), 1))[np.ix_(known, known)]
    gain = np.linalg.solve(noise + np.diag(spread[known]), np.diag(spread)[known]).T
    doubt = np.sqrt(np.maximum(spread - np.diag(gain @ np.diag(spread)[known]), 0))

    unit = np.where(movable, scale, 0)
    moved = [X + (gain @ seen[known] - b) * unit for X, b in zip(baselines, offsets, strict=True)]
    stretches = [part for X in moved for part in _stretches(X, most // len(moved))]
    stretches *= -(-FEWEST_STRETCHES // len(stretches))
    quantiles = ndtri((np.arange(len(stretches)) + 0.5) / len(stretches))
    draws = np.transpose([random.permutation(quantiles) for _ in unit]) * doubt * unit
    stretches = [stretches[k] + draws[k] for k in random.permutation(len(stretches))]
    # Those that lack a sensor come first, so that the nearest-neighbour fill takes them as older.
    return sorted(stretches, key=lambda X: -np.isnan(X).all(axis=0).sum())


def _settled(own: Array, covariance: Array, movable: Mask) -> Mask:
    """The sensors that are not warming up: far out, given the others, and still on the move."""
    known = np.isfinite(_mean(own))
    while known.any():
        precision = np.linalg.inv(covariance[np.ix_(known, known)])
        rows = np.where(np.isnan(own), _mean(own), own)[:, known]
        residuals = rows @ precision / np.sqrt(np.diag(precision))
        distance = np.abs(residuals.mean(axis=0)) * movable[known]
        worst = distance.argmax()
        if not COLD < distance[worst] < COLD * np.ptp(residuals[:, worst]):
            break
        known[np.flatnonzero(known)[worst]] = False
    return known


def _with_gains(baselines: list[Array], own: Array, scale: Array, movable: Mask) -> list[Array]:
    """The baselines, with each sensor following the load as steeply as on this machine, as far as its
    own rows show that. Or siblings of several sizes would leave it room for all of them."""
    variances, directions = np.linalg.eigh(_covariance([_centred(X) / scale for X in baselines]))
    if len(own) < LONG or variances[-1] < max(LOAD_SHARE * variances.sum(), 1.5):
        return baselines
    # The load is their first principal component, as the sensors that are alike on all units show it.
    loading = directions[:, -1] * np.sqrt(variances[-1])
    alike = ~movable & (np.abs(loading) > LOAD_SHARE)
    weights = loading * (alike if alike.any() else 1)
    weights /= weights @ loading

    def follow(X: Array) -> tuple[Array, Array]:
        load = np.nan_to_num(_centred(X) / scale) @ weights
        return load, load @ np.nan_to_num(_centred(X)) / (np.square(load) @ ~np.isnan(X) + 1e-9)

    load, ours = follow(own)
    shown = load.var() ** 2 / (load.var() ** 2 + 0.01) * len(own) / (len(own) + LONG)
    moved = movable & ~np.isnan(own).all(axis=0)
    followed = map(follow, baselines)
    return [
        X + np.outer(load, shown * (ours - theirs) * moved)
        for X, (load, theirs) in zip(baselines, followed, strict=True)
    ]


def _offsets(means: Array, within: list[Array], movable: Mask) -> tuple[Array, Array]:
    """Each sibling's offset, and each sensor's variance of offsets, by expectation maximisation."""
    has = np.maximum((~np.isnan(means)).sum(axis=0), 1)
    noise = _noise_of_mean(within, max(len(X) for X in within))
    spread = movable * (np.square(np.nan_to_num(means)).sum(axis=0) / has + 1e-6)
    for _ in range(10):
        gain = np.linalg.solve(noise + np.diag(spread), np.diag(spread))
        offsets = np.nan_to_num(means) @ gain
        # A sibling that reads far from the rest is moved like any other, and widens nobody's room.
        typical = np.ma.median(np.ma.array(np.abs(offsets), mask=np.isnan(means)), axis=0).filled(0)
        sizes = np.where(has > 2, np.minimum(np.abs(offsets), 4 * typical), np.abs(offsets))
        spread = np.square(sizes).sum(axis=0) / has + spread * (1 - np.diag(gain))
    spread *= (has + 1) / np.maximum(has - 1, 1)  # few siblings may agree by luck
    return offsets, spread + movable * np.square(UNKNOWN_OFFSET * _noise(_covariance(within)) / has)


def _noise_of_mean(within: list[Array], rows: int) -> Array:
    """How far the mean of this many readings in a row strays from the unit's own, as a covariance."""
    means = []
    for X in within:
        length = max(min(rows, len(X) // 4), 1)
        sums = np.nancumsum(X, axis=0)
        means.append(((sums[length:] - sums[:-length]) / length)[:: max(length // 4, 1)])
    return _covariance(means) + _covariance(within) / rows + 1e-9 * np.eye(within[0].shape[1])


def _sound(baselines: list[Array], scale: Array, judged: Mask) -> list[Array]:
    """Without those that hold a fault or wear, which shows in a sensor or in its relation to the
    others. At least half stay."""
    covariances = [_covariance([_centred(X) / scale]) for X in baselines]
    spreads = np.ma.masked_equal([[np.sqrt(np.diag(c)), _noise(c)] for c in covariances], 0)
    excess = (spreads / np.ma.median(spreads, axis=0) * judged).max(axis=(1, 2)).filled(0)
    limit = max(UNSOUND, float(np.quantile(excess, 0.5, method="lower")))
    return [X for X, found in zip(baselines, excess, strict=True) if found <= limit]


def _noise(covariance: Array) -> Array:
    """Each sensor's standard deviation, given the others."""
    variances = np.diag(covariance)
    precision = np.linalg.inv(covariance + np.diag(1e-4 * variances + 1e-12))
    return (variances > 0) / np.sqrt(np.diag(precision))


def _stretches(X: Array, most: int) -> list[Array]:
    parts = np.array_split(X, max(len(X) // STRETCH, 1))
    lows, highs = (np.array([f.reduce(part) for part in parts]) for f in (np.fmin, np.fmax))
    return [parts[k] for k in pick_blocks(lows, highs, max(most // STRETCH, 1))]


def _is_analogue(X: Array) -> Mask:
    """A switch or a set point with a few values has no offset."""
    return np.array([len(np.unique(column)) > 10 for column in X.T])


def _covariance(parts: list[Array]) -> Array:
    """Of centred rows. A missing value counts as no departure, so that the result stays a covariance."""
    X = np.vstack(parts)
    X = np.nan_to_num(X) / np.sqrt(np.maximum((~np.isnan(X)).sum(axis=0), 1))
    return X.T @ X


def _centred(X: Array) -> Array:
    centred = X - _mean(X)
    return centred * (np.fmax.reduce(X) != np.fmin.reduce(X))  # a constant has no rounding error


def _mean(X: Array) -> Array:
    counts = (~np.isnan(X)).sum(axis=0)
    return np.nansum(X, axis=0) / np.where(counts > 0, counts, np.nan)
