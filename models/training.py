"""Puts a model together: signals, and then each cohort of sensors in turn."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace

import numpy as np

from faultwatch.models.arrays import Array, Index, Mask, spread_evenly, stack
from faultwatch.models.errors import UnlearnableError
from faultwatch.models.faults.model import Faults
from faultwatch.models.novelty import extrapolation
from faultwatch.models.novelty.calibration import admit
from faultwatch.models.novelty.checks import LEAP, LEVEL, READING, Checks
from faultwatch.models.novelty.extrapolation import FAMILIAR, Extrapolation
from faultwatch.models.novelty.fitting import Cohort, State, fit_cohort
from faultwatch.models.novelty.residuals import Regression, SupportVectors
from faultwatch.models.novelty.sensitivity import sensitivities
from faultwatch.models.novelty.support import SOURCE, TARGET
from faultwatch.models.novelty.thresholds import effective_samples
from faultwatch.models.preprocessing.sampling import FEWEST_VALUES, Rows, cohorts, mu_for
from faultwatch.models.preprocessing.scaling import fit_signals, glitches, resolution
from faultwatch.models.preprocessing.signals import Signals
from faultwatch.models.scorer import Scorer
from faultwatch.models.svm.imputation import Donors
from faultwatch.models.svm.kernels import SETTLED, sigma

C1 = 1.0
"""With limits from held-out rows, σ(n) can start narrower than the paper's c₁ = 6 has it."""

OUTLIER_CAUTION = 0.1
"""A single reading's limit is calibrated anyway, so σ(n) widens it only while n is tiny: by this
times the square of σ(n)/σ₀ − 1. That holds the false-alarm rate from five samples on."""

LEAP_FACTOR = 8.0
"""One reading alarms at once if it is this many times as far out as any in the baseline."""

SOURCE_ROWS = 1000


@dataclass(frozen=True)
class Sensors:
    """The arguments of `Detector.fit` that have an entry for each sensor."""

    context: Mask
    learn_until: Array
    progress: Array
    periods: Array


def learn_health(
    rows: Rows, times: Array | None, sensors: Sensors, mu: float, rate: float, sequential: bool
) -> Scorer:
    """A model with no labelled faults, which flags about a share `rate` of healthy rows."""
    allowed = rows.allowed(sensors.learn_until)
    teaches = allowed & ~np.isnan(rows.X)
    groups = cohorts(teaches, allowed, np.flatnonzero(teaches.sum(axis=0) >= FEWEST_VALUES))
    usual = np.zeros(teaches.shape, bool)
    for members, shown in groups:
        ordinary = teaches[:, members] & rows.ordinary(shown)[:, None]
        enough = ordinary.sum(axis=0) >= FEWEST_VALUES
        usual[:, members] = np.where(enough, ordinary, teaches[:, members])
    used = usual.any(axis=0)
    if not (used & ~sensors.context).any():
        raise UnlearnableError(
            f"No monitored sensor has {FEWEST_VALUES} healthy values to learn from, "
            f"in {len(rows.X)} sample(s)."
        )

    signals = fit_signals(rows.X, times, usual, sensors.periods, sequential)
    Z = signals.transform(rows.X, rows.steps(signals, times))
    leap = LEAP_FACTOR * np.abs(np.where(teaches, np.nan_to_num(Z), 0)).max(axis=0, initial=0.5)
    samples = teaches.sum(axis=0).astype(float)
    for sensor in np.flatnonzero(used):
        if len(cells := np.flatnonzero(usual[:, sensor] & ~np.isnan(Z[:, sensor]))):
            Z[cells[glitches(Z[cells, sensor], sequential)], sensor] = np.nan
        if sequential:
            samples[sensor] = effective_samples(Z[teaches[:, sensor], sensor])
    samples = np.maximum(samples, SETTLED * sensors.progress * used)

    scorer = _blank(signals, np.where(teaches & used, Z, np.nan), usual, sensors.context & used)
    scorer = replace(scorer, samples=samples, mu=mu, sequential=sequential)
    # A sensor that is still new gets less of the false-alarm rate. The others get half of the
    # rest, and the other half is held back, in case fitting it changed the machine.
    scorer.sigma_ratio[used] = sigma(samples[used], c1=C1)
    scorer.sigma_ratio[groups[0][0]] = 1
    shares = np.sum((1 + 1 / scorer.sigma_ratio[used & ~sensors.context]) / 2)
    since = np.arange(len(Z)) >= max(shown.argmax() for _, shown in groups)
    svms, older = [SupportVectors.flat()] * Z.shape[1], np.zeros(0, np.intp)
    for members, shown in groups:
        source = groups[0][1] & (np.arange(len(Z)) < shown.argmax())
        each = 1 - (1 - rate) ** (np.mean(1 / scorer.sigma_ratio[members]) / shares)
        for member, svm in _learn_cohort(
            scorer, rows, Z, members, older, shown, source, since, each
        ):
            svms[member] = svm
        older = np.r_[older, members]
    joined = stack(svms)
    svm = SupportVectors(*(getattr(joined, field.name)[:, 0] for field in fields(joined)))
    scorer = replace(scorer, svm=svm)

    _finish_checks(scorer, rows, Z, groups, np.where(signals.counters, np.inf, leap))
    units = signals.scale * np.where(signals.per_second, signals.interval, 1)
    for members, shown in groups if sequential else []:
        found = sensitivities(scorer, Z, np.flatnonzero(rows.ordinary(shown)))
        scorer.sensitivity[members] = np.where(scorer.context, np.nan, found * units)[members]
    return scorer


