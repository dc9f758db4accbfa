"""How far each sensor is from what the others say that it should read.

A linear regression on the other sensors comes first. What it leaves is judged by the sensor's own
one-class SVM, which knows the curves and the separate states that a line cannot.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from faultwatch.models.arrays import Array, Index, Mask, plain
from faultwatch.models.jit import loops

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
    def flat(cls, mean: Array, low: Array, high: Array) -> Regression:
        d = len(mean)
        return cls(mean, np.zeros((d, d)), low, high, np.zeros(d), np.ones(d, bool))

    def arrays(self) -> tuple[Any, ...]:
        return plain(self.mean, self.slopes, self.low, self.high, self.error, self.applies)

    def inputs(self, Z: Array, missing: Mask) -> Array:
        """The clipped signals. The `missing` ones take values that agree with their predictions."""
        found = np.empty(Z.shape)
        loops().inputs(self.arrays(), *plain(Z, missing), found)
        return found

    def residuals(self, Z: Array, inputs: Array) -> Array:
        found = np.empty(Z.shape)
        loops().residuals(self.arrays(), *plain(Z, inputs), found)
        return found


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
    def flat(cls) -> SupportVectors:
        """For one sensor: a single support vector, which leaves the residual as it is."""
        position, residual, slope = np.zeros((3, 1, 1))
        return cls(np.zeros(1, np.intp), np.zeros(1), position, residual, slope, np.ones((1, 1)))

    def arrays(self) -> tuple[Any, ...]:
        """For `loops`, with each sensor's number of support vectors, and the logarithms of α."""
        counts, log_alpha = np.count_nonzero(self.alpha, axis=1), np.log(self.alpha.clip(1e-300))
        vectors = self.position, self.residual, self.slope, log_alpha
        return plain(self.partner, self.sharpness, counts, *vectors)

    def distances(self, residuals: Array, inputs: Array, missing: Mask) -> Array:
        """The signed distance of each residual from the nearest healthy curve or state."""
        found = np.empty(residuals.shape)
        loops().distances(self.arrays(), *plain(residuals, inputs, missing), found)
        return found
