"""Fits a panel: its regimes, its views, their thresholds, and its labelled faults."""

from dataclasses import dataclass, replace

import numpy as np

from faultwatch.models.balanced import fit_balanced
from faultwatch.models.faults import fit_fault
from faultwatch.models.filling import fill_gaps
from faultwatch.models.kernels import Array, Index, Mask
from faultwatch.models.novelty import Lesson, cross_fit, thin
from faultwatch.models.panel import CALM, RAW, ROUGH, Lens, Panel
from faultwatch.models.regimes import fit_regimes
from faultwatch.models.signals import DESPIKE_ROWS, ages, despike
from faultwatch.models.thresholds import held_out_threshold
from faultwatch.models.views import View
from faultwatch.models.whitening import Moments, Prior, shrinkage, slow_shares, wander


@dataclass(frozen=True)
class Recipe:
    """A view: the mean of a stream over `span` rows, or what that adds to the mean a row before.

    `tolerance` is the share of a single reading's variance that is granted on top of the view's
    own, so that a shift too small to matter never alarms, however certain it is.
    """

    name: str
    stream: int
    span: int
    predicted: bool = False
    tolerance: float = 0.0
    margin: float = 1.0


RECIPES = (
    Recipe("level", RAW, 1),
    Recipe("surprise", RAW, 1, predicted=True),
    Recipe("level over 8", CALM, 8, tolerance=0.03, margin=1.05),
    Recipe("surprise over 8", CALM, 8, predicted=True, tolerance=0.03, margin=1.1),
    Recipe("level over 24", CALM, 24, tolerance=0.03, margin=1.5),
    Recipe("roughness over 24", ROUGH, 24, tolerance=0.03, margin=1.3),
)
RIDGE = 0.01
ANCHOR = 0.2
VOUCHED = 0.1
GATE_RATE = 0.001


@dataclass(frozen=True)
class History:
    """The training rows, as channels.

    Attributes
    ----------
    age : (n,) rows since the last gap.
    recent : (n,) rows since the latest change or new sensor.
    vouched : (n,) rows that an operator labelled normal.
    faults : the rows of each labelled fault.
    floors : the least variance of each channel.
    """

    Z: Array
    age: Index
    tasks: Index
    recent: Mask
    vouched: Mask
    faults: dict[str | None, Index]
    floors: Array
    mu: float
    sequential: bool
    balanced: bool


@dataclass(frozen=True)
class Cohort:
    """Sensors that are learnt from the same `rows`, and the channels that explain them.

    `ratios` holds σ(n)/σ₀ for each judged sensor, and `source` marks the healthy rows that
    predate them.
    """

    judged: Index
    ratios: Array
    context: Index
    older: Index
    rows: Mask
    source: Mask


def fit_panel(history: History, cohort: Cohort, rate: float, random: np.random.Generator) -> Panel:
    """A panel that flags a share `rate` of healthy rows."""
    recipes = RECIPES if history.sequential else RECIPES[:1]
    panel = _Trainer(history, cohort, recipes, random).panel(rate)
    given = np.r_[cohort.context, cohort.older]
    if not len(given):
        return panel
    none = given[:0]
    seen = Cohort(given, np.ones(len(given)), none, none, cohort.rows, np.zeros_like(cohort.rows))
    gate = _Trainer(replace(history, faults={}), seen, RECIPES[:1], random).panel(GATE_RATE)
    return replace(panel, gate=gate, fade=4.0 if len(cohort.older) else 1.0)


def _runs(rows: Index) -> list[Index]:
    return np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1) if len(rows) else []


