"""Fits one view's one-class SVM, and sets its threshold from held-out rows."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri

from faultwatch.models.filling import nearest
from faultwatch.models.kernels import Array, Index, Mask, gaussian
from faultwatch.models.metric import Metric
from faultwatch.models.multitask import solve_tasks
from faultwatch.models.thresholds import folds
from faultwatch.models.views import expansion, log_kernel_sum
from faultwatch.models.whitening import Moments, Prior, fit_metric

NU = 0.15
SAMPLE = 256
"""The rows that an SVM is solved on. Its metric and its threshold use them all."""

WIDTH = 0.7
"""σ², as a multiple of the typical squared distance of a row from the centre."""


@dataclass(frozen=True)
class Lesson:
    """A view's inputs in the healthy rows.

    Attributes
    ----------
    rows : (n, inputs) the ordinary rows, in time order, and `tasks` (n,) the task of each.
    vouched : rows that an operator labelled normal. They are never held out.
    source : rows that predate the judged sensors, and so hold only the given inputs.
    """

    rows: Array
    tasks: Index
    vouched: Array
    source: Array
    mu: float


@dataclass(frozen=True)
class Boundary:
    """A one-class SVM in a metric's coordinates, as in `View`.

    `edge` is the novelty on the SVM's own boundary, and `offset` about the lowest there is.
    """

    metric: Metric
    vectors: Array
    alpha: Array
    width: float
    edge: float
    offset: float

    def novelty(self, points: Array) -> Array:
        table = expansion(self.vectors, self.alpha, self.width)
        chunks = np.split(points, range(1024, len(points), 1024))
        return -2 * self.width**2 * np.concatenate([log_kernel_sum(table, c.T) for c in chunks])

    def distances(self, points: Array) -> Array:
        """The score before it is divided by the threshold."""
        return np.sqrt(np.maximum(self.novelty(points) - self.offset, 0))

    def gaussian_threshold(self, rows: Array, rate: float) -> float:
        """The threshold that Gaussian rows would need, if as spread as the metric allows.

        Held-out rows alone would undo whatever the metric grants beyond their own spread.
        """
        weights = self.metric.weights[self.metric.weights > 0]
        spreads = self.metric.whiten(rows).var(axis=0) / np.square(weights)
        axes = np.sqrt(chdtri(max(float(spreads.sum()), 1.0), rate)) * np.diag(weights)
        return float(np.median(self.distances(np.vstack([axes, -axes]))))


def thin(rows: Array | Index, count: int, random: np.random.Generator) -> Index:
    """The positions of at most `count` of the rows: one at random from each equal stretch."""
    if len(rows) <= count:
        return np.arange(len(rows))
    edges = np.linspace(0, len(rows), count + 1).astype(int)
    return random.integers(edges[:-1], edges[1:])


def fit_boundary(
    lesson: Lesson, kept: Mask, moments: Moments, prior: Prior, random: np.random.Generator
) -> Boundary:
    """The multi-task one-class SVM of a sample of the `kept` rows, whose `moments` are given."""
    metric = fit_metric(moments, prior)
    target = lesson.tasks.max()
    groups = [
        np.flatnonzero(kept & mask) for mask in (lesson.tasks == target, lesson.tasks < target)
    ]
    each = SAMPLE // sum(len(rows) > 0 for rows in (*groups, lesson.source))
    chosen = np.concatenate([rows[thin(rows, each, random)] for rows in groups])
    points = metric.whiten(np.vstack([lesson.rows[chosen], lesson.vouched]))
    tasks = np.r_[lesson.tasks[chosen], np.full(len(lesson.vouched), target)]
    if len(lesson.source):
        # MTL II: the new sensors' coordinates come from the nearest row in the old ones.
        source = lesson.source[thin(lesson.source, each, random)]
        old = np.count_nonzero(prior.weights[: prior.given])
        known = (source - metric.mean[: prior.given]) @ metric.matrix[: prior.given, :old]
        points = np.vstack([points, np.c_[known, points[nearest(known, points[:, :old]), old:]]])
        tasks = np.r_[tasks, np.full(len(source), target - 1)]

    spread = float(np.median(np.square(points).sum(axis=1)))
    width = float(np.sqrt(WIDTH * (spread + 2)))
    alpha, rho = solve_tasks(gaussian(points, points, width), tasks, lesson.mu, NU)
    support = alpha > 0
    edge = -2 * width**2 * np.log(max(rho / alpha.sum(), 1 / len(points) ** 2))
    svm = Boundary(metric, points[support], alpha[support] / alpha.sum(), width, edge, 0.0)
    lowest = svm.novelty(np.vstack([points, np.zeros(points.shape[1])])).min()
    return replace(svm, offset=float(lowest) - 0.01)


def cross_fit(
    lesson: Lesson, prior: Prior, sequential: bool, random: np.random.Generator
) -> tuple[Boundary, Array, Array]:
    """The boundary of all the rows; and by one fitted without it, each row's distance and its
    largest coordinate."""
    moments, n = Moments.of(lesson.rows), len(lesson.rows)
    whole = fit_boundary(lesson, np.ones(n, bool), moments, prior, random)
    held_out, largest, part = np.empty(n), np.empty(n), np.empty(n, np.intp)
    for task in np.unique(lesson.tasks):
        part[lesson.tasks == task] = folds(int(np.sum(lesson.tasks == task)), sequential)
    for number in np.unique(part):
        fold = part == number
        kept, rows = ~fold, lesson.rows[fold]
        kept |= not kept.any()  # each task has a single row
        svm = fit_boundary(lesson, kept, moments - Moments.of(lesson.rows[~kept]), prior, random)
        # The lowest novelty varies from fit to fit, so the fits are lined up by their edges.
        svm = replace(svm, offset=whole.offset + svm.edge - whole.edge)
        points = svm.metric.whiten(rows)
        held_out[fold], largest[fold] = svm.distances(points), np.abs(points).max(axis=1)
    return whole, held_out, largest
