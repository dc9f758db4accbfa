"""Learns a labelled fault with GRKneg, so that it is caught sooner when it comes again."""

import numpy as np

from faultwatch.models.arrays import Array, Mask, spread_evenly
from faultwatch.models.faults.model import Faults
from faultwatch.models.novelty.checks import LEVEL, NOISE, READING, SHIFT, SLOW_SHIFT
from faultwatch.models.novelty.thresholds import upper_quantile
from faultwatch.models.svm.grkneg import ReferenceKernel, draw_references, mean_squared_distance
from faultwatch.models.svm.kernels import gaussian

MOST_REFERENCES, MOST_INPUTS = 48, 24
"""Bounds on the cost of scoring a fault: labelled readings (and as many draws), and statistics."""

WIDTHS = (1.0, 10.0)
"""The paper's s. With few faults, an average over it beats a choice by cross-validation."""

NU = 0.2
"""Enough support vectors for a smooth score. The threshold is set apart from it."""

CLEAR = 4.0
"""Standard deviations at which a statistic plainly shows a fault."""

MARGIN = 1.4
"""On the threshold, because the healthy rows that set it were also learnt from."""


def fit_fault(
    healthy: Array,
    faulty: Array,
    known: Mask,
    rate: float,
    sequential: bool,
    random: np.random.RandomState,
) -> Faults:
    """The model of one fault, from the (rows, checks, sensors) statistics of healthy and of faulty
    rows. `known` marks the monitored sensors that were there at the time."""
    d = len(known)
    mean, spread = healthy.mean(axis=0), healthy.std(axis=0) + 1e-4
    sizes = np.abs(np.median(faulty, axis=0) - mean) / spread * known
    # A plain fault is learnt in the quick mean of the residuals, and a subtle one in the long mean.
    check = SHIFT if sizes[SHIFT].max() > 2 * CLEAR else SLOW_SHIFT
    wanted = np.zeros(sizes.shape, bool)
    wanted[check if sequential else READING] = known
    if sequential:
        wanted[[NOISE, LEVEL]] = sizes[[NOISE, LEVEL]] > CLEAR
    inputs = np.flatnonzero(wanted)
    inputs = inputs[np.argsort(-sizes.ravel()[inputs], kind="stable")[:MOST_INPUTS]]

    centre, scale = mean.ravel()[inputs], spread.ravel()[inputs]
    good, bad = (
        (rows.reshape(len(rows), -1)[:, inputs] - centre) / scale for rows in (healthy, faulty)
    )
    # Shrinkage keeps sensors that mirror each other from magnifying their slightest difference.
    covariance = 0.9 * good.T @ good / len(good) + 0.1 * np.eye(len(inputs))
    whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T
    good, bad = good @ whitening, bad @ whitening
    # Of a fault that is far out, the direction is all that there is to learn.
    bad /= np.maximum(np.linalg.norm(bad, axis=1, keepdims=True) / CLEAR**3, 1)

    taught = good[spread_evenly(len(good), MOST_REFERENCES)]
    references = draw_references(taught, bad[spread_evenly(len(bad), MOST_REFERENCES)], 7, random)
    size = max(mean_squared_distance(np.vstack([references, taught])), 1)
    widths = np.sqrt(np.array(WIDTHS) * size)
    # Negated, so that the score rises towards the fault; and each in units of its healthy spread.
    weights = np.array([-ReferenceKernel(references, w).fit(taught, NU)[0] for w in widths])
    usual = np.vstack([good, random.standard_normal((len(good), len(inputs)))])
    sums = np.array(
        [gaussian(usual, references, w) @ row for w, row in zip(widths, weights, strict=True)]
    )
    units = np.maximum(sums.std(axis=1, keepdims=True), 1e-9)
    weights, sums = weights / units, (sums / units).sum(axis=0)

    middle = float(np.median(sums))
    reach = MARGIN * max(upper_quantile(part - middle, rate, 8) for part in np.split(sums, 2))
    reach = max(reach, 0.5)  # for a fault that looks exactly like health
    parts = inputs, centre, whitening / scale[:, None], references, 0.5 / widths**2, weights / reach
    return Faults(*parts, np.array(-middle / reach), bad.mean(axis=0), np.array(inputs[0] % d))
