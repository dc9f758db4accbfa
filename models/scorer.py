"""A fitted detector as the service runs it: frozen arrays, and no scikit-learn."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from faultwatch.models import storage
from faultwatch.models.arrays import Array, Mask
from faultwatch.models.explanation import Explanation, blame
from faultwatch.models.faults.model import ALIKE, Faults
from faultwatch.models.jit import loops
from faultwatch.models.novelty import checks
from faultwatch.models.novelty.checks import (
    LEVEL,
    LONG,
    READING,
    Checks,
)
from faultwatch.models.novelty.extrapolation import Extrapolation
from faultwatch.models.novelty.residuals import Regression, SupportVectors
from faultwatch.models.novelty.window import VALUE, Window
from faultwatch.models.preprocessing.signals import RATE_ROWS, Signals
from faultwatch.models.svm.imputation import Donors

__all__ = ["Assessment", "Explanation", "Scorer"]

WINDOW = checks.WINDOW + RATE_ROWS
CHUNK_CELLS = 4096
"""Values scored at once: few enough for the working arrays to stay in the processor's cache."""

BAND = 0.75
"""The healthy band that is shown, as a share of an outlier's limit: about three deviations."""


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

    @cached_property
    def arrays(self) -> tuple[Any, ...]:
        """The whole model, as `loops.assess` takes it."""
        parts = self.signals, self.regression, self.svm, self.extrapolation, self.checks
        return *(part.arrays() for part in parts), self.known_faults.arrays(), bool(self.sequential)

    def dumps(self) -> bytes:
        return storage.dumps(self)

    @classmethod
    def loads(cls, data: bytes) -> Scorer:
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
        likeness = self.known_faults.likeness(self.summarise(X, times, skip).mean(axis=0))
        cosines = likeness * np.array(self.fault_names, bool)
        return self.fault_names[cosines.argmax()] if cosines.max() > ALIKE else None

    def summarise(self, X: Array, times: Array | None = None, skip: int = 0) -> Array:
        """(n − skip, checks, d): the statistics of at least one row."""
        return np.concatenate([self.statistics(*chunk) for chunk in self._chunks(X, times, skip)])

    def statistics(self, X: Array, steps: Array) -> Array:
        """(n − window, checks, d): what the checks look at. `steps` has the seconds before each row."""
        return self._run(X, steps, None)[3]

    def _assess(self, X: Array, steps: Array, without: Mask | None) -> Assessment:
        _, scores, others, _ = self._run(X, steps, without)
        return Assessment(scores, *others)

    def _run(self, X: Array, steps: Array, without: Mask | None) -> tuple[Array, ...]:
        """The planes of `loops.assess` for these rows, and its results for all but the first window."""
        first = checks.WINDOW
        window = Window.blank(first + len(X), X.shape[1])
        window.planes[VALUE, first:], window.steps[first:] = X, steps
        without = np.zeros(X.shape[1], bool) if without is None else without
        scores, others, statistics = loops().assess(
            self.arrays, window, first, first + len(X), without
        )
        return window.planes[:, first:], scores[WINDOW:], others[:, WINDOW:], statistics[WINDOW:]

    def _expected(self, X: Array, steps: Array, without: Mask) -> tuple[Array, Array]:
        """Each sensor's healthy value and its band, given the sensors that are not in `without`."""
        (_, Z, distances, below, above), limits = self._run(X, steps, without)[0], self.checks
        healthy = np.where(np.isnan(Z), self.regression.mean, Z - distances)
        band = np.nan_to_num(BAND * limits.above[READING], posinf=0.5)
        spread = band + np.maximum(below, above)
        if self.sequential:  # sensors that go far together vouch for each other, but only so far
            healthy = healthy.clip(limits.low[LEVEL] - spread, limits.high[LEVEL] + spread)
        healthy = np.where(self.context, self.extrapolation.familiar(Z), healthy)
        healthy = np.where(np.isnan(healthy), self.regression.mean, healthy)
        expected, spread = self.signals.in_units(healthy, spread, X, steps)
        return np.where(np.isnan(self.sigma_ratio), np.nan_to_num(X), expected), spread

    def _chunks(
        self, X: Array, times: Array | None, skip: int, size: int = 0
    ) -> list[tuple[Array, Array]]:
        """Stretches of rows, each after `window` earlier ones, with the seconds before each row."""
        if X.shape[1:] != self.samples.shape:
            raise ValueError(f"The model has {len(self.samples)} sensors; X has shape {X.shape}.")
        steps = self.signals.steps(X, times)
        if (lacking := WINDOW - skip) > 0:  # rows from before the first count as missing
            X = np.concatenate((np.full((lacking, X.shape[1]), np.nan), X))
            steps = np.concatenate((np.zeros(lacking), steps))
        size = size or max(CHUNK_CELLS // self.samples.size, 8 * WINDOW)
        starts = range(max(skip, WINDOW), len(X), size)
        return [(X[s - WINDOW : s + size], steps[s - WINDOW : s + size]) for s in starts]


@cache
def no_model() -> tuple[Any, ...]:
    """`Scorer.arrays` for no sensors at all."""
    none, flags, table = np.zeros(0), np.zeros(0, bool), np.zeros((0, 0))
    parts = (
        Signals(none, none, flags, flags, none, table, 1.0, 1.0),
        Regression.flat(none, none, none),
        SupportVectors.flat(),
        Extrapolation.none(flags, none, none),
        Checks.open(0),
        Faults.none(),
    )
    return *(part.arrays() for part in parts), True
