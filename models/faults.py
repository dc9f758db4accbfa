"""Learns labelled faults with GRKneg."""

import numpy as np

from faultwatch.models.grkneg import ReferenceKernel, draw_references, mean_squared_distance
from faultwatch.models.kernels import Array, gaussian
from faultwatch.models.metric import Metric
from faultwatch.models.novelty import thin
from faultwatch.models.thresholds import upper_quantile
from faultwatch.models.views import Fault, View

MOST_REFERENCES = 48
HEALTHY_SAMPLE = 96
WIDTHS = (1.0, 10.0)
MARGIN = 1.3


def fit_fault(
    name: str | None,
    views: list[View],
    judged: int,
    healthy: Array,
    faulty: Array,
    rate: float,
    random: np.random.Generator,
) -> Fault | None:
    """The model of one fault, from the features of healthy and faulty rows.

    It is learnt in the view where it stands out most. None if it says nothing of these sensors.
    """
    best: tuple[float, Fault] | None = None
    for number, view in enumerate(views):
        if view.rising or view.steady:
            continue
        known = np.isfinite(faulty[:, view.inputs]).mean(axis=0) >= 0.5
        if not known[-judged:].any():
            continue
        inputs, whole = view.inputs[known], view.metric
        metric = Metric(
            whole.mean[known], whole.covariance[np.ix_(known, known)], whole.weights[known]
        )
        good, bad = (rows[:, inputs] for rows in (healthy, faulty))
        good, bad = (metric.whiten(rows[np.isfinite(rows).all(axis=1)]) for rows in (good, bad))
        if len(good) < 3 or not len(bad):
            continue
        signature = bad.mean(axis=0)
        references, widths, weights = _average(good, bad, random)
        fault = Fault(name, number, inputs, metric, references, widths, weights, 0.0, signature)
        scores = fault.scores(good)
        usual = float(np.median(scores))
        reach = max(MARGIN * (upper_quantile(scores, rate) - usual), 1e-9)
        caught = float(np.mean(np.clip((fault.scores(bad) - usual) / reach, 0, 1.5)))
        if best is None or caught > best[0] + 0.05:
            best = (
                caught,
                Fault(
                    name,
                    number,
                    inputs,
                    metric,
                    references,
                    widths,
                    weights / reach,
                    -usual / reach,
                    signature,
                ),
            )
    return best[1] if best else None


def _average(good: Array, bad: Array, random: np.random.Generator) -> tuple[Array, Array, Array]:
    """GRKneg models of several widths on the same references, signed to rise towards the fault."""
    good, bad = good[thin(good, HEALTHY_SAMPLE, random)], bad[thin(bad, MOST_REFERENCES, random)]
    references = draw_references(good, bad, 7, np.random.RandomState(random.integers(2**32)))
    apart = mean_squared_distance(np.vstack([references, good]))
    widths = np.sqrt(np.array(WIDTHS) * apart)
    weights = np.array([-ReferenceKernel(references, w).fit(good, 0.1)[0] for w in widths])
    for row, width in zip(weights, widths, strict=True):
        row /= float((gaussian(good, references, width) @ row).std()) or 1.0
    return references, widths, weights
