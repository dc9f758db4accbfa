"""How far each sensor is from what the others say that it should read.

A linear regression on the other sensors comes first. What it leaves is judged by the sensor's own
one-class SVM, which knows the curves and the separate states that a line cannot.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from faultwatch.models.arrays import Array, Index, Mask, pick, product

BINS = 16
"""Support vectors along the range of a sensor's partner. The kernel is about one bin wide."""

STATE_WIDTH = 0.08
"""The kernel's width across the curve, in ranges. Closer states need no telling apart, as no
tolerance on a real plant is so fine."""


@dataclass(frozen=True)
class Regression:
    """Predicts each signal from the others.

    Attributes
    ----------
    mean : (d,)
    slopes : (inputs, outputs), with a zero diagonal.
    low, high : (d,) inputs are clipped to these, so that a wild one does bounded harm.
    error : (d,) how far off a sensor's prediction may be, when it stands in for a missing value.
    applies : (d,) false for a sensor that a curve alone predicts better. Its line only stands in.
    """

    mean: Array
    slopes: Array
    low: Array
    high: Array
    error: Array
    applies: Mask

    @classmethod
    def flat(cls, mean: Array, low: Array, high: Array) -> "Regression":
        d = len(mean)
        return cls(mean, np.zeros((d, d)), low, high, np.zeros(d), np.ones(d, bool))

    @cached_property
    def _leverage(self) -> Array:
        return np.abs(self.slopes) * self.applies[..., None, :]

    def inputs(self, Z: Array, missing: Mask | None) -> Array:
        """The clipped signals. The `missing` ones take values that agree with their predictions."""
        inputs = np.minimum(np.maximum(Z, self.low), self.high)
        if missing is None:
            return inputs
        centred = np.where(missing, 0.0, inputs - self.mean)
        rows = np.nonzero(missing.any(axis=-1) & ~missing.all(axis=-1))
        lacking = missing[rows]
        # Each row solves x = x @ slopes for its missing sensors, padded to one number of unknowns.
        unknown = np.argsort(~lacking, axis=1, kind="stable")[
            :, : lacking.sum(axis=1).max(initial=0)
        ]
        real = np.take_along_axis(lacking, unknown, axis=1)
        assets = tuple(asset[:, None, None] for asset in rows[1:])
        among = self.slopes[(*assets, unknown[:, None, :], unknown[:, :, None])]
        among = 1.001 * np.eye(real.shape[1]) - among * (real[:, None, :] & real[:, :, None])
        known = np.take_along_axis(product(centred, self.slopes)[rows], unknown, axis=1)
        cells = (*(axis[:, None] for axis in rows), unknown)
        centred[cells] += real * np.linalg.solve(among, known[..., None])[..., 0]
        return np.minimum(np.maximum(centred + self.mean, self.low), self.high)

    def residuals(self, Z: Array, inputs: Array) -> Array:
        return Z - self.mean - product(inputs - self.mean, self.slopes) * self.applies

    def uncertainty(self, errors: Array) -> Array:
        """How far off each prediction may be, if its inputs are off by `errors`."""
        return product(np.minimum(errors, self.high - self.low), self._leverage)


@dataclass(frozen=True)
class SupportVectors:
    """Each sensor's one-class SVM over two coordinates: one other sensor, and its own residual.

    A reading is compared with its pre-image: the mean of the support vectors, weighted by their
    terms αᵢ k(xᵢ, x) in the decision function. That distance has a sign and the sensor's units, and
    keeps growing far from the data, where the decision function itself goes flat.

    Attributes
    ----------
    partner : (d,) the other sensor.
    sharpness : (d,) one over the kernel's width along the partner; 0 where there is no curve.
    position, residual : (d, m) the support vectors' two coordinates.
    slope : (d, m) the curve's slope at each.
    alpha : (d, m) their weights; 0 for padding.
    """

    partner: Index
    sharpness: Array
    position: Array
    residual: Array
    slope: Array
    alpha: Array

    @classmethod
    def flat(cls) -> "SupportVectors":
        """For one sensor: a single support vector, which leaves the residual as it is."""
        position, residual, slope = np.zeros((3, 1, 1))
        return cls(np.zeros(1, np.intp), np.zeros(1), position, residual, slope, np.ones((1, 1)))

    @cached_property
    def _several(self) -> tuple[tuple[Index, ...], Array, Array, Array, Array, Array]:
        """The sensors with more than one support vector, and their arrays with those first."""
        where = np.nonzero(np.count_nonzero(self.alpha, axis=-1) > 1)
        position, residual, slope, alpha = (
            values[where].T[:, None]
            for values in (self.position, self.residual, self.slope, self.alpha)
        )
        with np.errstate(divide="ignore"):
            return where, self.sharpness[where], position, residual, slope, np.log(alpha)

    def distances(self, residuals: Array, inputs: Array, missing: Mask | None) -> Array:
        """The signed distance of each residual from the nearest healthy curve or state."""
        distances = residuals - self.residual[..., 0]
        where, sharpness, position, residual, slope, log_alpha = self._several
        if not len(sharpness):
            return distances
        cells: tuple[Any, ...] = (slice(None), *where)
        own, along = residuals[cells], pick(inputs, self.partner)[cells] - position
        if missing is not None:  # with no partner to go by, any point of the curve is healthy
            along *= ~pick(missing, self.partner)[cells]
        across = own - residual
        terms = log_alpha - (np.square(along * sharpness) + np.square(across / STATE_WIDTH)) / 2
        terms -= terms.max(axis=0)
        weights = np.exp(np.maximum(terms, -50, out=terms), out=terms)
        weights /= weights.sum(axis=0)
        across -= slope * np.minimum(np.maximum(along, -2 / BINS), 2 / BINS)
        mean = (weights * across).sum(axis=0)
        # Halfway between two states their pulls cancel, so their disagreement counts too.
        scatter = (weights * np.square(across - mean)).sum(axis=0) - STATE_WIDTH**2
        distances[cells] = np.copysign(np.sqrt(np.square(mean) + np.maximum(scatter, 0)), mean)
        return distances
