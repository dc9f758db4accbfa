"""Feeding a file to an asset in step with its training: what `import` and `backtest` share."""

from collections.abc import Callable, Iterator

import numpy as np

from faultwatch.app.inputs.files import Chunk, Table

PART_CELLS = 100_000


def parts(table: Table, room: Callable[[], int | None]) -> Iterator[Chunk]:
    """The file's readings in order. `room` says how many may go before the next pause, if any."""
    for chunk in table.chunks(max(PART_CELLS // len(table.sensors), 1)):
        start = 0
        while start < len(chunk.times):
            yield chunk[start : (start := start + (room() or len(chunk.times)))]


def runs(times: np.ndarray, labels: np.ndarray) -> Iterator[tuple[int, int, str | None]]:
    """Each run of one label, as its first time, its last time and the label."""
    starts = [0, *(np.flatnonzero(labels[1:] != labels[:-1]) + 1).tolist()]
    for start, end in zip(starts, [*starts[1:], len(labels)], strict=True):
        yield int(times[start]), int(times[end - 1]), labels[start]
