"""The Gaussian kernel, and the width σ(n) that it gives to a new sensor."""

import numpy as np
from numpy.typing import ArrayLike

from faultwatch.models.arrays import Array

SETTLED = 400
"""The number of samples at which a new sensor counts like any other."""


def sigma(n: ArrayLike, sigma0: float = 1.0, c1: float = 6.0) -> Array:
    """The kernel width of a sensor with `n` samples (Xue and Beauseroy 2018, equation 10).

    σ(n) = c₂ · exp(c₁ / ∛n) · h(n), where Silverman's h(n) is proportional to n^(-1/5) and c₂
    makes σ(400) = σ₀. The width is infinite at n = 0, and stays at σ₀ from 400 on.

    >>> sigma([0, 50, 400, 1000]).round(2).tolist()
    [inf, 3.42, 1.0, 1.0]
    """
    n = np.minimum(np.asarray(n, dtype=float), SETTLED)
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        caution = np.exp(c1 / np.cbrt(n) - c1 / np.cbrt(SETTLED))
        return np.where(n > 0, sigma0 * caution * (SETTLED / n) ** 0.2, np.inf)


def squared_distances(A: Array, B: Array) -> Array:
    """‖a − b‖² for each row a of `A` and b of `B`."""
    origin = B.mean(axis=0)  # far from the origin, the expansion below would lose its digits
    A, B = A - origin, B - origin
    distances = A @ (-2 * B.T)
    distances += np.square(A).sum(axis=1)[:, None]
    distances += np.square(B).sum(axis=1)
    return np.maximum(distances, 0, out=distances)


def gaussian(A: Array, B: Array, width: float | Array = 1.0) -> Array:
    """exp(−‖a − b‖² / 2σ²), with one width σ for all columns or one for each."""
    exponent = squared_distances(A / width, B / width)
    exponent *= -0.5
    return np.exp(exponent, out=exponent)
