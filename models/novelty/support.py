"""Fits one sensor's one-class SVM, over a partner sensor and its own residual.

The rows are first condensed to the centres of the clusters that they form in each bin of the
partner. So the SVM is small, its support vectors lie on the curve and not in the noise around it,
and a rare state gets as good a hearing as a common one.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from faultwatch.models.arrays import Array, Index
from faultwatch.models.novelty.checks import LONG, SHORT
from faultwatch.models.novelty.residuals import BINS, STATE_WIDTH, SupportVectors
from faultwatch.models.svm.kernels import gaussian
from faultwatch.models.svm.multitask import solve_tasks

NU = 0.05
"""The share of rows that the SVM may leave outside. Alarm limits come from held-out rows."""

SHARPNESS = BINS / 0.7
"""A kernel of 0.7 bins blends each support vector with its neighbours, and little further."""

OCCUPIED = 0.02
"""The share of a bin's rows that makes a state. Fewer do if the sensor stays among them."""

MOST_VECTORS = 48

SOURCE, TARGET = 0, 1


class Clusters(NamedTuple):
    position: Array
    residual: Array
    slope: Array
    rows: Array

    def take(self, which: Index) -> Clusters:
        return Clusters(*(column[which] for column in self))


def clusters(partner: Array, residuals: Array, curved: bool) -> Clusters:
    """The separate groups of residuals: in each bin of the partner, if `curved`."""
    bins = np.floor(partner.clip(-1e3, 1e3) * (BINS * curved)).astype(int)
    bins -= bins.min()
    middle = np.sort(residuals)[[(len(bins) - 1) // 2, len(bins) // 2]].mean()  # a quick median
    levels = np.rint((residuals - middle).clip(-1e6, 1e6) / STATE_WIDTH)
    keys, counts = np.unique(places := bins * 1e9 + levels, return_counts=True)
    cell = keys.searchsorted(places)
    stays = np.abs(levels[LONG // 2 :] - levels[: -LONG // 2]) <= 1
    staying = np.bincount(cell[LONG // 2 :], stays, len(keys))
    in_bin = np.bincount(bins)[np.rint(keys / 1e9).astype(int)]
    occupied = (counts >= OCCUPIED * in_bin) | (staying >= SHORT)
    occupied |= counts == counts.max()
    # Neighbouring cells are one group. Two empty cells part them.
    groups, places = np.full(len(keys), -1), keys[occupied]
    groups[occupied] = np.cumsum(places - np.append(places[0], places[:-1]) > 2)
    kept = occupied[cell]
    group, x, y = groups[cell][kept], partner[kept], residuals[kept]

    rows = np.bincount(group).astype(float)
    position, residual = np.bincount(group, x) / rows, np.bincount(group, y) / rows
    x, y = x - position[group], y - residual[group]
    xx, xy, yy = (np.bincount(group, values) for values in (x * x, x * y, y * y))
    slope = xy / (xx + yy / rows + 1e-3 / BINS**2) * curved  # shrunk where noise could explain it
    found = Clusters(position, residual, slope, rows)
    return found.take(np.flatnonzero(rows >= min(SHORT / 2, rows.max())))


class Svm:
    """One sensor's multi-task one-class SVM, solved anew as clusters are added."""

    def __init__(self, curved: bool, mu: float) -> None:
        self._curved, self._mu = curved, mu
        self._points, self._tasks = Clusters(*np.zeros((4, 0))), np.zeros(0, np.intp)

    def add(
        self, partner: Array, residuals: Array, task: int, weight: float = 1, tolerance: float = 0
    ) -> None:
        """Learns these rows, but for clusters that are within `tolerance` of health already."""
        new = clusters(partner, residuals, self._curved)
        if tolerance:
            new = new.take(np.flatnonzero(np.abs(self(new.position, new.residual)) > tolerance))
        if len(new.rows):
            new = new._replace(rows=new.rows * weight)
            self._points = Clusters(*map(np.concatenate, zip(self._points, new, strict=True)))
            self._tasks = np.append(self._tasks, np.full(len(new.rows), task))
            vars(self).pop("vectors", None)

    @cached_property
    def vectors(self) -> SupportVectors:
        """Its partner is taken to be column 0."""
        largest = np.argsort(-self._points.rows, kind="stable")[:MOST_VECTORS]
        points, alpha = self._points.take(largest), np.ones(1)
        sharpness = np.array([SHARPNESS * self._curved])
        if len(largest) > 1:
            places = np.c_[points.position * sharpness, points.residual / STATE_WIDTH]
            gram = gaussian(places, places)
            alpha = solve_tasks(gram, self._tasks[largest], self._mu, NU, points.rows)[0]
        support = np.flatnonzero(alpha > 0)
        position, residual, slope, _ = (column[None] for column in points.take(support))
        partner = np.zeros(1, np.intp)
        return SupportVectors(partner, sharpness, position, residual, slope, alpha[None, support])

    def __call__(self, partner: Array, residuals: Array) -> Array:
        present = np.zeros((len(partner), 1), bool)
        return self.vectors.distances(residuals[:, None], partner[:, None], present)[:, 0]
