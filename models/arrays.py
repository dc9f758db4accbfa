"""Array types and helpers.

Readings are (rows, sensors). When many assets are scored in one pass they are (rows, assets,
sensors), and each of a model's arrays has a leading axis over the assets (`stack`). The scoring
code is the same for both.
"""

from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Index = NDArray[np.intp]


def stack(parts: Sequence[Any]) -> Any:
    """Joins dataclasses of arrays along a new first axis. Smaller arrays are padded with zeros."""
    first = parts[0]
    if is_dataclass(first):
        kind: Any = type(first)
        return kind(*(stack([getattr(part, f.name) for part in parts]) for f in fields(first)))
    if isinstance(first, list):
        return list(parts)
    if not isinstance(first, np.ndarray) or all(part.shape == first.shape for part in parts):
        return np.array(parts)
    joined = np.zeros((len(parts), *np.max([part.shape for part in parts], axis=0)), first.dtype)
    for place, part in zip(joined, parts, strict=True):
        place[tuple(map(slice, part.shape))] = part
    return joined


def product(rows: Array, matrix: Array) -> Array:
    """`rows @ matrix`, where each asset has its own matrix."""
    return (rows.swapaxes(0, -2) @ matrix).swapaxes(0, -2)


def pick(rows: Any, columns: Index) -> Any:
    """`rows[:, columns]`, where each asset has its own columns."""
    if rows.ndim == 2:
        return rows[:, columns]
    assets = np.arange(len(columns)).reshape(-1, *[1] * (columns.ndim - 1))
    return rows[:, assets, columns]


def moving_mean(rows: Array, span: int) -> Array:
    """The mean of every `span` rows, a power of two. The result is `span` − 1 rows shorter.

    Sums are built by doubling. A running total would lose its digits after one huge value.
    """
    width = 1
    while width < span:
        rows = rows[width:] + rows[:-width]
        width *= 2
    return rows / span


def moving_median(rows: Array) -> Array:
    """The median of every five rows, which removes spikes of one or two readings."""
    lower, upper = np.minimum(rows[:-2], rows[1:-1]), np.maximum(rows[:-2], rows[1:-1])
    # The middle two of the four earlier rows bound the median.
    a, b = np.maximum(lower[:-2], lower[2:]), np.minimum(upper[:-2], upper[2:])
    return np.minimum(np.maximum(rows[4:], np.minimum(a, b)), np.maximum(a, b))


def spread_evenly(count: int, most: int) -> Index:
    """At most `most` of the numbers under `count`, evenly spaced."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)


def runs(mask: Mask) -> list[Index]:
    """The row numbers of each unbroken stretch of `mask`."""
    rows = np.flatnonzero(mask)
    return np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1) if len(rows) else []
