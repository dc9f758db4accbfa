"""Scoring one asset's readings in order, with the few earlier ones that a score depends on."""

from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from faultwatch.app.arrays import Flags, Floats
from faultwatch.app.assets import labels
from faultwatch.app.assets.records import Asset
from faultwatch.app.db.database import Tx
from faultwatch.app.db.rows import Rows
from faultwatch.app.scoring.conditioning import Conditioned, Conditioner, SensorRules
from faultwatch.app.scoring.registry import Model
from faultwatch.app.scoring.resumption import lead_in
from faultwatch.app.times import SECOND, Times
from faultwatch.app.tracking.anomalies import REVIEW_READINGS
from faultwatch.models.scorer import Assessment


@dataclass(slots=True)
class Scored:
    """The readings of a running machine, with their scores and all that explains them."""

    times: Times
    assessment: Assessment
    model: Model
    frame: Floats  # the model's inputs: earlier readings, then one row for each score
    seconds: Floats
    stuck: Flags | None  # (scores, the model's sensors)

    @property
    def values(self) -> Floats:
        return self.frame[len(self.frame) - len(self.times) :]

    def window(self, first: int, last: int) -> tuple[Floats, Floats, int]:
        """Arguments that make the scorer look at these rows. Negative rows are earlier readings."""
        offset = len(self.frame) - len(self.times)
        first = max(first + offset, 0)
        start, end = max(first - self.model.scorer.window, 0), last + offset + 1
        return self.frame[start:end], self.seconds[start:end], first - start


@dataclass(slots=True)
class Stream:
    conditioner: Conditioner
    model: Model | None
    frame: Floats
    seconds: Floats
    restarts: Times

    @classmethod
    def open(
        cls, tx: Tx, asset: Asset, rules: SensorRules, model: Model | None, before: int
    ) -> Self:
        """The stream as it stood just before this time."""
        if model and not rules.monitored[model.slots].any():  # it has nothing left to watch
            model = None
        conditioner, lead = lead_in(tx, asset, rules, before, _kept(model))
        frame = np.empty((0, len(model.slots) if model else 0))
        stream = cls(conditioner, model, frame, np.empty(0), _restarts(tx, asset))
        if len(lead):
            stream._condition(lead)
        return stream

    @property
    def is_calm(self) -> bool:
        """Whether it has a full frame, and no sensor is repeating itself."""
        full = self.model is None or len(self.frame) == _kept(self.model)
        return full and self.conditioner.repeats is None and self.conditioner.railed_ago is None

    def fork(self) -> "Stream":
        return Stream(copy(self.conditioner), self.model, self.frame, self.seconds, self.restarts)

    def score(self, rows: Rows) -> tuple[Conditioned, Scored | None]:
        """Move past these scans, and fill in their scores and model."""
        conditioned, which, frame, seconds = self._condition(rows)
        times = rows.times[which]
        if conditioned.running is not None or self.model is None:
            rows.scores[:] = rows.models[:] = np.nan
        if self.model is None or not len(times):
            return conditioned, None
        scorer = self.model.scorer
        skip = len(frame) - len(times)
        start = max(skip - scorer.window, 0)
        found = scorer.assess(frame[start:], seconds[start:], skip - start)
        rows.scores[which], rows.models[which] = found.scores, self.model.version
        stuck = conditioned.stuck and conditioned.stuck[0][which][:, self.model.columns]
        return conditioned, Scored(times, found, self.model, frame, seconds, stuck)

    def clock(self, times: Any) -> Any:
        """The seconds that the model is told, which leave a gap at each restart."""
        if not (len(self.restarts) and self.model):
            return times / SECOND
        gap = min(self.model.scorer.signals.gap, 1e9)
        return times / SECOND + 2 * gap * self.restarts.searchsorted(times)

    def pass_over(self, time: int, frame: Floats, seconds: Floats) -> None:
        """Move past a whole, fresh reading that was scored elsewhere: the last row of `frame`."""
        self.frame, self.seconds, conditioner = frame.copy(), seconds.copy(), self.conditioner
        conditioner.last = self.frame[-1]
        conditioner.time = conditioner.last_times = conditioner.heard = float(time)

    def _condition(self, rows: Rows) -> tuple[Conditioned, Any, Floats, Floats]:
        conditioned = self.conditioner.advance(rows.times, rows.values)
        which = slice(None) if conditioned.running is None else conditioned.running
        if self.model is None:
            return conditioned, which, self.frame, self.seconds
        frame = np.concatenate((self.frame, conditioned.values[which][:, self.model.columns]))
        seconds = np.concatenate((self.seconds, self.clock(rows.times[which])))
        kept = _kept(self.model)
        self.frame, self.seconds = frame[-kept:], seconds[-kept:]
        if len(frame) > 2 * kept:  # a view would keep the whole batch alive
            self.frame, self.seconds = self.frame.copy(), self.seconds.copy()
        return conditioned, which, frame, seconds


def _restarts(tx: Tx, asset: Asset) -> Times:
    """The ends of maintenance. What the machine did until then must not linger in later scores."""
    ignored = [end for _, end in labels.ranges(tx, asset, "ignore")]
    changes = [period.start - 1 for period in asset.state.periods if period.kind == "change"]
    return np.array(sorted(ignored + changes), np.int64)


def _kept(model: Model | None) -> int:
    return model.scorer.window + REVIEW_READINGS if model else 1
