"""Thresholds from held-out scores."""

import numpy as np

from faultwatch.models.kernels import Array, Index, Mask

FOLDS = 5
FEW = 5
"""With this few distances the threshold is doubled, as they may all be small by luck."""

TAIL = 0.1
"""At most this share of the distances counts as their tail."""

EXCEEDANCES = 10
"""How many independent distances must lie above a quantile for it to be taken as measured."""

INCIDENT = 1.3
"""The most that the worst tenth of a long baseline can multiply the threshold by."""

SUSPICION = 1.25
"""In standard errors: how much further out recent rows must lie to be given their own threshold."""

MOST_RAISED = 1.5
"""A handful of recent rows can raise the threshold by this factor at most."""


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
    shown = max(rate, min(EXCEEDANCES * span / n, TAIL), min(3 / n, 0.5))
    start = float(np.quantile(squares, 1 - shown, method="weibull"))
    above = squares[squares >= start] - start
    # The mean excess, unless a few wild distances have made it.
    slope = min(float(above.mean()), 1.5 * float(np.median(above)) / np.log(2))
    return float(np.sqrt(start + slope * np.log(shown / rate))) * (1 + (FEW / n) ** 2)


def _despite_an_incident(distances: Array, rate: float, span: int) -> float:
    """One wild stretch in a long baseline is more likely an unlabelled fault than a habit."""
    threshold, n = upper_quantile(distances, rate, span), len(distances)
    if n < 1000:
        return threshold
    tenth = np.arange(n) * 10 // n
    highest = distances > np.quantile(distances, 1 - max(rate, 2 * span / n))
    calmer = distances[tenth != np.bincount(tenth, highest).argmax()]
    return min(threshold, INCIDENT * upper_quantile(calmer, rate, span))


def held_out_threshold(distances: Array, recent: Mask, rate: float, span: int) -> float:
    """The threshold of all rows, raised to that of the `recent` ones if they lie further out.

    Rows since a change or a new sensor are few, and the rows to come will be like them.
    """
    threshold = _despite_an_incident(distances, rate, span)
    if not recent.any() or recent.all():
        return threshold
    ranks = np.searchsorted(np.sort(distances[~recent]), distances[recent]) + 0.5
    surprises = -np.log1p(-ranks / (np.count_nonzero(~recent) + 1))
    if (surprises.mean() - 1) * np.sqrt(len(surprises) / span) < SUSPICION:
        return threshold
    own = upper_quantile(distances[recent], rate, span)
    return float(np.clip(own, threshold, MOST_RAISED * threshold))
