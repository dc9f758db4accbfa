"""Nearest-neighbour estimates for the sensors that a row predates."""

from dataclasses import dataclass

import numpy as np

from faultwatch.models.arrays import Array, Index, spread_evenly
from faultwatch.models.svm.kernels import squared_distances

_CELLS = 1 << 20  # distances held at once

MOST_DONORS = 400
"""As many rows as σ(n) takes to settle. They are stored with the model."""

MOST_INPUTS = 3
"""Older sensors that a distance is measured in. Among many, every row is about equally far."""

BINS = 8


def nearest(rows: Array, candidates: Array) -> Index:
    """For each row, the index of the closest candidate."""
    step = max(1, _CELLS // len(candidates))
    found = np.empty(len(rows), dtype=np.intp)
    for start in range(0, len(rows), step):
        chunk = slice(start, start + step)
        found[chunk] = squared_distances(rows[chunk], candidates).argmin(axis=1)
    return found


def fill_nearest(X: Array) -> Array:
    """Gives each NaN the value in the nearest row that has one.

    Sensors are filled from the one with most values to the one with fewest, and distance is
    measured, unscaled, in those that come before. A sensor with no values stays NaN.
    """
    filled = X.copy()
    known = ~np.isnan(X)
    counts = known.sum(axis=0)
    for count in np.unique(counts[(counts > 0) & (counts < len(X))])[::-1]:
        older = filled[:, counts > count]
        sources: dict[bytes, Index] = {}  # sensors added together share one search
        for sensor in np.flatnonzero(counts == count):
            has = known[:, sensor]
            if (key := has.tobytes()) not in sources:
                sources[key] = nearest(older[~has], older[has])
            filled[~has, sensor] = X[has, sensor][sources[key]]
    return filled


def correlation_ratios(inputs: Array, outputs: Array) -> Array:
    """(inputs, outputs): the share of an output's variance that a curve in one input explains.

    The curve is the output's mean in each of a few bins. What chance would explain is left out.
    """
    n, d = inputs.shape
    bins = int(np.clip(n // 5, 2, BINS))
    places = (inputs - inputs.min(axis=0)) / np.maximum(np.ptp(inputs, axis=0), 1e-300)
    members = np.minimum(places * bins, bins - 1).astype(int)[..., None] == np.arange(bins)
    members, centred = members.reshape(n, -1).astype(float), outputs - outputs.mean(axis=0)
    between = np.square(members.T @ centred) / np.maximum(members.sum(axis=0), 1)[:, None]
    total = np.maximum(np.square(centred).sum(axis=0), 1e-300)
    return np.maximum(between.reshape(d, bins, -1).sum(axis=1) / total - (bins - 1) / n, 0)


@dataclass(frozen=True)
class Donors:
    """Readings that have a new sensor, from which those that predate it take their value.

    Attributes
    ----------
    sensor : the new sensor's column.
    inputs, weights : (k,) the older sensors that it depends on most, and the weight of each.
    points, values : (m, k) and (m,) the donors' values of those, and of the new sensor.
    """

    sensor: int
    inputs: Index
    weights: Array
    points: Array
    values: Array

    @classmethod
    def fit(cls, X: Array, sensor: int, older: Index) -> Donors:
        """Every row of `X` has a value of `sensor`."""
        X = X[spread_evenly(len(X), MOST_DONORS)]
        known = np.ma.masked_invalid(np.clip(X[:, older], -1e100, 1e100))
        points = known.filled(known.mean(axis=0).filled(0))
        ratios = correlation_ratios(points, np.clip(X[:, [sensor]], -1e100, 1e100))[:, 0]
        best = np.argsort(-ratios, kind="stable")[:MOST_INPUTS]
        spreads = points[:, best].std(axis=0)
        weights = (ratios[best] + 1e-3) / np.where(spreads > 0, spreads, np.inf)
        return cls(sensor, older[best], weights, points[:, best], X[:, sensor])

    def estimate(self, X: Array) -> Array:
        """The new sensor's value in the donor that is nearest to each row."""
        rows = np.clip(X[:, self.inputs], -1e100, 1e100)
        rows = np.where(np.isnan(rows), self.points.mean(axis=0), rows)
        return self.values[nearest(rows * self.weights, self.points * self.weights)]
