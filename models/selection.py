"""Which rows a fit uses, and for what."""

from dataclasses import dataclass, fields, replace

import numpy as np

from faultwatch.models.kernels import Array, Index, Mask

MOST_ROWS = 40_000
MOST_CELLS = 1_300_000
STRETCH = 250
LATER_ROWS = 8000
"""The most rows that sensors added later learn from, as each group of them is a fit of its own."""

LABEL_TAIL = 150
"""The rows kept from the end of each label, in a history too long to keep whole."""

LEAD_IN = 32
MOST_FAULTS = 12
FEWEST_VALUES = 3
MOST_COHORTS = 5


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

    def mu(self, progress: float | None) -> float:
        """μ starts at 1, falls as the target task gains rows, and is 0 once its learning is over.

        Until then the source may know regimes that the target has not met yet.
        """
        healthy = self.weights > 0
        target = int(np.sum(healthy & (self.tasks == self.tasks.max())))
        if target == healthy.sum():
            return 1.0
        gone = target / 1000 if progress is None else min(max(progress, 0), target / 200)
        return 0.0 if gone >= 1 else max((1 - gone) / (1 + (target / 200) ** 2), 0.01)

    def without_source(self) -> "Rows":
        return replace(self, weights=np.where(self.tasks == self.tasks.max(), self.weights, 0))

    def bounded(self) -> "Rows":
        """All the rows, or of a long history: evenly spread stretches, its end, and its labels."""
        n, d = self.X.shape
        most = min(MOST_ROWS, max(MOST_CELLS // d, 6000))
        if n <= 1.1 * most:
            return self
        healthy, kept = self.weights > 0, self.number >= n - most // 10
        kept |= stretches(healthy, int(0.8 * most))
        kept |= stretches(healthy & (self.tasks == self.tasks.max()), most // 10)
        for labelled in (self.faulty, self.weights > 1):
            ends = np.flatnonzero(labelled & ~np.r_[labelled[1:], False]) + 1
            for end in ends[-(most // 4 // LABEL_TAIL) :]:
                kept[max(end - LABEL_TAIL - LEAD_IN, 0) : end] = True
        return Rows(*(getattr(self, field.name)[kept] for field in fields(self)))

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


def stretches(rows: Mask, most: int) -> Mask:
    """Evenly spread stretches, `most` rows in all, out of those that hold any of `rows`."""
    stretch = np.arange(len(rows)) // STRETCH
    candidates = np.unique(stretch[rows])
    chosen = np.linspace(0, len(candidates) - 1, min(len(candidates), most // STRETCH))
    return np.isin(stretch, candidates[chosen.astype(int)])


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
    while len(waiting) and len(groups) < MOST_COHORTS:
        rows, n = teaches[:, waiting[0]], counts[waiting[0]]
        late = np.cumsum(rows)[first[waiting]] - 1
        shared = teaches[rows][:, waiting].sum(axis=0)
        joins = shared >= FEWEST_VALUES
        if len(groups) < MOST_COHORTS - 1:  # the last takes whatever it can
            joins &= (late <= max(0.05 * n, min(10, 0.2 * n))) & (shared >= 0.5 * n)
        members = np.sort(waiting[joins])
        shown = teaches[:, members].any(axis=1) & allowed[:, members].all(axis=1)
        groups.append((members, np.asarray(shown)))
        waiting = waiting[~joins]
    return groups
