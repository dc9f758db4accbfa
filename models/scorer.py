"""A fitted detector as the service runs it: frozen arrays, and NumPy alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from faultwatch.models import arrays, storage
from faultwatch.models.arrays import Array, Mask, moving_mean, moving_median
from faultwatch.models.explanation import Explanation, blame
from faultwatch.models.faults.model import ALIKE, Faults
from faultwatch.models.novelty import checks
from faultwatch.models.novelty.checks import (
    LEAP,
    LEVEL,
    LONG,
    READING,
    ROWS_NEEDED,
    SHIFT,
    SHORT,
    Checks,
)
from faultwatch.models.novelty.extrapolation import Extrapolation
from faultwatch.models.novelty.residuals import Regression, SupportVectors
from faultwatch.models.preprocessing.signals import RATE_ROWS, Signals
from faultwatch.models.svm.imputation import Donors

__all__ = ["Assessment", "Explanation", "Scorer"]

WINDOW = checks.WINDOW + RATE_ROWS
CHUNK_CELLS = 4096
"""Values scored at once: few enough for the working arrays to stay in the processor's cache."""

BAND = 0.75
"""The healthy band that is shown, as a share of an outlier's limit: about three deviations."""


class _Residuals(NamedTuple):
    """(rows, sensors), in ranges. None stands for zeros."""

    Z: Array
    distances: Array
    slack: tuple[Array, Array] | None  # below and above


class Assessment(NamedTuple):
    """Ratios to a limit, so above 1 is out. All but `scores` are (rows, sensors).

    Attributes
    ----------
    scores : (rows,) the highest of `outlier` and `lasting`, among the monitored sensors.
    outlier : this reading alone.
    lasting : the last few dozen readings, with all the room that the sensor has for drifting.
    severity : the same without that room; NaN where there is no telling. Alarms follow this, and
        grant the room only to moves that are slow enough to be drift.
    leap : this reading, against a value so far out that it alarms at once.
    """

    scores: Array
    outlier: Array
    lasting: Array
    severity: Array
    leap: Array


