"""Sets of time ranges. Both ends are included."""

from collections.abc import Iterable

import numpy as np

from faultwatch.app.arrays import Flags
from faultwatch.app.times import EARLIEST, LATEST, Times

Span = tuple[int, int]


def union(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(span for span in spans if span[0] <= span[1]):
        if merged and start <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged


def without(spans: Iterable[Span], holes: Iterable[Span]) -> list[Span]:
    return _complement([*_complement(spans), *holes])


def cover(spans: Iterable[Span], times: Times) -> Flags:
    edges = np.array([(start, end + 1) for start, end in union(spans)], np.int64).ravel()
    return edges.searchsorted(times, "right") % 2 == 1


def _complement(spans: Iterable[Span]) -> list[Span]:
    merged = union(spans)
    starts = [EARLIEST, *(end + 1 for _, end in merged)]
    ends = [*(start - 1 for start, _ in merged), LATEST]
    return union(zip(starts, ends, strict=True))
