"""A fitted detector as the service runs it: frozen arrays, and NumPy alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from faultwatch.models import storage
from faultwatch.models.explanation import HEALTHY_RANGE, Explanation, blame, expect, likeness
from faultwatch.models.kernels import Array, Index, Mask
from faultwatch.models.lens import Lens, Regimes, Response
from faultwatch.models.metric import Metric
from faultwatch.models.panel import Panel
from faultwatch.models.signals import Signals, ages
from faultwatch.models.views import Fault, View

__all__ = ["Explanation", "Scorer"]

CHUNK = 256
"""Rows scored at once: few enough for their kernel values to stay in the cache."""


@dataclass(frozen=True)
class Scorer:
    """Scores readings, and keeps no state.

    Every method takes `X` (n, d) in time order, with NaN for a sensor to leave out, and
    `times` (n,) in seconds, or None for evenly spaced rows. The first `skip` rows are only
    context. With `window` of them, a row scores the same in any batch.

    Attributes
    ----------
    sigma_ratio : (d,) σ(n)/σ₀; NaN for a sensor that the model does not use.
    samples : (d,) each sensor's effective number of samples.
    mu : how much the model still leans on the task before the latest change.
    faults : how many labelled fault readings serve as references.
    """

    signals: Signals
    panels: list[Panel]
    sigma_ratio: Array
    samples: Array
    mu: float
    faults: int

    @property
    def counters(self) -> Mask:
        """(d,) the sensors that are scored as a rate."""
        return self.signals.counters

    @cached_property
    def window(self) -> int:
        """How many earlier rows a score depends on."""
        return max(panel.lens.window for panel in self.panels) + self.signals.has_counters

    @cached_property
    def build(self) -> bytes | None:
        """Equal for models that can be scored side by side. None for one with parts of its own."""
        panel, *later = self.panels
        lens, stack = panel.lens, panel.stack
        if later or panel.faults or lens.regimes or lens.response or self.signals.has_counters:
            return None
        if not np.array_equal(lens.channels, self.signals.sensors):
            return None
        parts = lens.filters, stack.inputs, stack.floor, np.array(stack.matrix.shape)
        return b"".join(part.tobytes() for part in parts)

    def dumps(self) -> bytes:
        return storage.dumps(self)

    @classmethod
    def loads(cls, data: bytes) -> "Scorer":
        """Raises ValueError for bytes that are not a model, or are one of a newer format."""
        return storage.loads(
            data, (cls, Signals, Panel, Lens, Regimes, Response, Metric, View, Fault)
        )

    def score(self, X: Array, times: Array | None = None, skip: int = 0) -> Array:
        """(n − skip,) finite scores, above 1 for outliers, that grow in step with distance."""
        scores = np.zeros(max(len(X) - skip, 0))
        for rows, Z, age in self._chunks(X, times, skip):
            highest = scores[rows]
            for panel in self.panels:
                found = np.maximum.reduce(panel.scores(Z, age, self.window)[0])
                np.maximum(highest, found, out=highest)
        return scores

    def explain(self, X: Array, times: Array | None = None, skip: int = 0) -> Explanation:
        """Which sensors are behind each row's score, and what they should have read."""
        shares, expected = np.zeros(X.shape), np.zeros(X.shape)
        spread = np.full(X.shape, HEALTHY_RANGE)
        for rows, Z, age in self._chunks(X, times, skip):
            present = Z[self.window :]
            expected[skip:][rows] = np.nan_to_num(present[:, : X.shape[1]])
            for panel in self.panels:
                scores, features = panel.scores(Z, age, self.window)
                weight = np.square(scores.max(axis=0))[:, None] + 1e-12
                shares[skip:][rows, panel.judged] = weight * blame(panel, scores, features)
                centre, band = expect(panel, present, features)
                expected[skip:][rows, panel.judged] = centre
                spread[skip:][rows, panel.judged] = band * panel.leeway(Z, self.window)[:, None]
        judged = np.concatenate([panel.judged for panel in self.panels])
        shares[np.ix_(~shares.any(axis=1), judged)] = 1  # rows in which they are all missing
        shares /= shares.sum(axis=1, keepdims=True)
        if len(X):
            expected, spread = self.signals.in_units(expected, spread, X, times)
        return Explanation(shares[skip:], expected[skip:], spread[skip:])

    def resembles(self, X: Array, times: Array | None = None, skip: int = 0) -> str | None:
        """The name of the labelled fault that the rows look like, taken together, if any."""
        panels = [panel for panel in self.panels if panel.faults]
        chunks = list(self._chunks(X, times, skip)) if panels else []
        found = []
        for panel in panels if chunks else []:
            features = [panel.scores(Z, age, self.window)[1] for _, Z, age in chunks]
            found += likeness(panel, np.vstack(features))
        return max(found)[1] if found else None

    def _chunks(
        self, X: Array, times: Array | None, skip: int
    ) -> Iterator[tuple[slice, Array, Index | None]]:
        """Yields a range of the scored rows, their channels after `window` rows of context, and
        the rows since a gap for each of them, or None if there was no gap in sight."""
        if X.shape[1:] != self.samples.shape:
            raise ValueError(f"The model has {len(self.samples)} sensors; X has shape {X.shape}.")
        window, gap = self.window, self.signals.gap
        for start in range(skip, len(X), CHUNK):
            rows = slice(max(start - window, 0), start + CHUNK)
            clock = None if times is None else times[rows]
            Z = self.signals.channels(X[rows], clock)
            lacking = max(window - start, 0)
            breaks = np.zeros(len(Z) - 1, bool) if clock is None else clock[1:] - clock[:-1] > gap
            age = None
            if lacking or np.count_nonzero(breaks):
                age = ages(breaks)[window - lacking :]
                Z = np.concatenate((Z[:1].repeat(lacking, axis=0), Z))
            yield slice(start - skip, start - skip + CHUNK), Z, age