@dataclass(frozen=True, eq=False)
class Scorer:
    """Scores readings, and keeps no state.

    Every method takes `X` (n, d) in time order, with NaN for a sensor to leave out, and
    `times` (n,) in seconds, or None for evenly spaced rows. The first `skip` rows are only
    history. With `window` of them, a row scores the same in any batch.

    Attributes
    ----------
    pace : (d,) how much a sensor's severity may grow in one reading, and still be drift.
    sensitivity : (d,) the smallest lasting step that raises an alarm, in the sensor's units (for a
        counter, in its rise at each reading); NaN if there is none.
    sigma_ratio : (d,) σ(n)/σ₀; NaN for a sensor that the model does not use.
    samples : (d,) each sensor's effective number of samples.
    mu : how much the model still leans on the task before the latest change.
    faults : how many labelled fault readings serve as references.
    sequential : whether rows are a time series.
    """

    signals: Signals
    regression: Regression
    svm: SupportVectors
    extrapolation: Extrapolation
    checks: Checks
    known_faults: Faults
    fault_names: list[str | None]
    donors: list[Donors]
    pace: Array
    sensitivity: Array
    sigma_ratio: Array
    samples: Array
    mu: float
    faults: int
    sequential: bool

    window = WINDOW

    @property
    def counters(self) -> Mask:
        """(d,) the sensors that are scored as a rate."""
        return self.signals.counters

    @property
    def context(self) -> Mask:
        """(d,) the sensors that explain the others, and have no part in the score."""
        return self.extrapolation.context

    @staticmethod
    def stack(scorers: Sequence["Scorer"]) -> "Scorer":
        """Models of equally many sensors as one, whose `assess` takes (rows, assets, sensors)."""
        return arrays.stack(scorers)

    def dumps(self) -> bytes:
        return storage.dumps(self)

    @classmethod
    def loads(cls, data: bytes) -> "Scorer":
        """Raises ValueError for bytes that are not a model, or are one of a newer format."""
        parts = Signals, Regression, SupportVectors, Extrapolation, Checks, Faults, Donors
        model = storage.loads(data, (cls, *parts))
        if isinstance(model, cls):
            return model
        from faultwatch.models.format1 import convert  # it needs scikit-learn

        return convert(model)

    def score(self, X: Array, times: Array | None = None, skip: int = 0) -> Array:
        """(n − skip,) finite scores, above 1 for outliers, that grow in step with distance."""
        parts = [self._assess(*chunk, None).scores for chunk in self._chunks(X, times, skip)]
        return np.concatenate([np.zeros(0), *parts])

    def assess(
        self, X: Array, times: Array | None = None, skip: int = 0, without: Mask | None = None
    ) -> Assessment:
        """The scores of at least one row, sensor by sensor.

        Sensors in `without` (d,) are judged, but are not believed about the others.
        """
        parts = [self._assess(*chunk, without) for chunk in self._chunks(X, times, skip)]
        if len(parts) == 1:
            return parts[0]
        return Assessment(*map(np.concatenate, zip(*parts, strict=True)))

    def explain(
        self,
        X: Array,
        times: Array | None = None,
        skip: int = 0,
        without: Mask | None = None,
        allowance: Array | float = np.inf,
    ) -> Explanation:
        """Which sensors are behind each row's score, and what they should have read.

        Sensors in `without` (d,) have been accounted for, and get no share. `allowance` (d,) is the
        severity that each is known to have reached harmlessly; by default, all that it may.
        """
        without = np.zeros(X.shape[1], bool) if without is None else without
        judged = ~np.isnan(self.sigma_ratio) & ~self.context & ~without
        parts = [np.zeros((3, 0, X.shape[1]))]
        for rows, steps in self._chunks(X, times, skip, LONG):

            def distances(doubted: Mask, rows: Array = rows, steps: Array = steps) -> Array:
                found = self._assess(rows, steps, doubted | without)
                strict = found.severity - allowance
                return np.fmax(np.maximum(found.outlier, found.lasting), strict) * judged

            shares, culprit = blame(distances, judged & ~np.isnan(rows[WINDOW:]), judged)
            expected, spread = self._expected(rows, steps, culprit | without)
            parts.append(np.array([shares, expected[WINDOW:], spread[WINDOW:]]))
        return Explanation(*np.concatenate(parts, axis=1))

    def resembles(
        self, X: Array, times: Array | None = None, skip: int = 0, without: Mask | None = None
    ) -> str | None:
        """The name of the labelled fault that the rows look like, taken together, if any."""
        if not any(self.fault_names) or skip >= len(X):
            return None
        if without is not None:
            X = np.where(without, np.nan, X)
        faults = self.known_faults
        point = faults.points(self.summarise(X, times, skip)).mean(axis=0)
        sizes = np.linalg.norm(point, axis=1), np.linalg.norm(faults.signature, axis=1)
        clear = (sizes[0] > np.minimum(sizes[1] / 3, 3)) & np.array(self.fault_names, bool)
        cosines = faults.cosines(point) * clear
        return self.fault_names[cosines.argmax()] if cosines.max() > ALIKE else None

    def summarise(self, X: Array, times: Array | None = None, skip: int = 0) -> Array:
        """(n − skip, checks, d): the statistics of at least one row."""
        return np.concatenate([self.statistics(*chunk) for chunk in self._chunks(X, times, skip)])

    def statistics(self, X: Array, steps: Array) -> Array:
        """(n − window, checks, d): what the checks look at. `steps` has the seconds before each row."""
        return self._statistics(self._residuals(X, steps, None), steps)

    def _residuals(self, X: Array, steps: Array, without: Mask | None) -> _Residuals:
        Z = self.signals.transform(X, steps)
        familiar = self.extrapolation.familiar(Z)
        lacking = familiar != familiar if without is None else (familiar != familiar) | without
        missing = lacking if lacking.any() else None
        inputs = self.regression.inputs(familiar, missing)
        distances = self.svm.distances(self.regression.residuals(Z, inputs), inputs, missing)

        slack, errors = self.extrapolation.slack(Z, familiar), self.signals.rounding_errors(X)
        if errors is not None or missing is not None:
            errors = np.zeros(Z.shape) if errors is None else errors
            doubts = np.where(lacking, self.regression.error, errors)
            doubts *= (Z == Z).any(axis=-1, keepdims=True)
            errors = errors + self.regression.uncertainty(doubts)
            slack = (errors, errors) if slack is None else (slack[0] + errors, slack[1] + errors)
        return _Residuals(Z, distances, slack)

    def _statistics(self, found: _Residuals, steps: Array) -> Array:
        regular = steps[RATE_ROWS:] <= 3 * self.signals.interval
        distances, Z = found.distances[RATE_ROWS:], found.Z[RATE_ROWS:]
        return self.checks.statistics(distances, Z, None if regular.all() else regular)

    def _assess(self, X: Array, steps: Array, without: Mask | None) -> Assessment:
        found = self._residuals(X, steps, without)
        statistics, known = self._statistics(found, steps), found.Z[WINDOW:] == found.Z[WINDOW:]
        pauses, ready = steps[RATE_ROWS + 1 :] > self.signals.gap, known
        if pauses.any():
            filled = _filled(pauses)[..., None]
            statistics = np.where(filled, statistics, self.checks.high)
            ready = known & filled[..., SHIFT, :]
        slack = found.slack and (self._sustained(found.slack[0]), self._sustained(found.slack[1]))
        strict, lenient = self.checks.ratios(statistics, slack)
        severity, lasting = strict[..., SHIFT:, :].max(-2), lenient[..., SHIFT:, :].max(-2)
        if (faults := self.known_faults).bias.size:
            own = faults.sensor[..., None] == np.arange(X.shape[-1])
            recurs = (faults.scores(faults.points(statistics))[..., None] * own).max(axis=-2)
            severity, lasting = np.maximum(severity, recurs), np.maximum(lasting, recurs)

        outlier, leap = lenient[..., READING, :], lenient[..., LEAP, :]
        scores = (np.maximum(outlier, lasting) * (known & ~self.context)).max(axis=-1)
        severity[~ready] = np.nan
        return Assessment(scores, outlier, lasting, severity, leap)

    def _expected(self, X: Array, steps: Array, without: Mask) -> tuple[Array, Array]:
        """Each sensor's healthy value and its band, given the sensors that are not in `without`."""
        found, limits = self._residuals(X, steps, without), self.checks
        healthy = np.where(np.isnan(found.Z), self.regression.mean, found.Z - found.distances)
        band = np.nan_to_num(BAND * limits.above[READING], posinf=0.5)
        spread = band if found.slack is None else band + np.maximum(*found.slack)
        if self.sequential:  # sensors that go far together vouch for each other, but only so far
            healthy = healthy.clip(limits.low[LEVEL] - spread, limits.high[LEVEL] + spread)
        healthy = np.where(self.context, self.extrapolation.familiar(found.Z), healthy)
        healthy = np.where(np.isnan(healthy), self.regression.mean, healthy)
        expected, spread = self.signals.in_units(healthy, spread + np.zeros(X.shape), X, steps)
        return np.where(np.isnan(self.sigma_ratio), np.nan_to_num(X), expected), spread

    def _sustained(self, slack: Array) -> Array:
        """(rows, checks, sensors): slack for the statistics, from that of their readings.

        It outlasts its cause by one window, since a machine follows its set points with a delay.
        """
        steady = moving_median(slack[RATE_ROWS:])
        means = np.maximum(moving_mean(steady[LONG - SHORT :], SHORT), moving_mean(steady, LONG))
        means *= np.asarray(self.sequential)[..., None]
        return np.maximum(slack[WINDOW:], means)[..., None, :]

    def _chunks(
        self, X: Array, times: Array | None, skip: int, size: int = 0
    ) -> list[tuple[Array, Array]]:
        """Stretches of rows, each after `window` earlier ones, with the seconds before each row."""
        if X.shape[1:] != self.samples.shape:
            raise ValueError(f"The model has {len(self.samples)} sensors; X has shape {X.shape}.")
        steps = self.signals.steps(X, times)
        if (lacking := WINDOW - skip) > 0:  # rows from before the first count as missing
            X = np.concatenate((np.full((lacking, *X.shape[1:]), np.nan), X))
            steps = np.concatenate((np.zeros((lacking, *steps.shape[1:])), steps))
        size = size or max(CHUNK_CELLS // self.samples.size, 4 * WINDOW)
        starts = range(max(skip, WINDOW), len(X), size)
        return [(X[s - WINDOW : s + size], steps[s - WINDOW : s + size]) for s in starts]


def _filled(pauses: Mask) -> Mask:
    """(rows, checks): whether a statistic has had enough readings since a pause.

    With several pauses in one window the readings simply come less often, and all are ready.
    """
    windows = np.lib.stride_tricks.sliding_window_view(pauses, checks.WINDOW, axis=0)
    since = windows[..., ::-1].argmax(axis=-1)
    return (windows.sum(axis=-1) != 1)[..., None] | (since[..., None] >= ROWS_NEEDED)
