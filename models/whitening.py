"""Estimates the covariance behind a view's metric, and is humble about what it cannot know."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from faultwatch.models.kernels import Array
from faultwatch.models.metric import Metric

SHRINKAGE = 0.02
LEAST_SHRINKAGE = 1e-4
SLOW_WAVES = 4
WANDER = 60.0
WANDER_POWER = 2.0


@dataclass(frozen=True)
class Prior:
    """What is assumed of a view's inputs besides their sample covariance.

    Attributes
    ----------
    ridge : for each given input, the share of its variance that is added before regressing on it.
    floor : the variance added to each given input.
    extra : the covariance added to the judged inputs.
    weights : each input's weight in the metric.
    """

    ridge: Array
    floor: Array
    extra: Array
    weights: Array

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
        among = covariance[:g, :g]
        ridged = among + np.diag(prior.ridge * np.abs(np.diag(among)) + prior.floor)
        slopes = np.linalg.solve(ridged, covariance[:g, g:])
        residual = np.vstack([-slopes, np.eye(slopes.shape[1])])
        return ridged, slopes, residual.T @ covariance @ residual

    def residuals(self, rows: Array, prior: Prior) -> Array:
        centred = rows - self.mean
        return centred[:, prior.given :] - centred[:, : prior.given] @ self.regression(prior)[1]


def shrunk(covariance: Array, rows: int) -> Array:
    """Adds to the diagonal, the more so the fewer rows there are for each input."""
    share = (
        LEAST_SHRINKAGE
        + SHRINKAGE * min(len(covariance) / rows, 1)
        + (len(covariance) / rows) ** 4 / (1 + (len(covariance) / rows) ** 4)
    )
    return covariance + np.diag(share * np.abs(np.diag(covariance)) + 1e-10)


def fit_metric(moments: Moments, prior: Prior, residual: Array | None = None) -> Metric:
    """The metric of some rows. `residual` replaces their own residual covariance."""
    given, slopes, own = moments.regression(prior)
    judged = shrunk(own if residual is None else residual, moments.count) + prior.extra
    cross = given @ slopes
    covariance = np.block([[given, cross], [cross.T, slopes.T @ cross + judged]])
    covariance += np.diag(1e-11 * np.diag(covariance))
    return Metric(moments.mean, (covariance + covariance.T) / 2, prior.weights)


def slow_shares(series: Array) -> Array:
    """The variance of each column that lies in the few slowest waves over its whole length."""
    phase = np.pi * (np.arange(len(series)) + 0.5) / len(series)
    waves = np.cos(np.outer(np.arange(1, min(SLOW_WAVES, len(series) - 1) + 1), phase))
    return 2 * np.square(waves @ series / len(series)).sum(axis=0)


def wander(residuals: Array, extra: Array) -> Array:
    """The covariance to add for directions that the baseline has had only a few looks at.

    Where much of the variance is as slow as the baseline is long, the range seen so far says
    little about the range to come. Slow feature analysis separates those directions from the
    rest, which keep their full sensitivity.
    """
    total = shrunk(residuals.T @ residuals / len(residuals), len(residuals)) + extra
    edges = np.linspace(0, len(residuals), min(len(residuals), BLOCKS) + 1).astype(int)
    blocks = np.add.reduceat(residuals, edges[:-1]) / np.diff(edges)[:, None]
    _, directions = eigh(blocks.T @ blocks, total)
    loadings = total @ directions
    return (loadings * WANDER * slow_shares(residuals @ directions) ** WANDER_POWER) @ loadings.T


BLOCKS = 24
