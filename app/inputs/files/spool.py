"""Records in a temporary file, sorted there so that memory does not grow with the input."""

from collections.abc import Iterator
from tempfile import SpooledTemporaryFile
from typing import IO

import numpy as np
from numpy.typing import NDArray

Records = NDArray[np.void]

BLOCK_BYTES = 4 * 2**20
SAMPLES_PER_RUN = 32


def record_type(width: int) -> np.dtype[np.void]:
    """One data row. `series` is 0 throughout a wide file, and `label` is 0 for healthy."""
    return np.dtype(
        [
            ("time", "i8"),
            ("line", "i8"),
            ("series", "i4"),
            ("label", "i4"),
            ("values", "f8", (width,)),
        ]
    )


class Spool:
    """Runs of records, each sorted by time."""

    def __init__(self, width: int) -> None:
        self.dtype = record_type(width)
        self._file: IO[bytes] = SpooledTemporaryFile(BLOCK_BYTES)  # noqa: SIM115
        self._runs: list[tuple[int, int]] = []
        self._size = 0
        self._samples: list[NDArray[np.int64]] = []

    def close(self) -> None:
        self._file.close()

    def add(self, records: Records) -> None:
        if not len(records):
            return
        records = records[np.argsort(records["time"], kind="stable")]
        self._file.seek(self._size * self.dtype.itemsize)
        self._file.write(records.tobytes())
        self._runs.append((self._size, len(records)))
        self._size += len(records)
        # Runs are sampled at staggered places, or a shuffled file's samples would bunch.
        stride = -(-len(records) // SAMPLES_PER_RUN)
        self._samples.append(records["time"][len(self._runs) * 7919 % stride :: stride].copy())

    def runs(self) -> Iterator[Records]:
        """The runs as they were added."""
        for start, count in self._runs:
            yield self._read(start, count)

    def blocks(self) -> Iterator[Records]:
        """All records by time, series and line. Equal times are never in different blocks."""
        if not self._runs:
            return
        samples = np.sort(np.concatenate(self._samples))
        step = max(1, len(samples) * BLOCK_BYTES // (self._size * self.dtype.itemsize))
        edges = np.append(np.unique(samples[step::step]), np.iinfo(np.int64).max)
        cuts = np.array([[0, *np.searchsorted(run["time"], edges)] for run in self.runs()])
        for block in range(len(edges)):
            parts = [
                self._read(start + low, high - low)
                for (start, _), (low, high) in zip(
                    self._runs, cuts[:, block : block + 2].tolist(), strict=True
                )
                if high > low
            ]
            if parts:
                records = np.concatenate(parts)
                yield records[np.lexsort((records["line"], records["series"], records["time"]))]

    def _read(self, start: int, count: int) -> Records:
        self._file.seek(start * self.dtype.itemsize)
        return np.frombuffer(self._file.read(count * self.dtype.itemsize), self.dtype)


def starts(*keys: NDArray[np.int64]) -> NDArray[np.intp]:
    """Where each stretch of equal keys begins."""
    changed = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    return np.flatnonzero(np.append(True, changed))
