"""The detector that the service runs: both papers' SVMs, fed and calibrated for a plant."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from faultwatch.models.arrays import Array
from faultwatch.models.faults.training import learn_faults
from faultwatch.models.preprocessing.sampling import Rows
from faultwatch.models.svm.solver import OneClassEstimator
from faultwatch.models.training import Sensors, learn_health
from faultwatch.models.transfer import SharedFault

BALANCED_GUARD = 0.01
"""The false-alarm rate of the novelty checks that stay on guard beside a balanced threshold."""


class Detector(OneClassEstimator):
    """A one-class SVM for each sensor, and GRKneg for each fault; `docs/detection.md` has the why.

    Parameters
    ----------
    false_alarm_rate : the share of healthy readings to flag. "balanced" needs faults in `y`,
        and puts the threshold where the geometric mean of both hit rates is highest.
    sequential : whether the rows are a time series. If not, they are independent samples.
    random_state : seeds GRKneg's reference vectors.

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
        periods: ArrayLike | None = None,
        shared_faults: Sequence[SharedFault] = (),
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
        periods : (d,) a full turn for each sensor that is an angle, such as 360; 0 for the rest.
        shared_faults : faults that were labelled on other machines of the same type.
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

        sensors = Sensors(
            context=_column("context", context, d, False, bool),
            learn_until=_column("learn_until", learn_until, d, np.inf, float),
            progress=np.clip(np.nan_to_num(_column("progress", progress, d, 0, float)), 0, 1),
            periods=np.nan_to_num(_column("periods", periods, d, 0, float)),
        )
        mu = rows.mu(task_progress, sensors.learn_until)
        rows = (rows if mu else rows.without_source()).bounded()
        clock = None if times is None else rows.times
        if faulty.any() or shared_faults:
            rate /= 2  # the novelty checks and the faults share it
        scorer = learn_health(rows, clock, sensors, mu, rate, self.sequential)
        if faulty.any() or shared_faults:
            random = np.random.RandomState(self.random_state)
            balanced = self.false_alarm_rate == "balanced"
            scorer = learn_faults(
                scorer, rows, clock, sensors.learn_until, shared_faults, rate, balanced, random
            )
        self.scorer_ = scorer
        self.offset_ = -1.0
        return self

    def score_samples(self, X: ArrayLike) -> Array:
        """Minus the service's score, since in scikit-learn lower means stranger."""
        check_is_fitted(self)
        return -self.scorer_.score(self._validated(X, reset=False))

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
