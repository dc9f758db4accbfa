"""Fits a panel: its lens, its views with their thresholds, and its labelled faults."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from faultwatch.models.balanced import fit_balanced
from faultwatch.models.baseline import Baseline
from faultwatch.models.faults import fit_fault
from faultwatch.models.kernels import Array, Index, Mask
from faultwatch.models.lens import RAW, ROUGH
from faultwatch.models.novelty import Boundary, Lesson, cross_fit, thin
from faultwatch.models.panel import Panel
from faultwatch.models.recipes import RECIPES, Cohort, History, Recipe
from faultwatch.models.thresholds import held_out_threshold
from faultwatch.models.views import Fault, View
from faultwatch.models.whitening import Moments, Prior, heavy_tails, lone_bursts

ANCHOR = 0.2
"""The weight of older sensors in a new sensor's kernel. They say where the machine is; their own
panel stays on guard over them."""

VOUCHED = 0.1
"""The share of their own scatter that rows labelled normal add to a view's covariance."""

UNRULY = 0.15
"""A plant whose held-out rows need k times the Gaussian threshold has more surprises in store, and
gets a margin of k to this power."""

GATE_RATE = 0.001

CROWD = 16
"""From this many sensors on, a view also watches its largest coordinate, at a tenth of its rate."""


def fit_panel(history: History, cohort: Cohort, rate: float, random: np.random.Generator) -> Panel:
    """A panel that flags about a share `rate` of healthy rows."""
    recipes = RECIPES if history.sequential else RECIPES[:1]
    baseline = Baseline(history, cohort, recipes)
    if history.faults:
        rate /= 2  # the views and the faults share it
    # Of the views, only those of single readings use up their share: the rest have margins.
    each = rate / sum(recipe.span == 1 for recipe in recipes)
    views = [view for recipe in recipes if (view := _fit_view(baseline, recipe, each, random))]
    faults = _fit_faults(baseline, views, rate, random) if history.faults else []

    gate = None
    if len(older := cohort.older):
        seen = Baseline(
            history, replace(cohort, judged=older, context=older[:0], older=older[:0]), RECIPES[:1]
        )
        if level := _fit_view(seen, RECIPES[0], GATE_RATE, random):
            gate = Panel(seen.lens, older, [level], [])
    return Panel(baseline.lens, cohort.judged, views, faults, gate)


def _fit_view(
    baseline: Baseline, recipe: Recipe, rate: float, random: np.random.Generator
) -> View | None:
    """None if the baseline has too few unbroken rows for it. The first view always has enough."""
    history, cohort, first = baseline.history, baseline.cohort, recipe is RECIPES[0]
    inputs, features, usable = baseline.inputs(recipe)
    spiky = baseline.spiky(recipe) & usable
    ordinary = usable & ~baseline.vouched & ~spiky
    if not first and ordinary.sum() < 4 * recipe.span + 10:
        return None
    healthy, vouched = features[ordinary], features[usable & baseline.vouched]
    prior = _prior(baseline, recipe, inputs, healthy, vouched)
    if rising := recipe.stream == ROUGH:
        usual = healthy.mean(axis=0)
        healthy, vouched = np.maximum(healthy, usual), np.maximum(vouched, usual)

    source = healthy[:0, : prior.given]
    if first and len(cohort.older):
        anchors = ANCHOR * np.isin(baseline.position(inputs[: prior.given]), baseline.older)
        prior = replace(prior, weights=np.r_[anchors, 1 / cohort.ratios])
        source = baseline.sample(np.flatnonzero(cohort.source), 512, random)
        source = source[:, inputs[: prior.given]]
        source = source[np.isfinite(source).all(axis=1)]

    rows = baseline.rows[ordinary]
    taught = vouched[thin(vouched, 64, random)]
    lesson = Lesson(healthy, history.tasks[rows], taught, source, history.mu)
    svm, held_out, largest = cross_fit(lesson, prior, history.sequential, random)
    measured = held_out_threshold(held_out, history.recent[rows], rate, recipe.span)
    threshold = _with_margins(measured, svm, healthy, rate, history.sequential) * recipe.margin
    if len(cohort.older) and not first:
        threshold *= cohort.ratios.max()  # to widen a kernel is to shrink the distances in it
    threshold = float(max(threshold, 1.05 * _reach(svm, vouched, 0.98)))
    lone = 0.0
    if history.sequential and len(cohort.judged) >= CROWD and not len(cohort.older):
        measured = held_out_threshold(largest, history.recent[rows], rate / 10, recipe.span)
        orderly = float(-ndtri(rate / 10 / 2 / len(cohort.judged)))
        reach = 1.05 * np.abs(svm.metric.whiten(vouched)).max(initial=0)
        lone = 1 / max(_unruly(measured, orderly) * recipe.margin, reach)
    return View(
        recipe.name,
        inputs,
        svm.metric,
        rising,
        steady=recipe.span if recipe.predicted else 0,
        vectors=svm.vectors,
        alpha=svm.alpha,
        width=svm.width,
        offset=svm.offset,
        threshold=threshold,
        spike=_spike_score(svm, features, spiky, threshold) if history.sequential else 1.0,
        lone=lone,
    )