def _blank(signals: Signals, healthy: Array, usual: Mask, context: Mask) -> Scorer:
    """A model that knows each sensor's range and no more. Cohorts fill in their own entries."""
    d, values = len(context), np.ma.masked_invalid(healthy)
    mean = np.ma.masked_where(~usual, values).mean(axis=0).filled(0)
    low, high = values.min(axis=0).filled(0), values.max(axis=0).filled(0)
    return Scorer(
        signals,
        Regression.flat(mean, low - FAMILIAR, high + FAMILIAR),
        SupportVectors.flat(),
        Extrapolation.none(context, low, high),
        Checks.open(d),
        Faults.none(),
        fault_names=[],
        donors=[],
        pace=np.zeros(d),
        sensitivity=np.full(d, np.nan),
        sigma_ratio=np.full(d, np.nan),
        samples=np.zeros(d),
        mu=1.0,
        faults=0,
        sequential=True,
    )


def _learn_cohort(
    scorer: Scorer,
    rows: Rows,
    Z: Array,
    members: Index,
    older: Index,
    shown: Mask,
    source: Mask,
    since: Mask,
    rate: float,
) -> list[tuple[int, SupportVectors]]:
    """Writes the members' entries into `scorer`, and returns their SVMs.

    Members are learnt from the rows `shown`, given the `older` sensors and one another. Older
    sensors never depend on them, so those stay under the guard of their own baseline.
    """
    regression, outside, ordinary = scorer.regression, scorer.extrapolation, rows.ordinary(shown)
    older = older[np.isnan(Z[ordinary][:, older]).mean(axis=0) < 0.5]
    columns, own = np.r_[older, members], len(older) + np.arange(len(members))

    def inputs(signals: Array) -> Array:
        return np.clip(outside.familiar(signals), regression.low, regression.high)[:, columns]

    def task(which: Mask | Index) -> int:
        return TARGET if rows.tasks[which][0] == rows.tasks[shown].max() else SOURCE

    states = [
        State(inputs(Z[state]), task(state), rows.weights[state].max())
        for state in rows.states(shown, scorer.sequential)
    ]
    if 0 < (recent := ordinary & since).sum() < ordinary.sum() / 2:
        # As in the paper, a new sensor opens a task: whoever fitted it may have changed more.
        states.append(State(inputs(Z[recent]), TARGET, 1))
    healthy, before = inputs(Z[ordinary]), np.flatnonzero(source)
    before = before[spread_evenly(len(before), SOURCE_ROWS)]
    steps = np.array([resolution(column[~np.isnan(column)]) or 1.0 for column in healthy.T])
    steps = np.minimum(steps, 1) * 1.05  # so that one step beyond the usual passes
    filled, mu = None, scorer.mu
    if len(before) and len(older):
        filled = _filler(scorer, rows, Z, members, older, ordinary, before, inputs)
        mu = min(mu, mu_for(len(healthy)))
    cohort = Cohort(
        healthy, task(ordinary), own, outside.context[columns], states, steps, mu, filled
    )
    fitted = fit_cohort(cohort, regression.mean[columns], rate, scorer.sequential)

    regression.slopes[np.ix_(columns, members)] = fitted.slopes
    regression.error[members], regression.applies[members] = fitted.error, fitted.applies
    scorer.pace[members] = fitted.pace
    for field in fields(Checks):
        getattr(scorer.checks, field.name)[:, members] = getattr(fitted.checks, field.name)

    healthy = np.where(np.isnan(healthy), regression.mean[columns], healthy)
    context, followers = outside.context[columns], own[~outside.context[members]]
    if context.any():
        cells = np.ix_(columns[context], columns[followers])
        found = extrapolation.fit_followers(healthy[:, context], healthy[:, followers])
        outside.rise[cells], outside.fall[cells] = found
    if filled and (
        seen := extrapolation.fit_witness(Z[before][:, older], healthy[:, : len(older)])
    ):
        outside.witness[members] = older[seen[0]]
        outside.seen_low[members], outside.seen_high[members] = seen[1:]
        usual = np.abs(scorer.signals.centre / scorer.signals.scale)[members]
        ceiling = extrapolation.UNSEEN_STATE * scorer.sigma_ratio[members]
        outside.unseen[members] = np.minimum(usual + 1, ceiling)
    return [
        (member, replace(svm, partner=columns[svm.partner]))
        for member, svm in zip(members, fitted.svms, strict=True)
    ]


