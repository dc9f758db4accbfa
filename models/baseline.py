"""A cohort's healthy rows, made ready for its views to learn from."""

from dataclasses import replace

import numpy as np

from faultwatch.models.cleaning import spikes, without_glitches
from faultwatch.models.filling import fill_gaps
from faultwatch.models.kernels import Array, Index, Mask
from faultwatch.models.lens import RAW, ROUGH, Lens, Response
from faultwatch.models.novelty import thin
from faultwatch.models.recipes import Cohort, History, Recipe
from faultwatch.models.regimes import fit_regimes
from faultwatch.models.signals import DESPIKE_ROWS, ages, despike
from faultwatch.models.whitening import Moments, Prior, shrinkage, slow_shares, unforeseen, wander

RIDGE = 0.01
LONG_LABEL = 300
CURVATURE = 2 / 3
"""The share of an extrapolated move by which a sensor may miss."""

TRIED = 1.75
"""Below this σ(n)/σ₀ (about 50 samples, or a day of the default learning period), a new sensor's
slow relation to the older ones is believed if it foresees held-out rows."""

HABIT = 0.25
"""The share of its square that a healthy state's offset, if too small for a regime, adds to the
covariance."""


class Baseline:
    """Fits the lens, and hands out features.

    Attributes
    ----------
    rows : the cohort's rows in the history. The masks below run over these.
    vouched : rows labelled normal, which are learnt as exceptions.
    context, older, judged : positions among the lens's channels.
    scatter : the covariance of a single reading of the judged sensors, given the others.
    drift : the covariance of where they may lie later, beyond that.
    """

    def __init__(self, history: History, cohort: Cohort, recipes: tuple[Recipe, ...]) -> None:
        self.history, self.cohort = history, cohort
        self.rows = np.flatnonzero(cohort.rows)
        channels = np.r_[cohort.context, cohort.older, cohort.judged]
        self.context, self.older, self.judged = np.split(
            np.arange(len(channels)), np.cumsum([len(cohort.context), len(cohort.older)])
        )
        self._floors = history.floors[channels]
        self._filters = sorted({(r.span, lag) for r in recipes for lag in range(r.predicted + 1)})
        labelled = np.flatnonzero(history.vouched[self.rows])
        self._labels = np.split(labelled, np.flatnonzero(np.diff(self.rows[labelled]) > 1) + 1)
        self.vouched = self._exceptions()

        cells = np.ix_(self.rows, channels)
        healthy = without_glitches(fill_gaps(history.Z[cells]), self.vouched)
        self._spiky = ~self.vouched & spikes(
            healthy[:, self.judged], self._floors[self.judged], history.sequential
        )
        self.lens = self._fit_lens(channels, healthy)
        Z = history.Z.copy()
        Z[cells] = healthy
        self._deviations, regime = self.lens.deviations(Z)
        self._steady = history.age if regime is None else ages(np.diff(regime) != 0)
        # A window that reaches back into rows which may not be learnt is not learnt either,
        # unless an operator vouched for it.
        unbroken = np.minimum(history.age, ages(np.diff(cohort.rows)))
        self._age = np.where(cohort.rows & ~history.vouched, unbroken, history.age)
        self._used = np.unique(np.concatenate([self._wanted(recipe) for recipe in recipes]))
        self._features = self._compute(self.rows, self._used)
        self.scatter, self.drift = self._spreads(recipes[0])

    def inputs(self, recipe: Recipe) -> tuple[Index, Array, Mask]:
        """The features that a view reads, their values, and the rows in which they are whole."""
        inputs = self._wanted(recipe)
        features = self._features[:, np.searchsorted(self._used, inputs)]
        usable = ~np.isnan(features.sum(axis=1))
        if recipe.predicted:
            usable &= self._steady[self.rows] >= recipe.span
        elif recipe.span == 1 and usable[~self.vouched].mean() < 0.7:
            present = self.lens.needs[inputs] == 0  # too little unbroken history to learn a delay
            return inputs[present], features[:, present], np.ones_like(usable)
        return inputs, features, usable

    def spiky(self, recipe: Recipe) -> Mask:
        """The rows in which a view sees a spike. The despiked streams learn to bear them."""
        seen = self._spiky | (np.roll(self._spiky, 1) & recipe.predicted)
        return seen & (recipe.stream == RAW)

    def sample(self, rows: Index, count: int, random: np.random.Generator) -> Array:
        """All the features of at most `count` of some rows of the history."""
        return self._compute(rows[thin(rows, count, random)], np.arange(len(self.lens.needs)))

    def position(self, features: Index) -> Index:
        """The position among the lens's channels that each feature comes from."""
        return features % len(self.lens.channels)

    def prior(self, rows: Array, given: Index) -> Prior:
        """For inputs that start with the `given` positions and end with the judged sensors."""
        crowding = len(given) / len(rows)
        ridge = np.full(len(given), 1e-5 + RIDGE * crowding + crowding**4)
        if len(older := np.flatnonzero(np.isin(given, self.older))):
            # Sensors that drift together for a while seem related, whether or not they are.
            ridge[older] += 4 * crowding
            if self.history.sequential:
                tried = self.cohort.ratios.max() < TRIED
                doubt = unforeseen(rows[:, older], rows[:, len(given) :]) if tried else 1.0
                ridge[older] += 4 * doubt * slow_shares(rows[:, older]) ** 2
        return Prior(
            ridge,
            floor=np.where(np.isin(given, self.context), 0, self._floors[given]) + 1e-6,
            shrinkage=shrinkage(len(self.judged), len(rows)),
            extra=np.diag(self._floors[self.judged]),
            weights=np.r_[np.zeros(len(given)), np.ones(len(self.judged))],
            imagined=np.zeros((0, rows.shape[1])),
        )

    def lasting_moves(self, inputs: Index) -> Array:
        """For each context channel, how a view's inputs would lie after a lasting move of it.

        Smoothing leaves little of a channel that changes from one reading to the next, too little
        to learn slopes from. These rows make up the loss, with the slopes of single readings.
        """
        if (response := self.lens.response) is None:
            return np.zeros((0, len(inputs)))
        context = len(self.context)
        moves = np.c_[np.eye(context, len(response.slopes)), response.slopes[:context]]
        steps = np.diff(self._deviations[self.rows, :context], axis=0)
        return np.nan_to_num(steps).std(axis=0)[:, None] * moves[:, self.position(inputs)]

    def _exceptions(self) -> Mask:
        """The rows labelled normal, less labels so long that they are the baseline."""
        vouched = self.history.vouched[self.rows]
        ordinary = int(np.sum(~vouched))
        for label in self._labels:
            vouched[label] = ordinary >= 3 and len(label) < max(2 * ordinary, LONG_LABEL)
        return vouched

    def _states(self) -> list[Index]:
        """Stretches that are healthy however they look: the target task, then the latest labels."""
        tasks = self.history.tasks[self.rows]
        target = [np.flatnonzero(tasks == tasks.max())] if np.ptp(tasks) else []
        return [state for state in target + self._labels[::-1] if len(state)]

    def _settled(self) -> Mask:
        """The ordinary rows, less a target task that is still the smaller part of them."""
        tasks = self.history.tasks[self.rows]
        source = ~self.vouched & (tasks < tasks.max())
        return source if source.sum() > max(np.sum(~self.vouched) / 2, 2) else ~self.vouched

    def _fit_lens(self, channels: Index, Z: Array) -> Lens:
        steps = np.quantile(np.abs(np.diff(Z, axis=0)), 0.8, axis=0)
        allowance = 3 * np.maximum(steps, np.sqrt(12 * self._floors))
        taps = max(span + lag for span, lag in self._filters)
        filters = np.zeros((len(self._filters), taps))
        for row, (span, lag) in zip(filters, self._filters, strict=True):
            row[taps - lag - span : taps - lag] = 1 / span

        calm, settled = Z.copy(), self._settled() & ~self._spiky
        if self.history.sequential and len(Z) > 2 * DESPIKE_ROWS and not len(self.context):
            calm[DESPIKE_ROWS:] = despike(Z, allowance)
        prior = self.prior(calm[settled], np.r_[self.context, self.older])
        regimes = fit_regimes(calm, prior, settled, self._states())
        lens = Lens(channels, regimes, None, allowance, filters)
        if not len(self.context):
            return lens
        if lens.regimes is not None:
            calm -= lens.regimes.offsets[lens.regimes.assign(calm)]
        return replace(lens, response=self._fit_response(calm[settled], Z, prior))

    def _fit_response(self, deviations: Array, Z: Array, prior: Prior) -> Response:
        moments, context = Moments.of(deviations), slice(len(self.context))
        given, slopes, residual = moments.regression(prior)
        # A slope within three standard errors of zero is not extrapolated. One row in ten is
        # taken to be independent.
        errors = np.outer(1 / np.diag(given)[context], np.diag(residual)) * 10 / moments.count
        slopes[context] *= np.square(slopes[context]) > 9 * errors
        seen = np.quantile(Z[:, context], np.linspace(0, 1, 65), axis=0, method="nearest")
        return Response(moments.mean, slopes, seen, CURVATURE * np.abs(slopes[context]))

    def _wanted(self, recipe: Recipe) -> Index:
        """A view's features: the given ones, then the judged sensors'."""
        own, feature = self._filters.index((recipe.span, 0)), self.lens.feature
        given: list[Index] = []
        if recipe.stream != ROUGH:
            given += [feature(own, recipe.stream, self.older)]
            # A machine follows its set points with a delay, so their recent past is given too.
            given += [feature(f, RAW, self.context) for f in range(len(self._filters))]
        else:
            given += [feature(own, ROUGH, self.context)]
        if recipe.predicted:
            before = self._filters.index((recipe.span, 1))
            given += [feature(before, recipe.stream, np.r_[self.older, self.judged])]
        return np.concatenate([*given, feature(own, recipe.stream, self.judged)])

    def _compute(self, rows: Index, wanted: Index) -> Array:
        """Some features of some rows of the history, a stretch at a time to bound memory."""
        features = np.empty((len(rows), len(wanted)))
        for part in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(rows // 512)) + 1):
            if len(part):
                start, end = rows[part[0]], rows[part[-1]] + 1
                stretch = self._deviations[np.maximum(np.arange(start - self.lens.window, end), 0)]
                found = self.lens.features(stretch, self._age[start:end])[0]
                features[part] = found[np.ix_(rows[part] - start, wanted)]
        return features

    def _spreads(self, level: Recipe) -> tuple[Array, Array]:
        inputs, features, usable = self.inputs(level)
        settled = usable & self._settled() & ~self._spiky
        settled = settled if settled.sum() > 2 else usable
        healthy = features[settled]
        prior = self.prior(healthy, self.position(inputs[: -len(self.judged)]))
        residuals = Moments.of(healthy).residuals(features, prior)
        calm = residuals[settled]
        if self.history.sequential and len(calm) > 20:
            calm = despike(calm, self.lens.allowance[self.judged])
        scatter = Moments.of(calm).covariance
        scatter += np.diag(prior.shrinkage * np.abs(np.diag(scatter)))
        drift = wander(calm) if self.history.sequential else np.zeros_like(scatter)

        states = [state[usable[state]] for state in self._states()]
        habits = np.array([np.median(residuals[s], axis=0) for s in states if len(s) >= 3])
        if len(habits) and self.history.sequential:
            drift += HABIT * habits.T @ habits / np.sqrt(len(habits))
        return scatter, drift
