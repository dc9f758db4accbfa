"""Array types and helpers."""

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


def plain(*arrays: Any) -> tuple[Any, ...]:
    """Contiguous and writable, so that a loop is compiled for one kind of array only."""
    return tuple([array if array.flags.carray else array.copy() for array in arrays])


def spread_evenly(count: int, most: int) -> Index:
    """At most `most` of the numbers under `count`, evenly spaced."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)


def runs(mask: Mask) -> list[Index]:
    """The row numbers of each unbroken stretch of `mask`."""
    rows = np.flatnonzero(mask)
    return np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1) if len(rows) else []
