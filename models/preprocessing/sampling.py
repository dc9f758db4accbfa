"""Which rows a fit uses, and for what."""

from dataclasses import dataclass, fields, replace

import numpy as np

from faultwatch.models.arrays import Array, Index, Mask, runs, spread_evenly
from faultwatch.models.preprocessing.signals import Signals

MOST_ROWS, MOST_CELLS = 40_000, 1_300_000
"""Bounds on a fit's time and memory. A longer history is sampled in stretches of `STRETCH` rows."""

STRETCH = 500
UNUSUAL_SHARE = 0.2
"""The part of a sample that goes to rare states, which an even spread would miss."""

MOST_FAULTS = 12
FEWEST_VALUES = 3


def mu_for(target_rows: int) -> float:
    """How much the source task still counts. At a fixed 0.5, a few target rows raise false alarms."""
    return 1 / (1 + (target_rows / 200) ** 2)


@dataclass(frozen=True)
class Rows:
    """The arguments of `Detector.fit` that have an entry for each row.

    `number` is each row's place in the original order. A fault's weight is 0.
    """

    X: Array
    number: Index
    times: Array
    tasks: Index
    weights: Array
    faulty: Mask
    fault_names: np.ndarray

    def mu(self, progress: float | None, learn_until: Array) -> float:
        """μ starts at 1, falls as the target task gains rows, and is 0 once its learning is over.

        Until then the source may know regimes that the target has not met yet. Rows that
        only a new sensor may learn from do not count, or the others would be left with none.
        """
        latest = self.tasks == self.tasks.max()
        if latest.all():
            return 1.0
        allowed = self.allowed(learn_until)
        taught = (allowed[~latest] & ~np.isnan(self.X[~latest])).any(axis=0)
        if not taught.any():
            return 1.0
        target = int(allowed[latest][:, taught].sum(axis=0).min())
        gone = target / 1000 if progress is None else min(max(progress, 0), target / 200)
        return 0.0 if gone >= 1 else max((1 - gone) * mu_for(target), 0.01)

    def without_source(self) -> Rows:
        return replace(self, weights=np.where(self.tasks == self.tasks.max(), self.weights, 0))

    def bounded(self) -> Rows:
        """All the rows, or of a long history: a sample of stretches, its end, and its labels."""
        n, d = self.X.shape
        most = min(MOST_ROWS, max(MOST_CELLS // d, 6000))
        if n <= 1.1 * most:
            return self
        healthy, kept = self.weights > 0, self.number >= n - most // 10
        kept |= self._sample(healthy, int(0.8 * most))
        kept |= self._sample(healthy & (self.tasks == self.tasks.max()), most // 10)
        for labelled in (self.faulty, self.weights > 1):
            ends = np.flatnonzero(labelled & ~np.r_[labelled[1:], False]) + 1
            for end in ends[-(most // 4 // STRETCH) :]:
                kept[max(end - STRETCH, 0) : end] = True
        return Rows(*(getattr(self, field.name)[kept] for field in fields(self)))

    def _sample(self, among: Mask, most: int) -> Mask:
        """Stretches that hold any of these rows, about `most` rows in all."""
        stretch, starts = np.arange(len(among)) // STRETCH, np.arange(0, len(among), STRETCH)
        candidates = np.unique(stretch[among])
        lows, highs = (f.reduceat(self.X, starts)[candidates] for f in (np.fmin, np.fmax))
        return np.isin(stretch, candidates[pick_blocks(lows, highs, most // STRETCH)])

    def ordinary(self, among: Mask) -> Mask:
        """The rows that show how the machine normally varies: the unlabelled ones of its largest
        task. Labels, and the other tasks, only add states to that."""
        plain = among & (self.weights > 0) & (self.weights <= 1)
        if 10 * plain.sum() < np.sum(among & (self.weights > 1)):
            plain = among & (self.weights > 0)
        tasks, counts = np.unique(self.tasks[plain], return_counts=True)
        return plain & (self.tasks == tasks[counts.argmax()]) if len(tasks) else plain

    def states(self, among: Mask, sequential: bool) -> list[Index]:
        """The other healthy rows, latest first: each task, and each label."""
        rest = among & (self.weights > 0) & ~self.ordinary(among)
        found = []
        for task in np.unique(self.tasks[rest]):
            own, labelled = rest & (self.tasks == task), (self.weights > 1) & sequential
            found += [np.flatnonzero(own & ~labelled), *runs(own & labelled)]
        return [state for state in found[::-1] if len(state)]

    def steps(self, signals: Signals, times: Array | None) -> Array:
        """The seconds before each row. Where rows were left out, that is a pause."""
        skipped = np.diff(self.number, prepend=self.number[0]) > 1
        return np.where(skipped, np.inf, signals.steps(self.X, times))

    def faults(self) -> dict[str | None, Index]:
        """The rows of each fault. Beyond the latest few names, faults are pooled with no name."""
        groups: dict[str | None, list[int]] = {}
        for row in np.flatnonzero(self.faulty)[::-1]:
            name = None if self.fault_names[row] is None else str(self.fault_names[row])
            if name not in groups and len(groups) >= MOST_FAULTS:
                name = None
            groups.setdefault(name, []).append(row)
        return {name: np.array(rows[::-1]) for name, rows in groups.items()}

    def allowed(self, learn_until: Array) -> Mask:
        """(n, d): the cells that may teach healthy behaviour."""
        weights = self.weights[:, None]
        return (weights > 1) | ((weights > 0) & ~(self.times[:, None] > learn_until))


def pick_blocks(lows: Array, highs: Array, count: int) -> list[int]:
    """About `count` of a long history's blocks: evenly spread ones, and then the least usual.

    `lows` and `highs` (blocks, d) are each block's extremes.
    """
    if count >= len(lows):
        return list(range(len(lows)))
    chosen = spread_evenly(len(lows), max(int(count * (1 - UNUSUAL_SHARE)), 1)).tolist()
    shape = np.clip(np.nan_to_num(np.hstack([lows, highs])), -1e100, 1e100)
    low, high = np.quantile(shape, [0.02, 0.98], axis=0)
    shape = np.clip((shape - low) / np.where(high > low, high - low, 1), -1, 2)
    norms = (shape**2).sum(axis=1)
    distance = (norms[:, None] + norms[chosen] - 2 * shape @ shape[chosen].T).min(axis=1)
    for _ in range(int(count * UNUSUAL_SHARE)):
        chosen.append(farthest := int(distance.argmax()))
        distance = np.minimum(distance, norms + norms[farthest] - 2 * shape @ shape[farthest])
    return sorted(set(chosen))


def cohorts(teaches: Mask, allowed: Mask, sensors: Index) -> list[tuple[Index, Mask]]:
    """Groups sensors, oldest first, by the rows that they can be learnt from.

    `teaches` marks those of the `allowed` cells that hold a value. Returns each group with its
    rows. A sensor joins the oldest one if it starts only a little later, and has a value in most
    of its rows. Sensors that are seldom there come last, so that no other is learnt given them.
    """
    first, counts = teaches.argmax(axis=0), teaches.sum(axis=0)
    patchy = counts < 0.5 * (allowed & np.maximum.accumulate(teaches, axis=0)).sum(axis=0)
    waiting = sensors[np.lexsort((-counts[sensors], first[sensors], patchy[sensors]))]
    groups: list[tuple[Index, Mask]] = []
    while len(waiting):
        rows, n = teaches[:, waiting[0]], counts[waiting[0]]
        late = np.cumsum(rows)[first[waiting]] - 1
        shared = teaches[rows][:, waiting].sum(axis=0)
        joins = shared >= FEWEST_VALUES
        joins &= (late <= max(0.05 * n, min(10, 0.2 * n))) & (shared >= 0.5 * n)
        members = np.sort(waiting[joins])
        shown = teaches[:, members].any(axis=1) & allowed[:, members].all(axis=1)
        groups.append((members, np.asarray(shown)))
        waiting = waiting[~joins]
    return groups
