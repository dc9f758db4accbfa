"""Thresholds from held-out scores."""

import numpy as np

from faultwatch.models.kernels import Array, Index

FOLDS = 5
TAIL = 0.05


def folds(count: int, sequential: bool) -> list[Index]:
    """The rows of each held-out part: contiguous blocks, unless the rows are independent."""
    rows, parts = np.arange(count), min(FOLDS, count)
    return np.array_split(rows, parts) if sequential else [rows[k::parts] for k in range(parts)]


def upper_quantile(scores: Array, rate: float, span: int = 1) -> float:
    """The score that a share `rate` of new scores will exceed.

    Beyond what the sample can show, the tail is taken to be exponential. `span` is the number
    of neighbouring scores that are worth one independent score.
    """
    ordered, n = np.sort(scores), len(scores)
    shown = min(max(rate, 10 * span / n), 0.5) if rate * n < 10 * span else rate
    shown = max(min(shown, max(TAIL, 5 / n)), rate) if shown > rate else rate
    start = float(np.quantile(ordered, 1 - min(shown, 0.9), method="weibull"))
    above = ordered[ordered >= start] - start
    # Half way between the mean excess and its robust twin: one wild score cannot set the slope.
    slope = min(float(above.mean()), 2 * float(np.median(above)) / np.log(2))
    return start + slope * np.log(shown / rate)
