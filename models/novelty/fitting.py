"""Fits the sensors that are learnt from the same rows: regression, then SVMs, then limits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from faultwatch.models.arrays import Array, Index, Mask, spread_evenly
from faultwatch.models.novelty import calibration, curves
from faultwatch.models.novelty.checks import Checks
from faultwatch.models.novelty.regression import Lines, fit_lines
from faultwatch.models.novelty.residuals import Regression, SupportVectors
from faultwatch.models.novelty.thresholds import folds
from faultwatch.models.svm.imputation import correlation_ratios

CURVE_ROWS = 5000
"""The rows that SVMs are chosen and solved on. Their limits come from all the rows."""

SAME_STATE = 0.62
"""A state gets support vectors of its own if it lies further out than this share of ordinary rows.
Lower, chance offsets blunt the model; higher, a small real shift raises the false-alarm rate."""

CLOSE_FOLLOWER = 0.06
"""A sensor that the context alone predicts to within this many ranges is judged half by that. Or
sensors that all fail to follow a set point would vouch for one another."""


class State(NamedTuple):
    """Healthy rows apart from the ordinary ones: a label, or the machine on the other side of
    maintenance. `weight` is what each row counts for."""

    Z: Array
    task: int
    weight: float


@dataclass(frozen=True)
class Cohort:
    """Columns are older sensors, which only explain, and then the `members` that are fitted.

    Attributes
    ----------
    Z, task : the ordinary rows, in time order, and whether they are `SOURCE` or `TARGET`.
    context : which columns are context sensors.
    steps : each column's resolution.
    mu : the kernel's factor between the tasks.
    filled : for new sensors, gives the rows that predate them, filled from some rows of `Z`.
    """

    Z: Array
    task: int
    members: Index
    context: Mask
    states: list[State]
    steps: Array
    mu: float
    filled: Callable[[Index], Array] | None


class Fitted(NamedTuple):
    """For each member: its entries in the `Regression`, its SVM, its checks, its drift's pace."""

    slopes: Array
    error: Array
    applies: Mask
    svms: list[SupportVectors]
    checks: Checks
    pace: Array


def fit_cohort(cohort: Cohort, mean: Array, rate: float, sequential: bool) -> Fitted:
    """`mean` is the centre of each column that the regression is to be written around."""
    members, fold = cohort.members, folds(len(cohort.Z), sequential)
    Z, lines = _fit_regression(cohort, fold)
    follows = _tie_to_context(cohort, Z, fold, lines)
    sample = spread_evenly(len(Z), CURVE_ROWS)
    sources: list[Array | None] = [None] * (fold.max() + 2)
    if cohort.filled:  # one for each fold, and the last from all the rows
        sources = [cohort.filled(np.flatnonzero(fold != k)) for k in range(len(sources))]

    slopes, centred = lines.slopes, Z - mean
    # Held-out residuals are about the cohort's own mean, and the model's are about `mean`.
    offset = lines.mean - mean
    held_out = lines.held_out + offset[members] - offset @ slopes
    fitted = centred[:, members] - centred @ slopes
    error = np.quantile(np.abs(held_out), 0.99, axis=0)
    ratios = [correlation_ratios(Z[sample], r[sample]) for r in (fitted, centred[:, members])]
    svms, applies = [], np.ones(len(members), bool)
    parts = curves.Folds.split(Z, fold, sample, sources, cohort.task, cohort.mu)
    for k, member in enumerate(members):
        line = curves.Line(member, mean, slopes[:, k], fitted[:, k].copy(), held_out[:, k].copy())
        own = centred[:, member].copy()
        flat = curves.Line(member, mean, np.zeros(len(mean)), own, own)
        choices = curves.choices(line, flat, ratios[0][:, k], ratios[1][:, k] * ~follows[k])
        choice, held_out[:, k] = parts.best(choices)

        svm = parts.solve(choice)
        tolerance = np.quantile(np.abs(held_out[:, k]), SAME_STATE)
        for state in cohort.states:
            known = np.where(np.isnan(state.Z), lines.mean, state.Z)[~np.isnan(state.Z[:, member])]
            if len(known):
                r = choice.line.residuals(known)
                svm.add(known[:, choice.partner], r, state.task, state.weight, tolerance)
        fitted[:, k] = svm(parts.columns[choice.partner], choice.line.fitted)
        svms.append(replace(svm.vectors, partner=np.array([choice.partner])))
        applies[k] = choice.line is line

    checks, pace = calibration.fit_checks(
        held_out, fitted, Z[:, members], cohort.steps[members], rate, sequential
    )
    return Fitted(slopes, error, applies, svms, checks, pace)


def _fit_regression(cohort: Cohort, fold: Index) -> tuple[Array, Lines]:
    """The ordinary rows with stand-ins for their missing values, and the members' regressions."""
    missing, d = np.isnan(cohort.Z), cohort.Z.shape[1]
    Z = np.where(missing, np.ma.masked_invalid(cohort.Z).mean(axis=0).filled(0), cohort.Z)
    whole = [state.Z[~np.isnan(state.Z).any(axis=1)] for state in cohort.states]
    extra = np.vstack([Z[:0], *(rows - np.median(rows, axis=0) for rows in whole if len(rows))])
    extra = extra[(np.abs(extra) < 1).all(axis=1)]  # a label may hold a jump, or a glitch
    if missing.any():
        complete = ~missing.any(axis=1)
        rows = complete if complete.mean() > 0.5 else slice(None)
        first = fit_lines(Z[rows], fold[rows], np.arange(d), cohort.steps, extra)
        regression = replace(Regression.flat(first.mean, Z.min(0), Z.max(0)), slopes=first.slopes)
        Z = np.where(missing, regression.inputs(Z, missing), Z)
    return Z, fit_lines(Z, fold, cohort.members, cohort.steps, extra)


def _tie_to_context(cohort: Cohort, Z: Array, fold: Index, lines: Lines) -> Mask:
    """Which members follow the context closely. Their `lines` are changed in place."""
    follows = np.zeros(len(cohort.members), bool)
    for k, member in enumerate(cohort.members):
        if cohort.context.any() and not cohort.context[member]:
            columns = np.r_[np.flatnonzero(cohort.context), member]
            rows, own = Z[:, columns], np.array([len(columns) - 1])
            alone = fit_lines(rows, fold, own, cohort.steps[columns], rows[:0])
            follows[k] = alone.slopes.any() and np.abs(alone.held_out).mean() < CLOSE_FOLLOWER
            if follows[k]:
                lines.slopes[:, k] /= 2
                lines.slopes[columns, k] += alone.slopes[:, 0] / 2
                lines.held_out[:, k] = (lines.held_out[:, k] + alone.held_out[:, 0]) / 2
    return follows
