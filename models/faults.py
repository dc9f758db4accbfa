"""Learns a labelled fault with GRKneg, so that it is caught sooner when it comes again."""

from dataclasses import replace

import numpy as np

from faultwatch.models.grkneg import ReferenceKernel, draw_references, mean_squared_distance
from faultwatch.models.kernels import Array, gaussian
from faultwatch.models.novelty import thin
from faultwatch.models.thresholds import upper_quantile
from faultwatch.models.views import Fault, View

MOST_REFERENCES = 48
HEALTHY_SAMPLE = 80
WIDTHS = (1.0, 10.0)
"""The paper's s. With few faults, an average over it beats a choice by cross-validation."""

NU = 0.2
MARGIN = 1.15
FARTHEST = 50.0
"""Faults further out are drawn in to here: their direction is all that there is to learn."""


def fit_fault(
    name: str | None,
    views: list[View],
    judged: int,
    healthy: Array,
    vouched: Array,
    faulty: Array,
    rate: float,
    random: np.random.Generator,
) -> Fault | None:
    """The model of one fault, from the features of healthy, labelled normal and faulty rows.

    It is learnt in the view where it stands out most; in a tie, the quicker one. Returns None
    if the fault predates all of the `judged` sensors, as it then says nothing about them.
    """
    best, most_caught = None, -1.0
    for number, view in enumerate(views):
        known = np.isfinite(faulty[:, view.inputs]).mean(axis=0) >= 0.5
        if view.steady or not known[-judged:].any():
            continue
        inputs, metric = view.inputs[known], view.metric.subset(known)
        good, cleared, bad = (
            metric.whiten(rows[np.isfinite(rows).all(axis=1)])
            for rows in (healthy[:, inputs], vouched[:, inputs], faulty[:, inputs])
        )
        if len(good) < 3 or not len(bad):
            continue
        bad *= FARTHEST / np.maximum(np.linalg.norm(bad, axis=1, keepdims=True), FARTHEST)
        taught = np.vstack(
            [good[thin(good, HEALTHY_SAMPLE, random)], cleared[thin(cleared, 24, random)]]
        )
        references, widths, weights = _average(
            taught, bad[thin(bad, MOST_REFERENCES, random)], random
        )
        fault = Fault(
            name, number, inputs, metric, references, widths, weights, 0.0, bad.mean(axis=0)
        )
        fault = _calibrated(fault, good, cleared, rate, random)
        caught = float(np.clip(fault.scores(bad), 0, 1.5).mean())
        if caught > most_caught + 0.05:
            best, most_caught = fault, caught
        if most_caught > 1.45:  # no later view can beat it
            break
    return best


def _average(good: Array, bad: Array, random: np.random.Generator) -> tuple[Array, Array, Array]:
    """GRKneg models of several widths on the same references, signed to rise towards the fault."""
    references = draw_references(good, bad, 7, np.random.RandomState(random.integers(2**32)))
    widths = np.sqrt(
        np.array(WIDTHS) * max(mean_squared_distance(np.vstack([references, good])), 1)
    )
    weights = np.array([-ReferenceKernel(references, w).fit(good, NU)[0] for w in widths])
    usual = random.standard_normal(references.shape)
    for row, width in zip(weights, widths, strict=True):
        row /= max(float((gaussian(usual, references, width) @ row).std()), 1e-6)
    return references, widths, weights


def _calibrated(
    fault: Fault, good: Array, cleared: Array, rate: float, random: np.random.Generator
) -> Fault:
    """Scales the scores so that healthy rows give about 0, and a share `rate` of them over 1.

    The threshold also holds for rows as spread as the metric allows, so that a fault's model
    is no less humble about wandering sensors than the view that it was learnt in. And it
    passes the `cleared` rows, which an operator labelled normal, however few they are.
    """
    scores = fault.scores(good)
    imagined = fault.scores(random.standard_normal((1000, good.shape[1])))
    usual = float(np.median(scores))
    reach = max(
        MARGIN * upper_quantile(scores - usual, rate, span=8),
        upper_quantile(imagined - usual, rate),
        1.3 * float(np.quantile(fault.scores(cleared) - usual, 0.99)) if len(cleared) else 0,
        0.5,  # for a fault that looks exactly like health
    )
    return replace(fault, weights=fault.weights / reach, bias=-usual / reach)
