"""The detector that the service runs: both papers' SVMs, fed and calibrated for a plant."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from faultwatch.models.faults import MOST_REFERENCES
from faultwatch.models.kernels import SETTLED, Array, Index, Mask, sigma
from faultwatch.models.recipes import Cohort, History
from faultwatch.models.scorer import Scorer
from faultwatch.models.sensors import (
    FEWEST_VALUES,
    cohorts,
    effective_samples,
    fit_signals,
    noise_floors,
)
from faultwatch.models.signals import ages
from faultwatch.models.svm import OneClassEstimator
from faultwatch.models.training import fit_panel

C1 = 1.0
"""With thresholds from held-out rows, σ(n) can start narrower than the paper's c₁ = 6 has it."""

SHARING = 0.8
"""Panels tend to flag the same rows, so k of them each get the rate over k to this power."""

MOST_ROWS = 40_000
MOST_CELLS = 2_400_000
STRETCH = 250
MOST_FAULTS = 12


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
        clock = _column("times", times, n, np.arange(n), float)
        task = _column("tasks", tasks, n, 0, np.intp)
        names = _column("fault_names", fault_names, n, None, object)
        weight = np.where(faulty, 0, _column("weights", weights, n, 1, float))
        is_context = _column("context", context, d, False, bool)
        until = np.nan_to_num(_column("learn_until", learn_until, d, np.inf, float), nan=np.inf)
        gone = _column("progress", progress, d, 0, float)
        if not np.isfinite(clock).all() or (np.diff(clock) < 0).any():
            raise ValueError("times must be finite and in rising order.")
        if self.false_alarm_rate == "balanced" and not faulty.any():
            raise ValueError('false_alarm_rate="balanced" needs faults, marked -1 in y.')

        mu = _mu(task, weight > 0, task_progress)
        if mu == 0:
            weight = np.where(task == task.max(), weight, 0)
        kept = _bounded(n, d, faulty | (weight > 1), task)
        skipped = np.diff(kept) > 1
        readings, faulty, clock, task, names, weight = (
            values[kept] for values in (readings, faulty, clock, task, names, weight)
        )
        allowed = (weight[:, None] > 1) | ((weight[:, None] > 0) & (clock[:, None] <= until))
        teaches = allowed & ~np.isnan(readings)
        used = teaches.sum(axis=0) >= FEWEST_VALUES
        if not (used & ~is_context).any():
            raise ValueError(
                f"No monitored sensor has {FEWEST_VALUES} healthy values to learn from, "
                f"in {n} sample(s)."
            )

        signals = fit_signals(readings, clock, teaches & used, is_context & used, self.sequential)
        Z = signals.channels(readings, clock)
        Z[1:, :d][np.ix_(skipped, signals.counters)] = np.nan
        sensor_of = np.r_[np.arange(d), signals.squared]
        floors = noise_floors(np.where(teaches[:, sensor_of], Z, np.nan), signals.counters)
        age = ages(skipped | (np.diff(clock) > signals.gap))
        faults = _fault_rows(faulty, names)
        groups = cohorts(teaches, allowed, np.flatnonzero(used & ~is_context))
        recent = (task == task.max()) & (
            np.arange(len(Z)) >= max(rows.argmax() for _, rows in groups)
        )
        history = History(
            Z,
            age,
            task,
            recent,
            weight > 1,
            faults,
            floors,
            mu,
            self.sequential,
            self.false_alarm_rate == "balanced",
        )

        samples = teaches.sum(axis=0).astype(float)
        if self.sequential:
            for j in np.flatnonzero(used):
                samples[j] = effective_samples(np.nan_to_num(Z[teaches[:, j], j]))
        samples = np.where(used, np.maximum(samples, SETTLED * np.clip(gone, 0, 1)), samples)
        ratios, random = np.full(d, np.nan), np.random.default_rng(self.random_state)
        panels, older = [], np.zeros(0, np.intp)
        for judged, rows in groups:
            present = ~np.isnan(Z[rows]).mean(axis=0).round().astype(bool)
            explaining = np.flatnonzero((is_context & used)[sensor_of] & present)
            ratios[sensor_of[explaining]] = 1.0
            ratios[judged] = sigma(samples[judged], c1=C1) if panels else 1.0
            source = groups[0][1] & (np.arange(len(rows)) < rows.argmax())
            cohort = Cohort(judged, ratios[judged], explaining, older[present[older]], rows, source)
            try:
                panels.append(fit_panel(history, cohort, rate / len(groups) ** SHARING, random))
            except np.linalg.LinAlgError as error:
                raise ValueError("The readings are too degenerate to fit a model to.") from error
            older = np.r_[older, judged]

        learnt = {fault.name for panel in panels for fault in panel.faults}
        references = sum(min(len(faults[name]), MOST_REFERENCES) for name in learnt)
        self.scorer_ = Scorer(signals, panels, ratios, samples, mu, references)
        self.offset_ = -1.0
        return self

    def score_samples(self, X: ArrayLike) -> Array:
        """Minus the service's score, since in scikit-learn lower means stranger."""
        check_is_fitted(self)
        return -self.scorer_.score(self._validated(X, reset=False))

    def _rate(self) -> float:
        rate = self.false_alarm_rate
        if rate == "balanced":
            return 0.001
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


def _mu(task: Index, healthy: Mask, progress: float | None) -> float:
    """μ starts at 1, falls as the target task gains rows, and is 0 once its learning is over."""
    target = np.count_nonzero(healthy & (task == task.max()))
    if target == healthy.sum():
        return 1.0
    gone = target / 1000 if progress is None else min(progress, target / 200)
    return 0.0 if gone >= 1 else max((1 - gone) / (1 + (target / 200) ** 2), 0.01)


def _bounded(n: int, d: int, labelled: Mask, task: Index) -> Index:
    """The rows to fit on: all of them, or evenly spread stretches of a long history."""
    most = min(MOST_ROWS, max(MOST_CELLS // d, 4000))
    if n <= 1.1 * most:
        return np.arange(n)
    stretch = np.arange(n) // STRETCH
    chosen = []
    for rows, share in (
        (stretch, 0.8),
        (stretch[labelled], 0.1),
        (stretch[task == task.max()], 0.1),
    ):
        candidates = np.unique(rows)
        count = min(len(candidates), int(share * most / STRETCH))
        chosen.append(candidates[np.linspace(len(candidates) - 1, 0, count).astype(int)])
    return np.flatnonzero(np.isin(stretch, np.concatenate(chosen)))


def _fault_rows(faulty: Mask, names: np.ndarray) -> dict[str | None, Index]:
    """The rows of each fault. Beyond the latest few names, the faults are pooled unnamed."""
    groups: dict[str | None, list[int]] = {}
    for row in np.flatnonzero(faulty)[::-1]:
        name = None if names[row] is None else str(names[row])
        if name not in groups and len(groups) >= MOST_FAULTS:
            name = None
        groups.setdefault(name, []).append(row)
    return {name: np.array(rows[::-1]) for name, rows in groups.items()}
