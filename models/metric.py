"""Distance in units of healthy variation, with some inputs given and some missing."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from faultwatch.models.kernels import Array, Index, Mask


def patterns(missing: Mask) -> Iterator[tuple[Index, Mask]]:
    """Groups the rows that lack something by what they lack."""
    rows = np.flatnonzero(missing.any(axis=1))
    if not len(rows):
        return
    lacking = missing[rows]
    if (lacking == lacking[0]).all():
        yield rows, lacking[0]
        return
    packed = np.ascontiguousarray(np.packbits(lacking, axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    order = np.argsort(keys, kind="stable")
    for group in np.split(rows[order], np.flatnonzero(keys[order][1:] != keys[order][:-1]) + 1):
        yield group, missing[group[0]]


@dataclass(frozen=True)
class Metric:
    """Whitens inputs with the triangular factor of their covariance.

    Coordinate i is what input i adds to the inputs before it, times `weights[i]`. So an input
    of weight 0 explains the later ones and is not judged itself, and a new sensor, which comes
    last with the weight σ₀/σ(n), leaves the coordinates of the old ones alone.
    """

    mean: Array
    covariance: Array
    weights: Array

    @cached_property
    def _inverse_factor(self) -> Array:
        return np.linalg.inv(np.linalg.cholesky(self.covariance))

    @cached_property
    def _precision(self) -> Array:
        return self._inverse_factor.T @ self._inverse_factor

    @cached_property
    def matrix(self) -> Array:
        """(inputs, coordinates): takes centred inputs to whitened coordinates."""
        return (self._inverse_factor * self.weights[:, None])[self.weights > 0].T

    def subset(self, inputs: Mask) -> "Metric":
        """The metric of some of the inputs, as if the others had never been measured."""
        return Metric(
            self.mean[inputs], self.covariance[np.ix_(inputs, inputs)], self.weights[inputs]
        )

    def whiten(self, inputs: Array) -> Array:
        return self.complete(inputs - self.mean) @ self.matrix

    def complete(self, centred: Array) -> Array:
        """Replaces each NaN, in place, with the value that the row's other inputs make likeliest.

        No other value would bring the row closer to the mean, so a missing sensor cannot be
        the cause of an alarm.
        """
        for rows, missing in patterns(np.isnan(centred)):
            known = np.where(missing, 0.0, centred[rows])
            if not missing.all():
                links = self._precision[missing]
                known[:, missing] = -np.linalg.solve(links[:, missing], links @ known.T).T
            centred[rows] = known
        return centred
