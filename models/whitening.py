"""Estimates the covariance behind a view's metric, and is humble about what it cannot know."""

from dataclasses import dataclass

import numpy as np

from faultwatch.models.kernels import Array
from faultwatch.models.metric import Metric

SHRINKAGE = 0.003
SLOW_WAVES = 4
WANDER = 300.0
MOST_WANDER = 500.0
RELATED = 0.8


@dataclass(frozen=True)
class Prior:
    """What is assumed of a view's inputs besides their sample covariance.

    Attributes
    ----------
    ridge : for each given input, the share of its variance that is added before regressing on it.
    floor : the variance added to each given input.
    shrinkage : the share of its variance that is added to each judged input.
    extra : the covariance added to the judged inputs.
    weights : each input's weight in the metric.
    imagined : (k, inputs) centred rows that the regression weighs as much as all the real ones.
    """

    ridge: Array
    floor: Array
    shrinkage: float
    extra: Array
    weights: Array
    imagined: Array

    @property
    def given(self) -> int:
        return len(self.ridge)


@dataclass(frozen=True)
class Moments:
    """Sums over rows, so that a held-out block can be taken away cheaply."""

    count: int
    total: Array
    products: Array

    @classmethod
    def of(cls, rows: Array) -> "Moments":
        return cls(len(rows), rows.sum(axis=0), rows.T @ rows)

    def __sub__(self, other: "Moments") -> "Moments":
        return Moments(
            self.count - other.count, self.total - other.total, self.products - other.products
        )

    @property
    def mean(self) -> Array:
        return self.total / self.count

    @property
    def covariance(self) -> Array:
        return self.products / self.count - np.outer(self.mean, self.mean)

    def regression(self, prior: Prior) -> tuple[Array, Array, Array]:
        """Ridge regression of the judged inputs on the given ones.

        Returns the given inputs' covariance with its ridge, the slopes, and the residuals'
        covariance.
        """
        g, covariance = prior.given, self.covariance
        assumed = covariance + prior.imagined.T @ prior.imagined
        among = assumed[:g, :g]
        ridged = among + np.diag(prior.ridge * np.abs(np.diag(among)) + prior.floor)
        slopes = np.asarray(np.linalg.solve(ridged, assumed[:g, g:]), float)
        residual = np.vstack([-slopes, np.eye(slopes.shape[1])])
        return ridged, slopes, residual.T @ covariance @ residual

    def residuals(self, rows: Array, prior: Prior) -> Array:
        centred = rows - self.mean
        return centred[:, prior.given :] - centred[:, : prior.given] @ self.regression(prior)[1]


def shrinkage(inputs: int, rows: int) -> float:
    """The share of each variance to add: slight, until the inputs nearly outnumber the rows."""
    crowding = min(inputs / rows, 1.0)
    return 1e-4 + SHRINKAGE * crowding + crowding**4


def fit_metric(moments: Moments, prior: Prior, residual: Array | None = None) -> Metric:
    """The metric of some rows. `residual` replaces their own residual covariance."""
    given, slopes, own = moments.regression(prior)
    judged = own if residual is None else residual
    judged = judged + np.diag(prior.shrinkage * np.abs(np.diag(judged)) + 1e-10) + prior.extra
    cross = given @ slopes
    covariance = np.block([[given, cross], [cross.T, slopes.T @ cross + judged]])
    covariance += np.diag(1e-11 * np.diag(covariance))
    return Metric(moments.mean, (covariance + covariance.T) / 2, prior.weights)


def _slow_waves(series: Array) -> Array:
    """Each column's amplitude in the few slowest cosines over the series' whole length."""
    phase = np.pi * (np.arange(len(series)) + 0.5) / len(series)
    waves = np.cos(np.outer(np.arange(1, min(SLOW_WAVES, len(series) - 1) + 1), phase))
    return np.sqrt(2) * waves @ series / len(series)


def slow_shares(series: Array) -> Array:
    """The share of each column's variance that is about as slow as the series is long."""
    return np.square(_slow_waves(series)).sum(axis=0) / (series.var(axis=0) + 1e-9)