class _Trainer:
    def __init__(
        self,
        history: History,
        cohort: Cohort,
        recipes: tuple[Recipe, ...],
        random: np.random.Generator,
    ) -> None:
        self.history, self.cohort, self.recipes, self.random = history, cohort, recipes, random
        channels = np.r_[cohort.context, cohort.older, cohort.judged]
        self.context, self.older, self.judged = np.split(
            np.arange(len(channels)), np.cumsum([len(cohort.context), len(cohort.older)])
        )
        self.floors = history.floors[channels]
        self.vouched = cohort.rows & history.vouched
        if np.count_nonzero(cohort.rows & ~self.vouched) < max(self.vouched.sum() / 2, 3):
            self.vouched = np.zeros_like(self.vouched)  # they are the baseline, not an exception
        self.ordinary = cohort.rows & ~self.vouched
        self.filters = sorted({(r.span, lag) for r in recipes for lag in range(r.predicted + 1)})

        self.Z = history.Z.copy()
        healthy = fill_gaps(history.Z[np.ix_(cohort.rows, channels)])
        self.Z[np.ix_(cohort.rows, channels)] = _without_glitches(
            healthy, self.vouched[cohort.rows]
        )
        self.lens = self._lens(channels)
        self.deviations, regime = self.lens.deviations(self.Z)
        # A window that reaches back into rows which may not be learnt is not learnt either.
        self.age = np.minimum(history.age, ages(cohort.rows[1:] != cohort.rows[:-1]))
        self.steady = self.age if regime is None else ages(np.diff(regime) != 0)

    def _lens(self, channels: Index) -> Lens:
        history, rows = self.history, self.cohort.rows
        Z = self.Z[np.ix_(rows, channels)]
        steps = np.abs(np.diff(Z, axis=0))
        allowance = 3 * np.maximum(np.quantile(steps, 0.8, axis=0), np.sqrt(12 * self.floors))
        taps = max(span + lag for span, lag in self.filters)
        filters = np.zeros((len(self.filters), taps))
        for row, (span, lag) in zip(filters, self.filters, strict=True):
            row[taps - lag - span : taps - lag] = 1 / span

        states = _runs(np.flatnonzero(self.vouched[rows]))[::-1]
        ordinary, tasks = self.ordinary[rows], history.tasks[rows]
        if (tasks < tasks.max()).any():
            states.insert(0, np.flatnonzero(tasks == tasks.max()))
            if np.count_nonzero(ordinary & (tasks < tasks.max())) > len(states[0]):
                ordinary = ordinary & (tasks < tasks.max())
        if history.sequential and len(Z) > 2 * DESPIKE_ROWS:
            Z[DESPIKE_ROWS:] = despike(Z, allowance)
        given = np.r_[self.context, self.older]
        prior = self._prior(Z[ordinary], given, np.diag(self.floors[self.judged]))
        regimes = fit_regimes(Z, prior, ordinary, states)
        return Lens(channels, regimes, allowance, filters)

    def _features(self, rows: Index, inputs: Index | slice, age: Index) -> Array:
        """Some features of some rows, which are in order, computed a stretch at a time."""
        window, found = self.lens.window, []
        for part in np.split(rows, np.flatnonzero(np.diff(rows // 512)) + 1) if len(rows) else []:
            start, end = part[0], part[-1] + 1
            stretch = self.deviations[np.maximum(np.arange(start - window, end), 0)]
            found.append(self.lens.features(stretch, age[start:end])[0][part - start][:, inputs])
        return np.vstack(found) if found else np.zeros((0, len(self.lens.needs)))[:, inputs]

    def _inputs(self, recipe: Recipe) -> Index:
        """The features that a view reads: the given ones, then the judged sensors'."""
        own, feature = self.filters.index((recipe.span, 0)), self.lens.feature
        given: list[Index] = []
        if recipe.stream != ROUGH:
            given += [feature(own, recipe.stream, self.older)]
            # A machine follows its set points with a delay, so their recent past is given too.
            given += [feature(f, RAW, self.context) for f in range(len(self.filters))]
        if recipe.predicted:
            before = self.filters.index((recipe.span, 1))
            given += [feature(before, recipe.stream, np.r_[self.older, self.judged])]
        return np.concatenate([*given, feature(own, recipe.stream, self.judged)])

    def _prior(self, rows: Array, given: Index, extra: Array) -> Prior:
        """`given` holds the position among the panel's channels of each given input."""
        crowding = len(given) / len(rows)
        ridge = np.full(len(given), 1e-5 + RIDGE * crowding + crowding**4)
        older = np.isin(given, self.older)
        if older.any():
            # Sensors that drift together for a while seem related, whether or not they are.
            series = rows[:, : len(given)][:, older]
            ridge[older] += 4 * crowding + 4 * slow_shares(series) ** 2 * self.history.sequential
        floor = np.where(np.isin(given, self.context), 1e-6, self.floors[given] + 1e-6)
        return Prior(
            ridge,
            floor,
            shrinkage(len(self.judged), len(rows)),
            extra,
            np.r_[np.zeros(len(given)), np.ones(len(self.judged))],
        )

    def panel(self, rate: float) -> Panel:
        history = self.history
        share = rate / (1 + bool(history.faults)) / min(len(self.recipes), 2)
        inputs = [self._inputs(recipe) for recipe in self.recipes]
        used = np.unique(np.concatenate(inputs))
        rows = np.flatnonzero(self.cohort.rows)
        features = self._features(rows, used, np.where(self.vouched, history.age, self.age))
        views: list[View] = []
        self.single = np.zeros((len(self.judged), len(self.judged)))
        for recipe, wanted in zip(self.recipes, inputs, strict=True):
            view = self._view(
                recipe, wanted, rows, features[:, np.searchsorted(used, wanted)], share
            )
            views += [view] if view else []

        faults = []
        if history.faults:
            healthy = self._features(rows[thin(rows, 4000, self.random)], slice(None), self.age)
            for name, labelled in history.faults.items():
                faulty = self._features(
                    labelled[thin(labelled, 400, self.random)], slice(None), history.age
                )
                each = rate / 2 / len(history.faults)
                fault = fit_fault(name, views, len(self.judged), healthy, faulty, each, self.random)
                faults += [fault] if fault else []
            if history.balanced:
                labelled = np.sort(np.concatenate(list(history.faults.values())))
                faulty = self._features(
                    labelled[thin(labelled, 400, self.random)], slice(None), history.age
                )
                fault = fit_balanced(views[0], healthy, faulty, history.sequential, self.random)
                faults += [fault] if fault else []
        return Panel(self.lens, self.cohort.judged, views, faults)

    def _view(
        self, recipe: Recipe, inputs: Index, rows: Index, features: Array, rate: float
    ) -> View | None:
        history, cohort, first = self.history, self.cohort, recipe is self.recipes[0]
        steady = recipe.span if recipe.predicted else 0
        usable = np.isfinite(features).all(axis=1) & (self.steady[rows] >= steady)
        if first and np.count_nonzero(usable & self.ordinary[rows]) < 0.5 * self.ordinary.sum():
            # Too little unbroken history to learn a delay from.
            present = self.lens.needs[inputs] == 0
            inputs, features, usable = inputs[present], features[:, present], np.ones_like(usable)
        ordinary = usable & self.ordinary[rows]
        if not first and ordinary.sum() < 4 * recipe.span + 10:
            return None
        healthy, vouched = features[ordinary], features[usable & self.vouched[rows]]
        given = inputs[: -len(self.judged)] % len(self.lens.channels)

        extra = np.diag(self.floors[self.judged]) + recipe.tolerance * self.single
        prior, moments = self._prior(healthy, given, extra), Moments.of(healthy)
        residuals = moments.residuals(healthy, prior)
        if first:
            calm = residuals
            if history.sequential and len(calm) > 20:
                calm = despike(residuals, self.lens.allowance[self.judged])
            self.single = Moments.of(calm).covariance
            self.drift = wander(calm) * history.sequential
        if recipe.predicted:
            m = len(self.judged)
            leak = np.eye(m) - moments.regression(prior)[1][-m:]
            extra = (
                np.diag(self.floors[self.judged])
                + leak.T @ (self.drift + recipe.tolerance * self.single) @ leak
            )
        else:
            extra = extra + self.drift
        if recipe.stream == ROUGH:
            extra = np.diag(self.floors[self.judged] + recipe.tolerance * np.diag(self.single))
        if len(vouched):
            exceptions = moments.residuals(vouched, prior)
            extra = extra + VOUCHED * exceptions.T @ exceptions / len(exceptions)
        weights, source = prior.weights, healthy[:0, : len(given)]
        if first and len(self.older):
            weights = np.r_[ANCHOR * np.isin(given, self.older), 1 / cohort.ratios]
            earlier = np.flatnonzero(cohort.source)
            source = self._features(
                earlier[thin(earlier, 512, self.random)], inputs[: len(given)], history.age
            )
            source = source[np.isfinite(source).all(axis=1)]
        prior = replace(prior, extra=extra, weights=weights)
        if recipe.stream == ROUGH:
            healthy, vouched = np.maximum(healthy, moments.mean), np.maximum(vouched, moments.mean)

        tasks = history.tasks[rows[ordinary]]
        lesson = Lesson(healthy, tasks, vouched[thin(vouched, 64, self.random)], source, history.mu)
        svm, held_out = cross_fit(lesson, prior, history.sequential, self.random)
        threshold = max(
            held_out_threshold(held_out, history.recent[rows[ordinary]], rate, recipe.span),
            svm.gaussian_threshold(healthy, rate) * (1 if history.sequential else 0.5),
        )
        threshold *= recipe.margin
        if len(self.older) and not first:
            threshold *= float(cohort.ratios.max())
        if len(vouched):
            points = svm.metric.whiten(
                np.maximum(vouched, svm.metric.mean) if recipe.stream == ROUGH else vouched
            )
            threshold = max(threshold, 1.05 * float(np.quantile(svm.distances(points), 0.98)))
        return View(
            recipe.name,
            inputs,
            svm.metric,
            recipe.stream == ROUGH,
            steady,
            svm.vectors,
            svm.alpha,
            svm.width,
            svm.offset,
            float(threshold),
        )


def _without_glitches(Z: Array, vouched: Mask) -> Array:
    """Clips the rare values that lie absurdly far outside the range of the rest."""
    cut = min(max(2, len(Z) // 1000), len(Z) // 10)
    low, high = np.partition(Z, [cut, -1 - cut], axis=0)[[cut, -1 - cut]]
    reach = 3 * np.maximum(high - low, 4)
    clipped = np.where(vouched[:, None], Z, np.clip(Z, low - reach, high + reach))
    return np.clip(clipped, -1e5, 1e5)
