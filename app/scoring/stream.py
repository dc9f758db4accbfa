"""Scoring one asset's readings in order, with the few earlier ones that a score depends on."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from faultwatch.app.arrays import Flags, Floats
from faultwatch.app.assets import labels
from faultwatch.app.assets.records import Asset
from faultwatch.app.db.database import Tx
from faultwatch.app.db.rows import Rows
from faultwatch.app.scoring.conditioning import LAST_TIME, RUNNING, Conditioned, SensorRules
from faultwatch.app.scoring.registry import Model
from faultwatch.app.scoring.resumption import lead_in
from faultwatch.app.times import Times
from faultwatch.app.tracking.anomalies import REVIEW_READINGS
from faultwatch.models import jit
from faultwatch.models.arrays import plain
from faultwatch.models.novelty.window import VALUE, Window
from faultwatch.models.preprocessing.signals import RATE_ROWS
from faultwatch.models.scorer import WINDOW, Assessment, no_model

# Rows that a stream keeps: enough to explain the last few readings.
KEPT = WINDOW + REVIEW_READINGS
# And room for single readings, before those have to move up.
SPARE = 18
# Scores are kept to four decimals. More would be noise, and a third of a reading's bytes on disk.
SCORE_UNIT = 1e4
# What the pass over a fleet knows of an asset, besides its stream. `previous` is its own scratch.
MARK = np.dtype(
    [
        (name, np.int64)
        for name in ["calm", "asset", "version", "stopped", "muted_until", "newest", "previous"]
    ]
)
_NO_LAYOUT = np.zeros(0, np.int64), np.zeros(0, np.int64), 1.0, 1.0
# The files whose code or constants end up in the machine code of `loops.py`.
_HERE = Path(__file__).parent
SOURCES = (
    *(_HERE / f"{name}.py" for name in ("loops", "conditioning", "profiles", "stream")),
    _HERE.parent / "tracking" / "excursions.py",
)


@dataclass(slots=True)
class Scored:
    """The readings of a running machine, with their scores and all that explains them."""

    times: Times
    assessment: Assessment
    model: Model
    frame: Floats  # the model's inputs: earlier readings, then one row for each score
    seconds: Floats
    flags: np.ndarray  # the conditioner's, by slot
    near: bool  # whether any sensor is near a limit

    def flagged(self, flag: int) -> Flags | None:
        """(scores, the model's sensors), or None if none has this flag of the conditioner's."""
        found = self.flags[:, self.model.columns] & flag > 0
        return found if found.any() else None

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
    rules: SensorRules
    model: Model | None
    memory: Floats  # the conditioner's
    window: Window
    end: Times  # one number: the window's first free row
    # The model's slots; the ends of maintenance; the usual interval; the pause at each of those ends.
    layout: tuple[Times, Times, float, float]

    @classmethod
    def open(
        cls, tx: Tx, asset: Asset, rules: SensorRules, model: Model | None, before: int
    ) -> Self:
        """The stream as it stood just before this time."""
        if model and not rules.monitored[model.slots].any():  # it has nothing left to watch
            model = None
        memory, lead = lead_in(tx, asset, rules, before, KEPT if model else 1)
        layout = _NO_LAYOUT
        if model:
            signals, slots = model.scorer.signals, np.array(model.slots, np.int64)
            layout = (
                slots,
                _restarts(tx, asset),
                float(signals.interval),
                2 * min(float(signals.gap), 1e9),
            )
        window = Window.blank(KEPT + SPARE, len(layout[0]))
        if model:
            model.scorer.checks.smooth(window)
        stream = cls(rules, model, memory, window, np.array([KEPT]), layout)
        values, flags = stream._condition(lead)
        if model and len(lead):
            # Earlier rows than these have no part in any later score.
            last = np.flatnonzero(flags[:, 0] & RUNNING)[-KEPT - RATE_ROWS :]
            stream._assess(model, lead.times[last], values[last], flags[last])
        return stream

    @property
    def arrays(self) -> tuple[Any, ...]:
        """All of it, as the pass over a fleet takes it."""
        model = self.model.scorer.arrays if self.model else no_model()
        return self.rules.table, self.memory, self.window, self.end, self.layout, model

    @property
    def heard(self) -> Floats:
        """The time of each sensor's newest value."""
        return self.memory[LAST_TIME].copy()

    def fork(self) -> Stream:
        window = Window(*(part.copy() for part in self.window))
        return replace(self, memory=self.memory.copy(), window=window, end=self.end.copy())

    def score(self, rows: Rows) -> tuple[Conditioned, Scored | None]:
        """Move past these scans, and fill in their scores and model."""
        values, flags = self._condition(rows)
        running = flags[:, 0] & RUNNING > 0 if self.rules.running else None
        conditioned, which = (
            Conditioned(values, flags, running),
            slice(None) if running is None else running,
        )
        rows.scores[:] = rows.models[:] = np.nan
        if self.model is None or not len(times := rows.times[which]):
            return conditioned, None
        frame, seconds, scores, others = self._assess(self.model, rows.times, values, flags)
        near = loops().conclude(scores, others)
        rows.scores[which], rows.models[which] = scores, self.model.version
        return conditioned, Scored(
            times, Assessment(scores, *others), self.model, frame, seconds, flags[which], near
        )

    def _condition(self, rows: Rows) -> tuple[Floats, np.ndarray]:
        values, flags = np.empty(rows.values.shape), np.empty(rows.values.shape, np.uint16)
        loops().condition(
            self.rules.table, self.memory, *plain(rows.times, rows.values), values, flags
        )
        return values, flags

    def _assess(
        self, model: Model, times: Times, values: Floats, flags: np.ndarray
    ) -> tuple[Floats, ...]:
        window = Window.empty(KEPT + len(times), len(model.slots))
        loops().keep(self.window, self.end.item(), window)
        last = loops().extend(window, KEPT, self.layout, *plain(times), values, flags)
        doubted = np.zeros(len(model.slots), bool)
        scores, others, _ = jit.loops().assess(model.scorer.arrays, window, KEPT, last, doubted)
        loops().keep(window, last, self.window)
        self.end[0] = KEPT
        return window.planes[VALUE, :last], window.seconds[:last], scores, others


@cache
def loops() -> Any:
    """Imported on first use, since Numba takes most of a second."""
    from faultwatch.app.scoring import loops

    return loops


def blank_stream() -> tuple[Any, ...]:
    """`Stream.arrays` for no sensors at all."""
    table = np.zeros((0, 0))
    return table, table, Window.blank(KEPT, 0), np.array([KEPT]), _NO_LAYOUT, no_model()


def page_size(width: int) -> int:
    """Readings to score at once: few enough for the working arrays to stay small."""
    return max(32_000 // max(width, 1), 256)


def _restarts(tx: Tx, asset: Asset) -> Times:
    """The ends of maintenance. What the machine did until then must not linger in later scores."""
    ignored = [end for _, end in labels.ranges(tx, asset, "ignore")]
    changes = [period.start - 1 for period in asset.state.periods if period.kind == "change"]
    return np.array(sorted(ignored + changes), np.int64)
