"""Thresholds from held-out values."""

import numpy as np

from faultwatch.models.arrays import Array, Index

FOLDS = 5

EXCEEDANCES = 10
"""How many independent values must lie above a quantile for it to be taken as measured."""


def folds(count: int, sequential: bool) -> Index:
    """The part that each row is held out with: contiguous blocks, unless rows are independent."""
    rows = np.arange(count)
    return rows * FOLDS // max(count, 1) if sequential else rows % FOLDS


def upper_quantile(distances: Array, rate: float, span: int = 1) -> float:
    """The distance that a share `rate` of new distances will exceed.

    Beyond what the sample can show, the squared distance is given an exponential tail, which is
    exact in the limit for Gaussian rows. `span` is the number of neighbouring distances that are
    worth one independent one.
    """
    squares, n = np.square(np.maximum(distances, 0)), len(distances)
    shown = max(rate, min(EXCEEDANCES * span / n, 0.1), min(3 / n, 0.5))
    start = float(np.quantile(squares, 1 - shown, method="weibull"))
    above = squares[squares >= start] - start
    # The mean excess, unless a few wild distances have made it.
    slope = min(float(above.mean()), 1.5 * float(np.median(above)) / np.log(2))
    # A handful of distances may all be small by luck.
    return float(np.sqrt(start + slope * np.log(shown / rate))) * (1 + (FOLDS / n) ** 2)


def effective_samples(values: Array) -> float:
    """How many independent samples a series is worth: n over its autocorrelation time."""
    n = len(values)
    centred = np.clip(np.nan_to_num(values), -3, 3)
    centred = centred - centred.mean()
    if n < 10 or centred.std() < 1e-9:
        return float(n)
    covariance = np.fft.irfft(np.square(np.abs(np.fft.rfft(centred, 2 * n))))[1 : n // 2]
    correlation = covariance / (centred @ centred)
    lasting = np.logical_and.accumulate(correlation > min(2.5 / np.sqrt(n), 0.5))
    return n / (1 + 2 * float(correlation[lasting].sum()))
