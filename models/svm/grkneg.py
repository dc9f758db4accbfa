"""The Generalized Reference Kernel with negative samples (Raitoharju 2025)."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from faultwatch.models.arrays import Array
from faultwatch.models.svm.kernels import gaussian
from faultwatch.models.svm.solver import OneClassEstimator, solve

ZERO_EIGENVALUE = 1e-6


def draw_references(
    healthy: Array, faults: Array, variant: int, random: np.random.RandomState
) -> Array:
    """The reference vectors of one of Table I's nine variants."""
    P, N, D = len(healthy), len(faults), healthy.shape[1]

    def negative(count: int) -> Array:
        # One fault, or copies of one, has no spread of its own.
        spread = faults.std(axis=0, ddof=1) if np.ptp(faults, axis=0).any() else healthy.std(axis=0)
        return faults.mean(axis=0) + spread * random.standard_normal((count, D))

    def positive(count: int, push: float = 0.0) -> Array:
        draws = random.standard_normal((count, D))
        return healthy.mean(axis=0) + healthy.std(axis=0) * (draws + push * np.sign(draws))

    variants = {
        1: lambda: [healthy],
        2: lambda: [healthy, faults],
        3: lambda: [faults],
        4: lambda: [positive(P), negative(N)],
        5: lambda: [negative(P + N)],
        6: lambda: [positive(P, push=0.5), negative(N)],
        7: lambda: [faults, negative(P)],
        8: lambda: [faults, negative(2 * P)],
        9: lambda: [faults, negative(P // 2)],
    }
    references = np.vstack(variants[variant]())
    if not np.ptp(references, axis=0).any():  # centring would leave nothing of a single point
        references = np.vstack([references, negative(P)])
    return references


def mean_squared_distance(points: Array) -> float:
    """Over all pairs of rows, the zero diagonal included; 1 if the rows are all the same."""
    return float(2 * points.var(axis=0).sum()) or 1.0


class ReferenceKernel:
    """Algorithm 1 as an explicit feature map.

    With the centred K_RR = U Λ Uᵀ, the kernel K_XR K_RR⁺ K_RY is the inner product of the
    features Λ^(-1/2) Uᵀ (k_R(x) − K_RR 1 / R). The centring matrix H drops out, as Uᵀ H = Uᵀ.
    """

    def __init__(self, references: Array, width: float) -> None:
        self.references = references
        self.width = width
        base = gaussian(references, references, width)
        self.mean = base.mean(axis=0)
        values, vectors = np.linalg.eigh(base - self.mean - self.mean[:, None] + base.mean())
        kept = values > ZERO_EIGENVALUE
        self.projection = vectors[:, kept] / np.sqrt(values[kept])

    def features(self, X: Array) -> Array:
        return (gaussian(X, self.references, self.width) - self.mean) @ self.projection

    def fit(self, healthy: Array, nu: float) -> tuple[Array, float]:
        """Solves the one-class SVM, and collapses it to one weight w for each reference.

        Returns w and an offset: x is an outlier when Σ wᵢ k(rᵢ, x) is under the offset.
        """
        features = self.features(healthy)
        alpha, rho = solve(features @ features.T, nu)
        weights = self.projection @ (alpha @ features)
        return weights, rho + float(self.mean @ weights)


class GRKnegOneClassSVM(OneClassEstimator):
    """A one-class SVM whose kernel is built from a few labelled faults, as published.

    It can pass points that lie far from both the healthy rows and the faults, so `Detector`
    never runs it alone. With no fault in `y` it is the plain Gaussian one-class SVM.

    Parameters
    ----------
    nu : the upper bound on the share of healthy training rows left outside.
    s : the base kernel's σ² as a multiple of the mean squared distance among the references.
    variant : the choice of references, 1 to 9 in Table I. The paper proposes 7.
    random_state : seeds the generated references.

    Attributes
    ----------
    references_ : (R, d) the reference vectors.
    weights_ : (R,) their weights in `score_samples`.
    sigma_ : the base kernel's width.
    offset_ : the value of `score_samples` on the boundary.
    """

    def __init__(
        self,
        nu: float = 0.1,
        s: float = 1.0,
        variant: int = 7,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.nu = nu
        self.s = s
        self.variant = variant
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Fits on `X` (n, d), unscaled. In `y` (n,), -1 marks a fault."""
        if self.variant not in range(1, 10):
            raise ValueError(f"variant must be one of 1 to 9, not {self.variant}.")
        if not self.s > 0:
            raise ValueError(f"s must be positive, not {self.s}.")
        rows = validate_data(self, X, dtype=np.float64)
        faulty = np.zeros(len(rows), bool) if y is None else column_or_1d(y) == -1
        if len(faulty) != len(rows):
            raise ValueError(f"y has {len(faulty)} labels for {len(rows)} rows.")
        healthy, faults = rows[~faulty], rows[faulty]
        if not len(healthy):
            raise ValueError("Every row is labelled a fault: at least one must be healthy.")

        random = check_random_state(self.random_state)
        self.references_ = (
            draw_references(healthy, faults, self.variant, random) if len(faults) else healthy
        )
        self.sigma_ = float(np.sqrt(self.s * mean_squared_distance(self.references_)))
        if len(faults):
            kernel = ReferenceKernel(self.references_, self.sigma_)
            self.weights_, self.offset_ = kernel.fit(healthy, self.nu)
        else:
            self.weights_, self.offset_ = solve(gaussian(healthy, healthy, self.sigma_), self.nu)
        return self

    def score_samples(self, X: ArrayLike) -> Array:
        """The weighted sum of the base kernel over the references."""
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=np.float64, reset=False)
        return gaussian(rows, self.references_, self.sigma_) @ self.weights_
