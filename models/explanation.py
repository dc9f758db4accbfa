"""Why readings scored as they did: each sensor's share, and the value that was expected."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from faultwatch.models.arrays import Array, Mask

SUSPECTS = 3
"""The sensors furthest out, each of which is tried as the cause of the rest."""

DOUBT = 0.1
"""What a sensor keeps of its share when another explains it. Of two that mirror each other, there
may be no telling which is wrong, so both stay listed."""


@dataclass(frozen=True)
class Explanation:
    """Each array is (rows, sensors).

    Attributes
    ----------
    shares : each sensor's part in the score. A row sums to 1.
    expected : what the sensor would read if it were healthy, given the others. For a sensor
        that the model does not use, and a counter with no reading before it, this is the reading.
    spread : the half-width of the healthy band around `expected`.
    """

    shares: Array
    expected: Array
    spread: Array


def blame(distances: Callable[[Mask], Array], present: Mask, judged: Mask) -> tuple[Array, Mask]:
    """The shares (rows, sensors) of a short stretch, and a mask of the sensor most to blame, if any.

    One wrong sensor spoils the predictions of its neighbours. The culprit is the one that leaves
    the others most at ease when it is not believed. `distances` takes the sensors not to believe.
    """
    culprit = np.zeros(len(judged), bool)
    own = weights = np.square(distances(culprit))
    if own.max(initial=0) > 1:
        totals, least = own.sum(axis=0), np.inf
        for sensor in np.argsort(-totals)[:SUSPECTS]:
            suspect = np.arange(len(judged)) == sensor
            if totals[sensor] < DOUBT * totals.max():
                break
            rest = np.minimum(np.square(distances(suspect)), own)
            # What is left unexplained counts against a suspect, and its own distance for it.
            if (left := rest[:, ~suspect].sum() - DOUBT * totals[sensor]) < least:
                least, culprit = left, suspect
                weights = np.where(suspect, own, (1 - DOUBT) * rest + DOUBT * own)
    weights = np.where(present.any(axis=1, keepdims=True), (weights + 1e-12) * present, judged)
    return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300), culprit