def _filler(
    scorer: Scorer,
    rows: Rows,
    Z: Array,
    members: Index,
    older: Index,
    ordinary: Mask,
    before: Index,
    inputs: Callable[[Array], Array],
) -> Callable[[Index], Array]:
    """The nearest-neighbour fill of the rows `before`, from a choice of the `ordinary` rows.

    The donors from all of those are kept in the model, so that users can see what it learnt from.
    """
    signals, X = scorer.signals, np.where(np.isnan(Z), np.nan, rows.X)
    levels = older[~signals.counters[older]]

    def donors(target: Array) -> list[Donors]:
        found = [(member, target[~np.isnan(target[:, member])]) for member in members]
        return [
            Donors.fit(own, member, levels) for member, own in found if len(own) and len(levels)
        ]

    def filled(chosen: Index) -> Array:
        source = rows.X[before].copy()
        for each in donors(X[ordinary][chosen]):
            source[:, each.sensor] = each.estimate(source)
        estimates = signals.transform(source, np.zeros(len(source)))
        source = inputs(np.where(np.isin(np.arange(X.shape[1]), members), estimates, Z[before]))
        return np.where(np.isnan(source), scorer.regression.mean[np.r_[older, members]], source)

    scorer.donors.extend(donors(X[ordinary]))
    return filled


def _finish_checks(
    scorer: Scorer, rows: Rows, Z: Array, groups: list[tuple[Index, Mask]], leap: Array
) -> None:
    """Makes room, in place, for labelled states and for sensors that are still new."""
    checks = scorer.checks
    for members, shown in groups:
        own = Checks(*(getattr(checks, field.name)[:, members] for field in fields(Checks)))
        states = rows.states(shown, scorer.sequential)
        for state in [*states, np.flatnonzero(rows.ordinary(shown))[-2000:]] if states else []:
            missing = np.isnan(familiar := scorer.extrapolation.familiar(Z[state]))
            inputs = scorer.regression.inputs(familiar, missing)
            signals = np.where(np.isnan(Z[state]), inputs, Z[state])
            residuals = scorer.regression.residuals(signals, inputs)
            residuals = scorer.svm.distances(residuals, inputs, missing) * ~missing
            admit(own, residuals[:, members], signals[:, members])
        for field in fields(Checks):
            getattr(checks, field.name)[:, members] = getattr(own, field.name)
    # A wider kernel is a wider tolerance.
    widening = np.tile(np.nan_to_num(scorer.sigma_ratio, nan=1), (len(checks.above), 1))
    widening[READING] = 1 + OUTLIER_CAUTION * (widening[READING] - 1) ** 2
    for room in (checks.below, checks.above):
        room[LEAP] = np.where(np.isnan(scorer.sigma_ratio), np.inf, leap)
        room *= widening
        room[:LEVEL, scorer.context] = np.inf
        room[LEVEL:, scorer.context] = np.minimum(room[LEVEL:, scorer.context], FAMILIAR)
    checks.drift[:, scorer.context] = scorer.pace[scorer.context] = 0
