"""The multi-task one-class SVM, with new sensors (Xue and Beauseroy 2018)."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from faultwatch.models.arrays import Array, Index
from faultwatch.models.svm import kernels
from faultwatch.models.svm.imputation import fill_nearest
from faultwatch.models.svm.kernels import gaussian
from faultwatch.models.svm.solver import OneClassEstimator, solve


def solve_tasks(
    gram: Array, task: Index, mu: float, nu: float, weights: Array | None = None
) -> tuple[Array, float]:
    """Solves the SVM with the cross-task blocks of `gram` multiplied by μ (equation 5).

    Returns the weights with which the rows score a point of the target task, the one with the
    highest number (equation 6), and the offset.
    """
    alpha, rho = solve(gram * np.where(task[:, None] == task, 1.0, mu), nu, weights)
    return alpha * np.where(task == task.max(), 1.0, mu), rho


class MultiTaskOneClassSVM(OneClassEstimator):
    """A one-class SVM that carries what it knew over a change of machine or of sensors.

    With the same sensors throughout this is section 2.1 of the paper. Where `X` holds NaN for
    rows that predate a sensor it is MTL II of section 2.2: those rows take the value of their
    nearest neighbour, and each such sensor has the width σ(n) for its own number of samples.

    Parameters
    ----------
    nu : the upper bound on the share of training rows left outside.
    sigma : the kernel width σ₀ of the old sensors.
    mu : how much the tasks share, from 0 (nothing) to 1 (they are one task).
    c1 : how wide σ(n) starts.

    Attributes
    ----------
    samples_ : (d,) the number of values of each sensor.
    sigmas_ : (d,) each sensor's kernel width; infinite for one with no values.
    filled_ : (n, d) the training rows with their estimates.
    support_vectors_ : (m, d) the filled rows that carry weight.
    weights_ : (m,) their weights for a point of the target task.
    offset_ : the value of `score_samples` on the boundary.
    """

    def __init__(
        self, nu: float = 0.1, sigma: float = 1.75, mu: float = 0.9, c1: float = 6.0
    ) -> None:
        self.nu = nu
        self.sigma = sigma
        self.mu = mu
        self.c1 = c1

    def fit(self, X: ArrayLike, task: ArrayLike | None = None) -> Self:
        """Fits on `X` (n, d), unscaled.

        `task` (n,) numbers each row's task, and the highest is the target. By default each
        added sensor opens a task.
        """
        if not 0 <= self.mu <= 1:
            raise ValueError(f"mu must lie between 0 and 1, not {self.mu}.")
        if not self.sigma > 0:
            raise ValueError(f"sigma must be positive, not {self.sigma}.")
        rows = validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan")
        known = ~np.isnan(rows)
        tasks = known.sum(axis=1) if task is None else column_or_1d(task)
        if len(tasks) != len(rows):
            raise ValueError(f"task has {len(tasks)} numbers for {len(rows)} rows.")

        self.samples_ = known.sum(axis=0)
        self.sigmas_ = np.where(
            known.all(axis=0), self.sigma, kernels.sigma(self.samples_, self.sigma, self.c1)
        )
        self.filled_ = fill_nearest(rows)
        points = np.nan_to_num(self.filled_)
        gram = gaussian(points, points, self.sigmas_)
        weights, self.offset_ = solve_tasks(gram, tasks, self.mu, self.nu)
        self.support_vectors_, self.weights_ = points[weights > 0], weights[weights > 0]
        return self

    def score_samples(self, X: ArrayLike) -> Array:
        """The kernel sum of each row as a point of the target task. NaN leaves a sensor out."""
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan", reset=False)
        patterns, pattern_of = np.unique(np.isnan(rows), axis=0, return_inverse=True)
        scores = np.empty(len(rows))
        for number, missing in enumerate(patterns):
            chosen = pattern_of.ravel() == number
            widths = np.where(missing, np.inf, self.sigmas_)
            gram = gaussian(np.nan_to_num(rows[chosen]), self.support_vectors_, widths)
            scores[chosen] = gram @ self.weights_
        return scores

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
