"""Finds a machine's operating regimes: on and off, set points, states labelled normal."""

import numpy as np

from faultwatch.models.kernels import Array, Index, Mask
from faultwatch.models.lens import Regimes
from faultwatch.models.metric import Metric
from faultwatch.models.whitening import Moments, Prior, fit_metric

MOST_FOUND = 12
MOST_REGIMES = 32
MOST_STATES = 100
FEWEST_ROWS = 12
SHORTEST_STAY = 8
BINS = 40
SEPARATE = 3.0
"""How many standard deviations out a labelled state must lie to count as a regime."""


def fit_regimes(Z: Array, prior: Prior, ordinary: Mask, states: list[Index]) -> Regimes | None:
    """The regimes of the channels `Z`, or None if there is only one.

    Regimes are sought among the `ordinary` rows, in what the given channels leave unexplained.
    Each of `states` lists rows that are known to be healthy and may be in a regime of their own.
    """
    rows = Z[ordinary]
    given, moments = prior.given, Moments.of(rows)
    residuals = moments.residuals(rows, prior)
    groups = _split(residuals)
    offsets = np.array([np.r_[np.zeros(given), group.mean(axis=0)] for group in groups])
    within = np.sum([len(group) * Moments.of(group).covariance for group in groups], axis=0)
    metric = fit_metric(moments, prior, residual=within / sum(map(len, groups)))
    for state in states[:MOST_STATES]:
        nearest = Regimes(offsets, metric).assign(Z[state])
        for regime in np.flatnonzero(np.bincount(nearest) >= max(3, len(state) / 4)):
            usual = np.median(Z[state[nearest == regime]], axis=0)
            more = _new_offsets(usual, offsets[regime], offsets[: len(groups)], metric)
            offsets = np.vstack([offsets, more])[:MOST_REGIMES]
    return Regimes(offsets, metric) if len(offsets) > 1 else None


def _new_offsets(usual: Array, nearest: Array, found: Array, metric: Metric) -> Array:
    """The regimes to add so that the reading `usual` is an ordinary one; none if it is already."""
    shift = _sparse_shift(usual - nearest, metric)
    if np.linalg.norm(shift @ metric.matrix) <= SEPARATE:
        return found[:0]
    # A shift in a few sensors, from whichever regime, is likely to outlast a switch of regime.
    sparsest = min(
        (_sparse_shift(usual - offset, metric) for offset in found), key=np.count_nonzero
    )
    few = min(metric.matrix.shape[1] / 2, np.count_nonzero(shift))
    if np.count_nonzero(sparsest) <= few and len(found) <= MOST_REGIMES / 4:
        return found + sparsest
    return (nearest + shift)[None]


def _split(rows: Array) -> list[Array]:
    """Cuts the rows again and again wherever some sensor's values leave a wide valley."""
    moves = (steps[steps > 1e-6] for steps in np.abs(np.diff(rows, axis=0)).T)
    small_steps = [np.quantile(steps, 0.3) if len(steps) else np.inf for steps in moves]
    groups: list[Array] = []
    waiting = [np.arange(len(rows))]
    while waiting:
        group = waiting.pop(0)
        columns = rows[group].T.copy()
        width, cut, sensor = max((*_valley(columns[j], s), j) for j, s in enumerate(small_steps))
        below = columns[sensor] < cut
        parts = [part for part in (group[below], group[~below]) if _lasts(part, len(rows))]
        if width and parts and len(groups) + len(waiting) + len(parts) <= MOST_FOUND:
            waiting += parts
        else:
            groups.append(rows[group])
    return groups


def _lasts(group: Index, rows: int) -> bool:
    """Whether the machine stays in these rows, or only passes through on its way elsewhere."""
    visits = 1 + np.count_nonzero(np.diff(group) > 1)
    return bool(len(group) >= SHORTEST_STAY * visits or len(group) >= 0.2 * rows)


def _valley(values: Array, small_step: float) -> tuple[float, float]:
    """The width, as a share of the range, and the middle of the widest nearly empty stretch.

    The width is 0 if there is none. The stretch must be far wider than the sensor's small steps,
    or every quantised sensor would have one.
    """
    fewest = max(FEWEST_ROWS, len(values) // 200)
    if len(values) < 2 * fewest:
        return 0.0, 0.0
    low, high = np.partition(values, [fewest // 2, -1 - fewest // 2])[
        [fewest // 2, -1 - fewest // 2]
    ]
    if high - low < 4 * small_step:
        return 0.0, 0.0
    edges = np.linspace(low, high, BINS + 1)
    below = np.cumsum(np.histogram(np.clip(values, low, high), edges)[0])[:-1]
    edges = edges[1:-1]
    inside = below - below[:, None]
    smaller_side = np.minimum(below[:, None], len(values) - below)
    widths = edges - edges[:, None]
    share = widths / (high - low)
    empty = (smaller_side >= fewest) & (inside <= 0.25 * share * smaller_side)
    share = np.where(empty & (share >= 0.12) & (widths >= 4 * small_step), share, 0)
    start, end = np.unravel_index(share.argmax(), share.shape)
    cut = (edges[start] + edges[end]) / 2
    # A sensor that crossed once or twice, and took its time, may only be wandering.
    crossings = np.count_nonzero(np.diff(values < cut))
    if crossings < 4 and (
        share[start, end] < 0.3 or _crossed_slowly(values, cut, widths[start, end])
    ):
        return 0.0, 0.0
    return float(share[start, end]), float(cut)


def _crossed_slowly(values: Array, cut: float, width: float) -> bool:
    """Despiking alone leaves two values in the valley at each crossing, so a few do not count."""
    smaller_side = min(np.count_nonzero(values < cut), np.count_nonzero(values >= cut))
    return bool(np.sum(np.abs(values - cut) < width / 4) > max(8, 0.02 * smaller_side))


def _sparse_shift(usual: Array, metric: Metric) -> Array:
    """A shift in as few sensors as will make the reading `usual` an ordinary one.

    The other sensors keep their centre: a few dozen rows show where a sensor happened to be,
    and say little about where it will wander next.
    """
    given = len(usual) - metric.matrix.shape[1]
    directions = metric.matrix[given:].copy()
    point = metric.whiten(usual[None])[0]
    rest = point.copy()
    chosen: list[int] = []
    for _ in range(len(directions)):
        lengths = np.square(directions).sum(axis=1)
        gains = np.square(directions @ rest) / np.maximum(lengths, 1e-9)
        gains[chosen] = 0
        best = int(gains.argmax())
        if gains[best] < SEPARATE**2 / 2:
            break
        chosen.append(best)
        axis = directions[best] / np.sqrt(lengths[best])
        rest -= axis * (axis @ rest)
        directions -= np.outer(directions @ axis, axis)
    shift = np.zeros(len(usual))
    if chosen:
        moved = given + np.array(chosen)
        shift[moved] = np.linalg.lstsq(metric.matrix[moved].T, point)[0]
    return shift
