"""The detector that the service runs: both papers' SVMs, fed and calibrated for a plant."""

from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from faultwatch.models.faults import MOST_REFERENCES
from faultwatch.models.kernels import SETTLED, Array, Index, Mask, sigma
from faultwatch.models.panel import Panel
from faultwatch.models.recipes import Cohort, History
from faultwatch.models.scorer import Scorer
from faultwatch.models.selection import FEWEST_VALUES, LATER_ROWS, Rows, cohorts, stretches
from faultwatch.models.sensors import effective_samples, fit_fences, fit_signals, noise_floors
from faultwatch.models.signals import Signals, ages
from faultwatch.models.svm import OneClassEstimator
from faultwatch.models.training import fit_panel

C1 = 1.0
"""With thresholds from held-out rows, σ(n) can start narrower than the paper's c₁ = 6 has it."""

SHARING = 0.8
"""Panels tend to flag the same rows, so k of them each get the rate over k to this power."""

BALANCED_GUARD = 0.01
"""The false-alarm rate of the novelty views that stay on guard beside a balanced threshold."""


class Detector(OneClassEstimator):
    """One-class SVMs over several views of the recent readings; `docs/detection.md` has the why.

    Parameters
    ----------
    false_alarm_rate : the share of healthy readings to flag. "balanced" needs faults in `y`,
        and puts the threshold where the geometric mean of both hit rates is highest.
    sequential : whether the rows are a time series. If not, they are independent samples.
    random_state : seeds the samples that the SVMs are solved on.

    Attributes
    ----------
    scorer_ : the fitted model, which also explains its scores and can be stored.
    offset_ : -1, the value of `score_samples` at the threshold.
    """

    def __init__(
        self,
        false_alarm_rate: float | Literal["balanced"] = 0.001,
        sequential: bool = True,
        random_state: int | None = 0,
    ) -> None:
        self.false_alarm_rate = false_alarm_rate
        self.sequential = sequential
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        *,
        times: ArrayLike | None = None,
        tasks: ArrayLike | None = None,
        fault_names: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        context: ArrayLike | None = None,
        learn_until: ArrayLike | None = None,
        progress: ArrayLike | None = None,
        task_progress: float | None = None,
    ) -> Self:
        """Learns healthy running, and any labelled faults.

        Parameters
        ----------
        X : (n, d) in time order. NaN marks a sensor that is missing, or that the row predates.
        y : (n,) -1 for a labelled fault.
        times : (n,) in seconds. By default the rows are evenly spaced.
        tasks : (n,) rises at each change of the machine. The highest is the target.
        fault_names : (n,) a name or None for each row. Each name gets a model of its own.
        weights : (n,) 1 for an ordinary row, 0 for one that is only context for the rows after
            it, and more than 1 for one that an operator labelled normal.
        context : (d,) true for sensors that explain the others and never alarm themselves.
        learn_until : (d,) each sensor learns from ordinary rows up to this time only.
        progress : (d,) the share of each sensor's learning period that has gone.
        task_progress : the share of the target task's learning period that has gone.
        """
        rate = self._rate()
        readings = self._validated(X, reset=True)
        n, d = readings.shape
        faulty = _column("y", y, n, 1, None) == -1
        rows = Rows(
            readings,
            number=np.arange(n),
            times=_column("times", times, n, np.arange(n), float),
            tasks=_column("tasks", tasks, n, 0, np.intp),
            weights=np.where(faulty, 0, _column("weights", weights, n, 1, float)),
            faulty=faulty,
            fault_names=_column("fault_names", fault_names, n, None, object),
        )
        if not np.isfinite(rows.times).all() or (np.diff(rows.times) < 0).any():
            raise ValueError("times must be finite and in rising order.")
        if self.false_alarm_rate == "balanced" and not faulty.any():
            raise ValueError('false_alarm_rate="balanced" needs faults, marked -1 in y.')

        mu = rows.mu(task_progress)
        rows = (rows if mu else rows.without_source()).bounded()
        allowed = rows.allowed(_column("learn_until", learn_until, d, np.inf, float))
        teaches = allowed & ~np.isnan(rows.X)
        used = teaches.sum(axis=0) >= FEWEST_VALUES
        explains = used & _column("context", context, d, False, bool)
        groups = cohorts(teaches, allowed, np.flatnonzero(used & ~explains))
        if not groups:
            raise ValueError(
                f"No monitored sensor has {FEWEST_VALUES} healthy values to learn from, "
                f"in {n} sample(s)."
            )

        clock = None if times is None else rows.times
        signals = fit_signals(rows.X, clock, teaches & used, explains, self.sequential)
        # Set points may take a machine beyond its old extremes, and so may maintenance.
        if self.sequential and not explains.any() and not np.ptp(rows.tasks[rows.weights > 0]):
            first = teaches & np.isin(np.arange(d), groups[0][0])
            Z = signals.channels(rows.X, clock)
            fences = fit_fences(Z, first, rows.weights > 1, signals.counters)
            signals = replace(signals, fences=fences)
        newest = max(int(learnt_from.argmax()) for _, learnt_from in groups)
        history = self._history(rows, clock, signals, teaches, newest, mu)
        samples = teaches.sum(axis=0).astype(float)
        if self.sequential:
            for sensor in np.flatnonzero(used):
                samples[sensor] = effective_samples(history.Z[teaches[:, sensor], sensor])
        gone = np.clip(np.nan_to_num(_column("progress", progress, d, 0, float)), 0, 1)
        samples = np.maximum(samples, SETTLED * gone * used)

        self.scorer_ = self._scorer(history, signals, groups, explains, samples, rate)
        self.offset_ = -1.0
        return self

    def score_samples(self, X: ArrayLike) -> Array:
        """Minus the service's score, since in scikit-learn lower means stranger."""
        check_is_fitted(self)
        return -self.scorer_.score(self._validated(X, reset=False))

    def _history(
        self,
        rows: Rows,
        times: Array | None,
        signals: Signals,
        teaches: Mask,
        newest: int,
        mu: float,
    ) -> History:
        """`newest` is the row at which the newest sensors start."""
        Z, skipped = signals.channels(rows.X, times), np.diff(rows.number) > 1
        Z[np.ix_(np.flatnonzero(skipped) + 1, np.flatnonzero(signals.counters))] = np.nan
        return History(
            Z,
            age=ages(skipped | np.isnan(signals.steps(times, len(Z)))),
            tasks=rows.tasks,
            recent=(rows.tasks == rows.tasks.max()) & (np.arange(len(Z)) >= newest),
            vouched=rows.weights > 1,
            faults=rows.faults(),
            floors=noise_floors(np.where(teaches[:, signals.sensors], Z, np.nan), signals.counters),
            mu=mu,
            sequential=self.sequential,
            balanced=self.false_alarm_rate == "balanced",
        )

    def _scorer(
        self,
        history: History,
        signals: Signals,
        groups: list[tuple[Index, Mask]],
        context: Mask,
        samples: Array,
        rate: float,
    ) -> Scorer:
        """One panel for each group of sensors, given the context and the groups before it."""
        random, ratios = np.random.default_rng(self.random_state), np.full(len(samples), np.nan)
        panels: list[Panel] = []
        older = np.zeros(0, np.intp)
        for judged, rows in groups:
            if panels and rows.sum() > LATER_ROWS:
                rows = rows & (stretches(rows, LATER_ROWS) | history.vouched)
            present = np.isnan(history.Z[rows]).mean(axis=0) < 0.5
            given = np.flatnonzero(context[signals.sensors] & present)
            ratios[signals.sensors[given]] = 1.0
            ratios[judged] = sigma(samples[judged], c1=C1) if panels else 1.0
            source = groups[0][1] & (np.arange(len(rows)) < rows.argmax())
            cohort = Cohort(judged, ratios[judged], given, older[present[older]], rows, source)
            try:
                panels.append(fit_panel(history, cohort, rate / len(groups) ** SHARING, random))
            except np.linalg.LinAlgError as error:
                raise ValueError("The readings are too degenerate to fit a model to.") from error
            older = np.r_[older, judged]

        learnt = {fault.name for panel in panels for fault in panel.faults}
        references = sum(
            min(len(rows), MOST_REFERENCES)
            for name, rows in history.faults.items()
            if name in learnt
        )
        if signals.fences is not None and (regimes := panels[0].lens.regimes):
            # A shift that was labelled normal in one regime is expected in the others too.
            fences, sensors = signals.fences.copy(), panels[0].lens.channels
            centres = regimes.offsets + regimes.metric.mean
            fences[0, sensors] = np.minimum(fences[0, sensors], centres.min(axis=0) - 1)
            fences[1, sensors] = np.maximum(fences[1, sensors], centres.max(axis=0) + 1)
            signals = replace(signals, fences=fences)
        return Scorer(signals, panels, ratios, samples, history.mu, references)

    def _rate(self) -> float:
        rate = self.false_alarm_rate
        if rate == "balanced":
            return BALANCED_GUARD
        if isinstance(rate, str) or not 0 < rate < 1:
            raise ValueError(f'false_alarm_rate must be "balanced" or in (0, 1), not {rate!r}.')
        return rate

    def _validated(self, X: ArrayLike, reset: bool) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):  # its finiteness check sums the values
            return validate_data(
                self, X, dtype=np.float64, ensure_all_finite="allow-nan", reset=reset
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _column(name: str, values: ArrayLike | None, length: int, default: Any, dtype: Any) -> Any:
    if values is None:
        return np.full(length, default, dtype)
    column = np.asarray(values, dtype).ravel()
    if len(column) != length:
        raise ValueError(f"{name} has {len(column)} entries, and X calls for {length}.")
    return column
