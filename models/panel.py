"""A panel judges the sensors that were learnt together, through several views."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from faultwatch.models.kernels import Array, Index, Mask
from faultwatch.models.metric import Metric, patterns
from faultwatch.models.signals import DESPIKE_ROWS, ages, despike
from faultwatch.models.views import Fault, Stack, View

RAW, CALM, ROUGH = range(3)
"""The streams: each channel's deviation from its regime, that despiked, and how far the latter
moved since the row before."""

LOOKBACK = np.array([0, DESPIKE_ROWS, DESPIKE_ROWS + 1])
"""The earlier rows that each stream depends on."""


@dataclass(frozen=True)
class Regimes:
    """The machine's operating states, each an offset of the channels; the nearest one applies."""

    offsets: Array
    metric: Metric

    @cached_property
    def _discriminants(self) -> tuple[Array, Array]:
        centres = self.offsets @ self.metric.matrix
        slopes = self.metric.matrix @ centres.T
        return slopes, self.metric.mean @ slopes + np.square(centres).sum(axis=1) / 2

    def assign(self, Z: Array) -> Index:
        slopes, intercepts = self._discriminants
        closeness = Z @ slopes - intercepts
        if np.isnan(closeness.sum()):
            for rows, missing in patterns(np.isnan(Z)):
                points = self.metric.whiten(Z[rows])
                centres = self.metric.whiten(
                    np.where(missing, np.nan, self.offsets + self.metric.mean)
                )
                closeness[rows] = points @ centres.T - np.square(centres).sum(axis=1) / 2
        return closeness.argmax(axis=1)


@dataclass(frozen=True)
class Lens:
    """Turns a panel's channels into features: causal filters over three streams.

    Attributes
    ----------
    channels : the given channels, then the judged ones.
    regimes : None for a machine with a single one.
    allowance : how far each channel may jump before it is despiked.
    filters : (F, taps) weights over the latest rows, oldest first.
    """

    channels: Index
    regimes: Regimes | None
    allowance: Array
    filters: Array

    @cached_property
    def window(self) -> int:
        """How many earlier rows a feature may depend on."""
        taps = self.filters.shape[1]
        return taps + DESPIKE_ROWS if taps > 1 else 0

    @cached_property
    def needs(self) -> Index:
        """For each feature, how many earlier rows it depends on."""
        reach = self.filters.shape[1] - 1 - (self.filters != 0).argmax(axis=1)
        needs = reach[:, None] + LOOKBACK
        return np.repeat(needs, len(self.channels))

    def feature(self, filter_: int, stream: int, positions: Index) -> Index:
        """The numbers of the features for some positions in `channels`."""
        return (filter_ * 3 + stream) * len(self.channels) + positions

    def deviations(self, Z: Array) -> tuple[Array, Index | None]:
        """The panel's channels less their regime's offsets, and that regime."""
        Z = Z.take(self.channels, axis=1)
        if self.regimes is None:
            return Z, None
        regime = self.regimes.assign(Z)
        return Z - self.regimes.offsets[regime], regime

    def features(self, deviations: Array, age: Index | None) -> tuple[Array, bool]:
        """The features of all rows but the first `window`, and whether any may be NaN.

        A feature is NaN if it depends on a missing value, or on more rows than `age` says have
        come since the last gap.
        """
        if self.window:
            calm = despike(deviations, self.allowance)
            rough = np.abs(calm[1:] - calm[:-1])
            streams = np.concatenate((deviations[DESPIKE_ROWS + 1 :], calm[1:], rough), axis=1)
        else:
            streams = np.tile(deviations, 3)
        total = np.add.reduce(streams, axis=None)
        if incomplete := bool(total != total):
            missing = np.isnan(streams)
            features = _filter(self.filters, np.where(missing, 0.0, streams))
            features[_filter(self.filters, missing.astype(float)) > 0] = np.nan
        else:
            features = _filter(self.filters, streams)
        if age is not None and len(young := np.flatnonzero(age < self.window)):
            features[young] = np.where(age[young, None] < self.needs, np.nan, features[young])
            incomplete = True
        return features, incomplete


def _filter(filters: Array, streams: Array) -> Array:
    """Every filter on every column, for each row that has a full window behind it."""
    taps = filters.shape[1]
    rows = len(streams) - taps + 1
    streams = np.ascontiguousarray(streams)
    shape, strides = (rows, taps, streams.shape[1]), (streams.strides[0], *streams.strides)
    return (filters @ np.ndarray(shape, float, streams.data, 0, strides)).reshape(rows, -1)


@dataclass(frozen=True)
class Panel:
    """The views and labelled faults of a group of sensors.

    Attributes
    ----------
    judged : the sensors that it can raise an alarm for; the last of the lens's channels.
    views : the first looks at the present reading alone.
    gate : a panel over the given channels. Where its score is above 1 they are in a state that
        the judged sensors were never seen in, and every score is divided by it to the power of
        `fade`.
    """

    lens: Lens
    judged: Index
    views: list[View]
    faults: list[Fault]
    gate: "Panel | None" = None
    fade: float = 1.0

    @cached_property
    def _stack(self) -> Stack:
        return Stack(self.views)

    def scores(self, Z: Array, age: Index | None, skip: int) -> tuple[Array, Array]:
        """The scores (views then faults, rows) and features of the channels `Z[skip:]`.

        `skip` is at least the lens's window. `age` is None if no scored row is near a gap.
        """
        window = self.lens.window
        deviations, regime = self.lens.deviations(Z[skip - window :])
        features, incomplete = self.lens.features(deviations, age)
        scores = self._stack.scores(features, incomplete)
        if regime is not None:
            switched: Mask = regime[1:] != regime[:-1]
            if switched.any():
                scores *= ages(switched)[window:] >= self._stack.steady
        if self.faults:
            known = [
                fault.scores(fault.metric.whiten(features[:, fault.inputs]))
                for fault in self.faults
            ]
            scores = np.vstack([scores, *known])
        if self.gate is not None:
            scores /= self.leeway(Z, skip)
        return scores, features

    def leeway(self, Z: Array, skip: int) -> Array:
        """The factor by which the gate widens every tolerance, for each row of `Z[skip:]`."""
        if self.gate is None:
            return np.ones(len(Z) - skip)
        return np.maximum(self.gate.scores(Z, None, skip)[0][0], 1.0) ** self.fade