def unforeseen(causes: Array, effects: Array) -> float:
    """From 0 to 1: how badly a regression on two thirds of the rows foresees the other third."""
    n, worst = len(causes), 0.0
    if n < 200:
        return 1.0
    causes = (causes - causes.mean(axis=0)) / (causes.std(axis=0) + 1e-9)
    for third in np.array_split(np.arange(n), 3):
        x, y = np.delete(causes, third, axis=0), np.delete(effects, third, axis=0)
        centred = x - x.mean(axis=0)
        among = centred.T @ centred + 0.02 * len(x) * np.eye(x.shape[1])
        slopes = np.linalg.solve(among, centred.T @ y)
        misses = effects[third] - y.mean(axis=0) - (causes[third] - x.mean(axis=0)) @ slopes
        worst = max(worst, (np.square(misses).mean(axis=0) / (effects.var(axis=0) + 1e-9)).max())
    return min(worst / 0.4, 1.0) ** 3


def wander(series: Array) -> Array:
    """The covariance to add for sensors that the baseline has had only a few looks at.

    Where much of a sensor's variance is as slow as the baseline is long, the range seen so far
    says little about the range to come. The slowest sensor gets room to wander, and takes along
    the sensors that also follow it in the short run: trends alone agree by chance. What is left
    of the others is then treated in the same way.
    """
    n, d = series.shape
    lag = max(1, n // 40)
    waves, covariance = _slow_waves(series), Moments.of(series).covariance + 1e-9 * np.eye(d)
    steps = Moments.of(series[lag:] - series[:-lag]).products / n + 1e-9 * np.eye(d)
    room, waiting = np.zeros((d, d)), np.ones(d, bool)
    for _ in range(d):
        variances = np.abs(np.diag(covariance)) + 1e-9
        factors = waiting * WANDER * (np.square(waves).sum(axis=0) / variances) ** 4
        slowest = int(factors.argmax())
        if factors[slowest] < 0.01:
            break
        slopes = covariance[slowest] / variances[slowest]
        unexplained = np.diag(steps) - slopes * (
            2 * steps[slowest] - slopes * steps[slowest, slowest]
        )
        slopes = np.where(waiting & (unexplained < RELATED * np.diag(steps)), slopes, 0)
        slopes[slowest], waiting[slowest] = 1, False
        factor = min(factors[slowest], MOST_WANDER / np.sqrt(n))
        room += factor * variances[slowest] * np.outer(slopes, slopes)
        waves -= np.outer(waves[:, slowest], slopes)
        for matrix in (covariance, steps):
            matrix -= np.outer(slopes, matrix[slowest])
            matrix -= np.outer(matrix[:, slowest], slopes)
    return room


def heavy_tails(residuals: Array) -> Array:
    """The covariance to add so that no sensor's rare values lie much beyond four deviations.

    Otherwise the sensor with the heaviest tail would set the threshold for all the others.
    """
    covariance = Moments.of(residuals).covariance
    reach = _reach(residuals.T, 1)
    excess = np.sqrt(np.maximum(np.square(reach) / (np.abs(np.diag(covariance)) + 1e-12) - 1, 0))
    return covariance * np.outer(excess, excess)


def lone_bursts(residuals: Array, granted: Array, shrinkage: float, span: int) -> Array:
    """The same for what each sensor does by itself, given the others and the covariance `granted`.

    One sensor's rare excursions would otherwise blind a smoothed view to all the rest.
    """
    own = Moments.of(residuals).covariance
    covariance = own + granted + np.diag(shrinkage * np.abs(np.diag(own)) + 1e-10)
    added = np.zeros(len(own))
    for _ in range(3):  # room for one sensor changes what is left for its neighbours to explain
        precision = np.linalg.inv(covariance + np.diag(added))
        diagonal = np.diag(precision)
        excess = np.square(_reach(precision @ residuals.T, span)) / diagonal - 1
        if excess.max() < 0.1:
            break
        added += np.maximum(excess, 0) / diagonal
    return np.diag(added)


def _reach(series: Array, span: int) -> Array:
    """For each row, the deviation that puts its rare values at four. One event is not a habit."""
    n = series.shape[1]
    rank = max(n - 1 - max(n // 2000, span + 1), n // 2)
    sizes = np.abs(series, order="C")
    sizes.partition(rank, axis=1)
    return sizes[:, rank] / 4
