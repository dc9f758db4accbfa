"""Labelled faults as the service scores them: sums of Gaussian kernels."""

from dataclasses import dataclass

import numpy as np

from faultwatch.models.arrays import Array, Index, pick

HIGHEST = 2.0
"""The highest score that a fault's model gives. How far out a reading is, the checks say."""

ALIKE = 0.75
"""The cosine above which two departures from health are of the same kind."""


@dataclass(frozen=True)
class Faults:
    """Every array has a first axis over the faults. The shapes below are those of one fault.

    Attributes
    ----------
    inputs : (c,) the statistics that it shows in, numbered as check × sensors + sensor.
    mean, whitening : (c,) and (c, c), which take those to coordinates of unit variance.
    references : (r, c) GRKneg's reference vectors.
    gamma, weights : (s,) and (s, r) several kernels' 1 / 2σ², and the references' weights in each.
    bias : added to the weighted sum, which makes it a score whose threshold is 1.
    signature : (c,) where the labelled readings lie on average. Zeros allow any direction.
    sensor : the one that it shows in most, which its score counts towards.
    """

    inputs: Index
    mean: Array
    whitening: Array
    references: Array
    gamma: Array
    weights: Array
    bias: Array
    signature: Array
    sensor: Index

    @classmethod
    def none(cls) -> "Faults":
        def empty(axes: int) -> Array:
            return np.zeros((0,) * axes)

        inputs, sensor = empty(2).astype(np.intp), empty(1).astype(np.intp)
        return cls(
            inputs, empty(2), empty(3), empty(3), empty(2), empty(3), empty(1), empty(2), sensor
        )

    def points(self, statistics: Array) -> Array:
        """(rows, faults, c) from (rows, checks, sensors)."""
        inputs = pick(statistics.reshape(*statistics.shape[:-2], -1), self.inputs) - self.mean
        return np.moveaxis(np.moveaxis(inputs, 0, -2) @ self.whitening, -2, 0)

    def cosines(self, points: Array) -> Array:
        """How closely each point lies in the direction of its fault; 1 where that has none."""
        lengths = np.sqrt(np.square(points).sum(axis=-1) * np.square(self.signature).sum(axis=-1))
        cosines = (points * self.signature).sum(axis=-1) / np.maximum(lengths, 1e-300)
        return np.where(self.signature.any(axis=-1), cosines, 1.0)

    def scores(self, points: Array) -> Array:
        """(rows, faults): above 1 where a reading is a recurrence."""
        rows = np.moveaxis(points, 0, -2)
        distances = rows @ (-2 * self.references.swapaxes(-1, -2))
        distances += np.square(rows).sum(axis=-1, keepdims=True)
        distances += np.square(self.references).sum(axis=-1)[..., None, :]
        exponents = -self.gamma[..., None, None] * np.maximum(distances, 0)[..., None, :, :]
        sums = (np.exp(np.maximum(exponents, -50)) @ self.weights[..., None]).sum(axis=(-3, -1))
        scores = np.clip(np.moveaxis(sums, -1, 0) + self.bias, 0, HIGHEST)
        return scores * (self.cosines(points) > ALIKE)
