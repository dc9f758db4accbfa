"""The arithmetic of scoring, as loops that Numba compiles. Training and the service both use these.

Each loop takes a part of the model as the tuple that the part's `arrays` gives, and the part's
class says what it computes. Arrays are (rows, sensors) and contiguous. Results go into `out`.
"""

from typing import Any

import numpy as np

from faultwatch.models import jit
from faultwatch.models.arrays import Array, Mask
from faultwatch.models.loops.departures import (
    distances,
    familiar,
    inputs,
    residuals,
    signals,
    slack,
)
from faultwatch.models.loops.verdicts import (
    CHECKS,
    fault_point,
    ratios,
    recurrences,
    smooth,
    statistics,
)
from faultwatch.models.novelty.checks import LEAP, READING, ROWS_NEEDED, SHIFT, WINDOW
from faultwatch.models.novelty.window import DISTANCE, SIGNAL, VALUE

__all__ = [
    "assess",
    "distances",
    "familiar",
    "fault_point",
    "inputs",
    "ratios",
    "residuals",
    "signals",
    "smooth",
    "statistics",
]

compiled = jit.compiler()


@compiled
def assess(
    model: Any, window: Any, first: int, last: int, without: Mask
) -> tuple[Array, Array, Array]:
    """Fill in these rows of a `Window`, which have only their values and steps, and judge them.

    At least `WINDOW` rows come before. Returns the scores; (4, rows, sensors) with the other fields
    of an `Assessment`; and the statistics.
    """
    scaling, regression, svm, outside, checks, faults, sequential = model
    planes, terms, steps, _ = window
    interval, gap, context = scaling[8], scaling[9], outside[8]
    n, d = last - first, planes.shape[2]
    held, given, missing = np.empty((n, d)), np.empty((n, d)), np.empty((n, d), np.bool_)
    Z, found = planes[SIGNAL][first:last], planes[DISTANCE][first:last]
    signals(scaling, planes[VALUE][:last], steps, first, planes[SIGNAL])
    familiar(outside, Z, held)
    for row in range(n):
        for j in range(d):
            missing[row, j] = without[j] or held[row, j] != held[row, j]
    inputs(regression, held, missing, given)
    residuals(regression, Z, given, found)
    distances(svm, found, given, missing, found)
    slack(model, planes, first, held, missing)

    smooth(checks, planes, steps, interval, first, last, terms)
    summary, both, room = np.empty((n, CHECKS, d)), np.empty((2, n, CHECKS, d)), np.empty((2, n, d))
    statistics(planes, terms, first, sequential, summary, room)

    # After one pause each check waits until its window has filled. With several in one window the
    # readings simply come less often, and all are ready.
    ready, pauses, since = np.empty(n, np.bool_), 0, 0
    for row in range(1 - WINDOW, n):
        since = 0 if steps[first + row] > gap else since + 1
        pauses += (since == 0) - int(row > 0 and steps[first + row - WINDOW] > gap)
        if row >= 0:
            ready[row] = pauses != 1 or since >= ROWS_NEEDED[SHIFT]
            for check in range(CHECKS if pauses == 1 else 0):
                for j in range(d if since < ROWS_NEEDED[check] else 0):
                    summary[row, check, j] = checks[1][check, j]
    ratios(checks, summary, room, both)

    scores, out = np.zeros(n), np.empty((4, n, d))
    for row in range(n):
        for j in range(d):
            strict = lenient = 0.0
            for check in range(SHIFT, CHECKS):
                strict = max(strict, both[0, row, check, j])
                lenient = max(lenient, both[1, row, check, j])
            out[0, row, j], out[3, row, j] = both[1, row, READING, j], both[1, row, LEAP, j]
            out[1, row, j], out[2, row, j] = lenient, strict
    recurrences(faults, summary, out)
    for row in range(n):
        for j in range(d):
            known = Z[row, j] == Z[row, j]
            if known and not context[j]:
                scores[row] = max(scores[row], out[0, row, j], out[1, row, j])
            if not (known and ready[row]):
                out[2, row, j] = np.nan
    return scores, out, summary
