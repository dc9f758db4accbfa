"""Labelled faults as the service scores them: sums of Gaussian kernels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from faultwatch.models.arrays import Array, Index, plain
from faultwatch.models.jit import loops

HIGHEST = 2.0
"""The highest score that a fault's model gives. How far out a reading is, the checks say."""

ALIKE = 0.75
"""The cosine above which two departures from health are of the same kind."""

DISTINCT = 3.0
"""Standard deviations by which a label must depart from health, to be shared or compared with. One
that was put on healthy readings does not."""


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
    def none(cls) -> Faults:
        def empty(axes: int) -> Array:
            return np.zeros((0,) * axes)

        inputs, sensor = empty(2).astype(np.intp), empty(1).astype(np.intp)
        return cls(
            inputs, empty(2), empty(3), empty(3), empty(2), empty(3), empty(1), empty(2), sensor
        )

    def arrays(self) -> tuple[Any, ...]:
        coordinates = self.inputs, self.mean, self.whitening, self.signature
        return plain(
            *coordinates, self.references, self.gamma, self.weights, self.bias, self.sensor
        )

    def point(self, fault: int, statistics: Array) -> Array:
        """One row's (checks, sensors) in this fault's coordinates, in which health is at 0."""
        found = np.empty(self.mean.shape[1])
        loops().fault_point(self.arrays(), fault, *plain(statistics), found)
        return found

    def cosine(self, fault: int, statistics: Array, direction: Array) -> float:
        """Between one row's point and a direction. It is 0 where the row is too near to health to tell."""
        point = self.point(fault, statistics)
        length, size = np.linalg.norm(point), np.linalg.norm(direction)
        return (
            float(point @ direction / (length * size))
            if length > min(size / 3, DISTINCT) > 0
            else 0.0
        )

    def likeness(self, statistics: Array) -> Array:
        """For each fault, the `cosine` of one row with its signature."""
        return np.array([self.cosine(k, statistics, x) for k, x in enumerate(self.signature)])