def _prior(
    baseline: Baseline, recipe: Recipe, inputs: Index, healthy: Array, vouched: Array
) -> Prior:
    """What a view grants beyond the covariance of its `healthy` rows."""
    judged = len(baseline.judged)
    prior = baseline.prior(healthy, baseline.position(inputs[:-judged]))
    moments = Moments.of(healthy)
    if recipe.stream == ROUGH:
        room = np.diag(recipe.tolerance * np.diag(baseline.scatter))
    else:
        room = recipe.tolerance * baseline.scatter + baseline.drift
        prior = replace(prior, imagined=baseline.lasting_moves(inputs))
    if recipe.predicted:
        # A lasting shift moves the prediction too, so only part of it is a surprise.
        leak = np.eye(judged) - moments.regression(prior)[1][-judged:]
        room = leak.T @ room @ leak
    if len(vouched):
        exceptions = moments.residuals(vouched, prior)
        room = room + VOUCHED * exceptions.T @ exceptions / len(exceptions)
    if baseline.history.sequential:
        residuals = moments.residuals(healthy, prior)
        if recipe.stream == RAW:
            room = room + heavy_tails(residuals)
        room = room + lone_bursts(residuals, prior.extra + room, prior.shrinkage, recipe.span)
    return replace(prior, extra=prior.extra + room)


def _with_margins(
    measured: float, svm: Boundary, healthy: Array, rate: float, sequential: bool
) -> float:
    """Held-out rows have the last word if they are independent. A time series may drift later."""
    orderly = (1 + 20 / len(healthy)) * svm.gaussian_threshold(healthy, rate)
    return _unruly(measured, orderly) if sequential else max(measured, orderly / 2)


def _unruly(measured: float, orderly: float) -> float:
    return max(measured, orderly) * float(np.clip(measured / orderly, 1, 8)) ** UNRULY


def _reach(svm: Boundary, rows: Array, share: float) -> float:
    """The distance within which a share of the rows lie."""
    return float(np.quantile(svm.distances(svm.metric.whiten(rows)), share)) if len(rows) else 0.0


def _spike_score(svm: Boundary, features: Array, spiky: Mask, threshold: float) -> float:
    """The score that the baseline's spikes reach, if they are too many to be accidents."""
    return max(_reach(svm, features[spiky], 0.9) / threshold, 1.0) if spiky.sum() >= 5 else 1.0


def _fit_faults(
    baseline: Baseline, views: list[View], rate: float, random: np.random.Generator
) -> list[Fault]:
    history = baseline.history
    healthy = baseline.sample(baseline.rows, min(4000, 100_000 // len(baseline.judged)), random)
    vouched = baseline.sample(baseline.rows[baseline.vouched], 1000, random)
    each, judged = rate / len(history.faults), len(baseline.judged)
    faults = [
        fit_fault(
            name, views, judged, healthy, vouched, baseline.sample(rows, 400, random), each, random
        )
        for name, rows in history.faults.items()
    ]
    if history.balanced:
        faulty = baseline.sample(np.sort(np.concatenate([*history.faults.values()])), 400, random)
        faults.append(fit_balanced(views[0], healthy, faulty, history.sequential, random))
    return [fault for fault in faults if fault]
