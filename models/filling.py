"""Nearest-neighbour estimates for the sensors that a row predates."""

import numpy as np

from faultwatch.models.kernels import Array, Index, squared_distances

_CELLS = 1 << 20  # distances held at once


def nearest(rows: Array, candidates: Array) -> Index:
    """For each row, the index of the closest candidate."""
    step = max(1, _CELLS // len(candidates))
    found = np.empty(len(rows), dtype=np.intp)
    for start in range(0, len(rows), step):
        chunk = slice(start, start + step)
        found[chunk] = squared_distances(rows[chunk], candidates).argmin(axis=1)
    return found


def fill_nearest(X: Array) -> Array:
    """Gives each NaN the value in the nearest row that has one.

    Sensors are filled from the one with most values to the one with fewest, and distance is
    measured, unscaled, in those that come before. A sensor with no values stays NaN.
    """
    filled = X.copy()
    known = ~np.isnan(X)
    counts = known.sum(axis=0)
    for count in np.unique(counts[(counts > 0) & (counts < len(X))])[::-1]:
        older = filled[:, counts > count]
        sources: dict[bytes, Index] = {}  # sensors added together share one search
        for sensor in np.flatnonzero(counts == count):
            has = known[:, sensor]
            if (key := has.tobytes()) not in sources:
                sources[key] = nearest(older[~has], older[has])
            filled[~has, sensor] = X[has, sensor][sources[key]]
    return filled


def fill_gaps(Z: Array, donors: int = 512) -> Array:
    """Fills scattered NaN from the nearest of a few complete rows, or failing those with zero.

    Unlike `fill_nearest` its cost is linear in the rows, whatever they lack.
    """
    missing = np.isnan(Z)
    incomplete = np.flatnonzero(missing.any(axis=1))
    if not len(incomplete):
        return Z
    lacking = missing.sum(axis=1)
    fullest = np.flatnonzero(lacking <= np.partition(lacking, len(Z) // 10)[len(Z) // 10])
    pool = np.nan_to_num(Z[fullest[:: len(fullest) // donors + 1]])
    filled, tame = np.nan_to_num(Z), np.clip(pool, -1e3, 1e3)
    for rows in np.array_split(incomplete, len(incomplete) // 2048 + 1):
        distances = ~missing[rows] @ np.square(tame).T - 2 * filled[rows] @ tame.T
        filled[rows] = np.where(missing[rows], pool[distances.argmin(axis=1)], Z[rows])
    return filled
