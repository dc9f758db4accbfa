"""Converts a model in format 1, which release 0.1.0 stored.

That format holds the covariances of healthy running, the operating states, and where each labelled
fault lies. Readings are drawn from that description, and today's detector is fitted to them. So a
model converts even where the readings that it was fitted on are gone.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.signal import lfilter
from scipy.stats import chi2, rankdata

from faultwatch.models.arrays import Array, Index
from faultwatch.models.detector import Detector
from faultwatch.models.novelty.checks import LEAP, LONG, NOISE
from faultwatch.models.novelty.thresholds import FOLDS
from faultwatch.models.scorer import Scorer

# Format 1 numbered a feature (filter × 3 + stream) × channels + channel. This stream held step sizes.
_STREAMS, _ROUGHNESS = 3, 2


def convert(old: Any) -> Scorer:
    """`old` is the stored tree, as namespaces."""
    random, signals, d = np.random.default_rng(0), old.signals, len(old.samples)
    states = max(len(p.lens.regimes.offsets) if p.lens.regimes else 1 for p in old.panels)
    # Every fold visits every state, so that none looks like a one-off.
    stay = max(20 * LONG // states, 3 * LONG)
    state = np.tile(np.repeat(np.arange(states), stay), FOLDS)
    healthy = np.full((len(state), d + len(signals.squared)), np.nan)
    for panel in old.panels:
        _draw(panel, healthy, state, old, random)

    parts = _as_they_came(old.panels, healthy)
    count = sum(map(len, parts))
    names: list[Any] = [None] * count
    last = parts[-1]
    faults = [(panel, fault) for panel in old.panels for fault in panel.faults]
    for name in dict.fromkeys(fault.name for _, fault in faults):
        parts.append(last[: 3 * LONG].copy())
        names += [name] * len(parts[-1])
        for panel, fault in faults:
            if fault.name == name:
                _add_fault(panel, fault, parts[-1], random)

    X = signals.centre + np.vstack(parts)[:, :d] * signals.scale
    judged = np.isin(np.arange(d), np.concatenate([panel.judged for panel in old.panels]))
    detector = Detector(sequential=old.panels[0].lens.filters.shape[1] > 1)
    y = np.where(np.arange(len(X)) < count, 1, -1)
    new = detector.fit(X, y, fault_names=names, context=~judged, progress=np.ones(d)).scorer_

    # Counters were drawn as rates, which is how both formats score them.
    new.checks.below[LEAP, signals.counters] = new.checks.above[LEAP, signals.counters] = np.inf
    new.signals.rounding[signals.counters] = np.nan
    kept = {name: getattr(signals, name) for name in ("counters", "per_second", "interval", "gap")}
    _allow_noise(old, new)
    facts = {name: getattr(old, name) for name in ("sigma_ratio", "samples", "mu", "faults")}
    new.sensitivity[signals.per_second] *= signals.interval
    return replace(new, signals=replace(new.signals, **kept), **facts)


def _draw(panel: Any, Z: Array, state: Index, old: Any, random: np.random.Generator) -> None:
    """Fills those columns of `Z` that the panel describes, in keeping with the columns it has."""
    lens, squared, d = panel.lens, old.signals.squared, len(old.samples)
    channels, given = lens.channels, len(lens.channels) - len(panel.judged)
    mean, covariance = _moments(panel, "level")
    slow = _moments(panel, "level over 24")[1] if len(panel.views) > 1 else 0 * covariance
    # A mean of 24 readings keeps that share of the quick noise.
    slow = _root((24 * slow - covariance) / 23)
    quick, memory = _root(covariance - slow.T @ slow), 1 - 1 / LONG
    noise = random.standard_normal((2, len(Z), len(channels)))
    wander = lfilter([1], [1, -memory], noise[0], axis=0)
    drawn = wander / wander.std(axis=0) @ slow + noise[1] @ quick
    offsets = lens.regimes.offsets if lens.regimes else np.zeros((1, len(channels)))

    for place in range(given):  # context sensors take the values that they were seen to have
        if channels[place] < d and np.isnan(Z[0, channels[place]]):
            shares = rankdata(drawn[:, place]) / len(Z)
            Z[:, channels[place]] = np.quantile(lens.response.seen[:, place], shares)
    Z[:, d:] = np.square(Z[:, squared])

    known = Z[:, channels[:given]] - mean[:given]
    if offsets[:, :given].any():
        state = np.square(known[:, None] - offsets[:, :given]).sum(axis=2).argmin(axis=1)
    offset = offsets[state % len(offsets)]
    slopes = np.linalg.lstsq(covariance[:given, :given], covariance[:given, given:])[0]
    own = (drawn[:, given:] - drawn[:, :given] @ slopes) * old.sigma_ratio[panel.judged]
    Z[:, panel.judged] = (mean + offset)[:, given:] + (known - offset[:, :given]) @ slopes + own


def _allow_noise(old: Any, new: Scorer) -> None:
    """Format 1 counts its room for drift as slow variance, so drawn readings are smoother than real
    ones. Steps from one reading to the next are allowed twice a sensor's whole spread."""
    for panel in old.panels:
        sensors = panel.judged
        spread = np.sqrt(np.diag(_moments(panel, "level")[1]))[-len(sensors) :]
        room = 2 * spread * (old.sigma_ratio * old.signals.scale / new.signals.scale)[sensors]
        new.checks.above[NOISE, sensors] = np.maximum(new.checks.above[NOISE, sensors], room)


def _as_they_came(panels: list[Any], healthy: Array) -> list[Array]:
    """Rows for each panel in turn. A later sensor has values only in states that it was seen in."""
    parts = []
    for number, panel in enumerate(panels):
        rows = healthy.copy()
        for later in panels[number + 1 :]:
            rows[:, later.judged] = np.nan
        if gate := panel.gate:
            mean, covariance = _moments(gate, "level")
            offsets = gate.lens.regimes.offsets if gate.lens.regimes else 0 * mean[None]
            away = healthy[:, None, gate.lens.channels] - mean - offsets
            squares = (away @ np.linalg.inv(covariance) * away).sum(axis=2).min(axis=1)
            rows = rows[squares <= max(chi2.isf(1e-4, len(mean)), np.quantile(squares, 0.1))]
        parts.append(rows)
    return parts


def _moments(panel: Any, name: str) -> tuple[Array, Array]:
    """The mean and covariance of the panel's channels, in its view of this name or else its first."""
    view = next((view for view in panel.views if view.name == name), panel.views[0])
    width = len(panel.lens.channels)
    places = [np.flatnonzero(view.inputs % width == channel)[-1] for channel in range(width)]
    return view.metric.mean[places], view.metric.covariance[np.ix_(places, places)]


def _root(covariance: Array) -> Array:
    """A matrix R with RᵀR nearest to `covariance`."""
    values, vectors = np.linalg.eigh(covariance)
    return (vectors * np.sqrt(np.maximum(values, 0))).T


def _add_fault(panel: Any, fault: Any, Z: Array, random: np.random.Generator) -> None:
    """Moves the rows `Z`, in place, to where the fault's labelled readings lay."""
    metric, width = fault.metric, len(panel.lens.channels)
    judged = metric.weights > 0
    factor = np.linalg.cholesky(metric.covariance)[np.ix_(judged, judged)]
    shifts = factor @ (fault.signature / metric.weights[judged])
    for feature, shift in zip(fault.inputs[judged], shifts, strict=True):
        if feature // width % _STREAMS == _ROUGHNESS:
            shift = max(shift, 0) * 2 * random.standard_normal(len(Z))
        Z[:, panel.lens.channels[feature % width]] += shift
