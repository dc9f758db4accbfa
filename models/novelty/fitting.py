"""Fits the sensors that are learnt from the same rows: regression, then SVMs, then limits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from faultwatch.models.arrays import Array, Index, Mask, spread_evenly
from faultwatch.models.novelty import calibration, support
from faultwatch.models.novelty.checks import Checks
from faultwatch.models.novelty.regression import Lines, fit_lines
from faultwatch.models.novelty.residuals import Regression, SupportVectors
from faultwatch.models.novelty.thresholds import folds
from faultwatch.models.svm.imputation import correlation_ratios

CURVE_GAIN = 0.85
"""A curve must lower the held-out error to this share of the straight line's."""

CURVE_ROWS = 5000
"""The rows that SVMs are chosen and solved on. Their limits come from all the rows."""

SAME_STATE = 0.62
"""A state gets support vectors of its own if it lies further out than this share of ordinary rows.
Lower, chance offsets blunt the model; higher, a small real shift raises the false-alarm rate."""

CLOSE_FOLLOWER = 0.06
"""A sensor that the context alone predicts to within this many ranges is judged half by that. Or
sensors that all fail to follow a set point would vouch for one another."""

SOURCE, TARGET = 0, 1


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


class _Choice(NamedTuple):
    partner: int
    curved: bool
    linear: bool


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
    for k, member in enumerate(members):

        def residuals(rows: Array, choice: _Choice, k: int = k) -> Array:
            own = rows[:, members[k]] - mean[members[k]]
            return own - (rows - mean) @ lines.slopes[:, k] if choice.linear else own

        def solve(choice: _Choice, r: Array, number: int) -> support.Svm:
            rows, source = sample[fold[sample] != number], sources[number]
            svm = support.Svm(choice.curved, cohort.mu)
            svm.add(Z[rows, choice.partner], r[rows], cohort.task)
            if source is not None and choice.curved:
                svm.add(source[:, choice.partner], residuals(source, choice), SOURCE)
            return svm

        trials = []
        alone = ratios[1][:, k] * ~follows[k]
        for choice in _choices(member, ratios[0][:, k], alone):
            own = fitted[:, k] if choice.linear else centred[:, member]
            unseen = (held_out[:, k] if choice.linear else own).copy()
            for number in np.unique(fold):
                rows = fold == number
                unseen[rows] = solve(choice, own, number)(Z[rows, choice.partner], unseen[rows])
            cost = np.abs(unseen).mean() / (CURVE_GAIN if choice.curved else 1)
            trials.append((cost, choice, own, unseen))
        _, choice, own, held_out[:, k] = min(trials, key=lambda trial: trial[0])

        svm = solve(choice, own, len(sources) - 1)
        tolerance = np.quantile(np.abs(held_out[:, k]), SAME_STATE)
        for state in cohort.states:
            rows = np.where(np.isnan(state.Z), lines.mean, state.Z)[~np.isnan(state.Z[:, member])]
            if len(rows):
                r = residuals(rows, choice)
                svm.add(rows[:, choice.partner], r, state.task, state.weight, tolerance)
        fitted[:, k] = svm(Z[:, choice.partner], own)
        svms.append(replace(svm.vectors, partner=np.array([choice.partner])))
        applies[k] = choice.linear

    checks, pace = calibration.fit_checks(
        held_out, fitted, Z[:, members], cohort.steps[members], rate, sequential
    )
    return Fitted(slopes, error, applies, svms, checks, pace)


def _choices(member: int, after_line: Array, alone: Array) -> list[_Choice]:
    """A line; a line and a curve in one partner; or the curve alone. The arrays say how much a
    curve in each column explains. Curves that promise little are not tried."""
    choices = [_Choice(member, False, True)]
    for ratios, linear, least in ((after_line, True, 0.1), (alone, False, 0.5)):
        ratios = np.where(np.arange(len(ratios)) == member, 0, ratios)
        if ratios.max() > least:
            choices.append(_Choice(int(ratios.argmax()), True, linear))
    return choices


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
