"""From a panel's channels to its features: regimes, streams and causal filters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from faultwatch.models.kernels import Array, Index
from faultwatch.models.metric import Metric, patterns
from faultwatch.models.signals import DESPIKE_ROWS, despike

RAW, CALM, ROUGH = range(3)
"""The streams: each channel's deviation from its regime, that despiked, and how far the latter
moved since the row before."""

LOOKBACK = np.array([0, DESPIKE_ROWS, DESPIKE_ROWS + 1])
"""The earlier rows that each stream depends on."""

ABSURD = 1e4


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
class Response:
    """How the judged sensors follow the given channels, of which the first are context.

    At a set point that the baseline never saw, the slopes are an extrapolation. Each sensor may
    then miss its predicted value by most of the move that was extrapolated for it: one that
    follows along a curve is forgiven, one that fails to follow is not, and one that has nothing
    to do with the set point is watched as closely as ever.

    Attributes
    ----------
    slopes : (given, judged) around the channels' `mean`.
    seen : (values, context) quantiles of each context channel.
    slack : (context, judged) the miss allowed for each unit that a set point lies from them.
    """

    mean: Array
    slopes: Array
    seen: Array
    slack: Array

    def unseen(self, Z: Array) -> Array:
        """(rows, context): how far each lies from the values seen; 0 if close, or missing."""
        distances = np.abs(Z[:, None, : self.seen.shape[1]] - self.seen).min(axis=1)
        return np.fmax(distances - 0.1, 0)

    def forgive(self, Z: Array) -> None:
        """Moves each row, in place, to where it would be at the nearest set point in range."""
        if not (unseen := self.unseen(Z)).any():
            return
        given, context = len(self.slopes), self.seen.shape[1]
        slack, centred = unseen @ self.slack, Z - self.mean
        misses = centred[:, given:] - np.nan_to_num(centred[:, :given]) @ self.slopes
        in_range = np.clip(Z[:, :context], self.seen[0], self.seen[-1])
        Z[:, given:] -= np.clip(misses, -slack, slack)
        Z[:, given:] -= np.nan_to_num(Z[:, :context] - in_range) @ self.slopes[:context]
        Z[:, :context] = in_range


@dataclass(frozen=True)
class Lens:
    """Turns a panel's channels into features: causal filters over three streams.

    Attributes
    ----------
    channels : the given channels, then the judged ones.
    regimes : None for a machine with a single one.
    response : None if there is no context sensor.
    allowance : how far each channel may jump before it is despiked.
    filters : (F, taps) weights over the latest rows, oldest first.
    """

    channels: Index
    regimes: Regimes | None
    response: Response | None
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

    def select(self, Z: Array) -> Array:
        """A copy of the panel's channels. A context value that is absurd counts as missing."""
        Z = Z.take(self.channels, axis=1)
        if self.response is not None:
            context = Z[:, : len(self.response.slack)]
            context[np.abs(context) > ABSURD] = np.nan
        return Z

    def deviations(self, Z: Array) -> tuple[Array, Index | None]:
        """The panel's channels less their regime's offsets, and that regime."""
        Z = self.select(Z)
        regime = None
        if self.regimes is not None:
            regime = self.regimes.assign(Z)
            Z -= self.regimes.offsets[regime]
        if self.response is not None:
            self.response.forgive(Z)
        return Z, regime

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
