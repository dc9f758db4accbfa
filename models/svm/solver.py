"""The one-class SVM's dual problem, and what the estimators share."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.svm import OneClassSVM

from faultwatch.models.arrays import Array, Index


def solve(gram: Array, nu: float, weights: Array | None = None) -> tuple[Array, float]:
    """Solves the ν one-class SVM for a Gram matrix.

    Returns one weight α for each row, summing to 1, and the offset ρ: a point x is an outlier
    when Σ αᵢ k(xᵢ, x) < ρ. `weights` says how many rows each one stands for.
    """
    if not 0 < nu < 1:
        raise ValueError(f"nu must lie between 0 and 1, not {nu}.")
    # The solver's tolerance is absolute, and a wide kernel's entries differ very little.
    unit = float(np.ptp(gram)) or 1.0
    floor = float(gram.min())
    # Its coefficients sum to ν × the total weight, so weights are scaled to keep that sum large.
    # With a tiny sum it would stop before its first step.
    weights = np.ones(len(gram)) if weights is None else weights
    weights = weights * max(10 / (nu * weights.sum()), 1)
    svm = OneClassSVM(kernel="precomputed", nu=nu)
    # A fit solves thousands of small problems, and checking each would cost more than solving it.
    with config_context(assume_finite=True, skip_parameter_validation=True):
        svm.fit((gram - floor) / unit, sample_weight=weights)
    total = svm.dual_coef_.sum()
    alpha = np.zeros(len(gram))
    alpha[svm.support_] = svm.dual_coef_[0] / total
    # Support vectors on the boundary are only placed to within the tolerance, and are no outliers.
    return alpha, float((svm.offset_[0] - svm.tol) / total * unit + floor)


class OneClassEstimator(OutlierMixin, BaseEstimator):
    """An outlier detector that sets `offset_` when fitted, and defines `score_samples`."""

    offset_: float

    def score_samples(self, X: ArrayLike) -> Array:
        """How normal each row is: the lower, the stranger."""
        raise NotImplementedError

    def decision_function(self, X: ArrayLike) -> Array:
        """Negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: ArrayLike) -> Index:
        """+1 for normal rows and -1 for outliers."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def fit_predict(self, X: ArrayLike, y: ArrayLike | None = None, **keywords: object) -> Index:
        """Fits, then predicts the same rows. Unlike scikit-learn's, it passes `y` on."""
        return self.fit(X, y, **keywords).predict(X)
