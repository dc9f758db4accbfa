"""Readings as arrays, and the bytes of a chunk of them. docs/storage.md describes the two formats."""

from collections.abc import Sequence
from compression import zstd
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import Any, Self

import numpy as np

from faultwatch.app.arrays import Floats
from faultwatch.app.times import Times

PLAIN, PACKED = b"\0", b"\1"
_POWERS: Floats = np.array([float(10**n) for n in range(16)])
_OPTIONS: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.checksum_flag: 1,
}
_SAMPLE = 24  # the values of a column that its number of decimals is chosen by


@dataclass(slots=True)
class Rows:
    """One asset's readings in time order. NaN is a missing value, or no score."""

    times: Times
    values: Floats  # (readings, slots)
    scores: Floats
    models: Floats

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, which: Any) -> Rows:
        return Rows(self.times[which], self.values[which], self.scores[which], self.models[which])

    @classmethod
    def empty(cls, width: int) -> Self:
        return cls(np.empty(0, np.int64), np.empty((0, width)), np.empty(0), np.empty(0))

    @classmethod
    def join(cls, parts: Sequence[Rows]) -> Self:
        return cls(*(np.concatenate([getattr(p, name) for p in parts]) for name in cls.__slots__))


def plain(rows: Rows) -> bytes:
    """For the few newest readings, which are soon packed with others."""
    return PLAIN + _table(rows).astype("<f8", copy=False).tobytes()


def packed(rows: Rows) -> bytes:
    """Sensors send decimals, which are small integers in disguise. So each value is stored as an
    integer's step from the one before, and as the bits in which that falls short of it: mostly none."""
    columns = np.ascontiguousarray(_table(rows).T[1:])
    decimals = _decimals(columns)
    integers = np.vstack([rows.times, _integers(columns, _POWERS[decimals, None])])
    integers[1:][decimals < 0] = 0
    shortfall = columns.view(np.int64) ^ (integers[1:] / _POWERS[decimals, None]).view(np.int64)
    inexact = shortfall.any(axis=1)

    steps = np.diff(integers, prepend=0)
    words = np.vstack([(steps << 1) ^ (steps >> 63), shortfall[inexact]]).astype("<i8", copy=False)
    # Bytes of the same significance go together, and those that are zero throughout are left out.
    kept = np.bitwise_or.reduce(words[:, 1:], axis=1).view(np.uint8).reshape(-1, 8) > 0
    planes = words[:, 1:, None].view(np.uint8).transpose(0, 2, 1)[kept]
    header = (
        np.uint16(len(columns)).astype("<u2"),
        decimals.astype("i1"),
        inexact,
        kept,
        words[:, 0],
    )
    compressor = zstd.ZstdCompressor(options=_OPTIONS)
    parts = [compressor.compress(b"".join(part.tobytes() for part in header))]
    for start in range(0, len(planes), step := max(len(planes) // 32, 1)):
        # A block for each plane, so that each gets a Huffman code of its own.
        plane = planes[start : start + step].tobytes()
        parts.append(compressor.compress(plane, compressor.FLUSH_BLOCK))
    return b"".join([PACKED, *parts, compressor.flush()])


def decode(chunks: Sequence[tuple[int, bytes]], width: int) -> Rows:
    """Chunks in time order, each with its number of readings. Older ones may have fewer sensors."""
    table, row = np.full((sum(count for count, _ in chunks), 3 + width), np.nan), 0
    for size, group in groupby(chunks, lambda c: (len(c[1]) - 1) // c[0] * (c[1][:1] == PLAIN)):
        if size:
            parts = [np.frombuffer(b"".join(c[1][1:] for c in group), "<f8").reshape(-1, size // 8)]
        else:
            parts = [_unpacked(*chunk) for chunk in group]
        for part in parts:
            table[row : row + len(part), : part.shape[1]] = part
            row += len(part)
    times, scores, models = (np.ascontiguousarray(column) for column in table[:, :3].T)
    return Rows(times.view(np.int64), np.ascontiguousarray(table[:, 3:]), scores, models)


def times(count: int, data: bytes) -> Times:
    table = (
        np.frombuffer(data[1:], "<f8").reshape(count, -1)
        if data[:1] == PLAIN
        else _unpacked(count, data)
    )
    return table[:, 0].copy().view(np.int64)


def _table(rows: Rows) -> Floats:
    """A row for each reading: the bits of its time, its score, its model and its values."""
    table = np.empty((len(rows), 3 + rows.values.shape[1]))
    table.view(np.int64)[:, 0] = rows.times
    table[:, 1], table[:, 2], table[:, 3:] = rows.scores, rows.models, rows.values
    return table


def _integers(values: Floats, powers: Floats) -> Times:
    """0 for a value that no integer stands for."""
    with np.errstate(all="ignore"):
        scaled = np.rint(values * powers)
    scaled[~(np.abs(scaled) < 2**53)] = 0
    return scaled.astype(np.int64)


def _decimals(columns: Floats) -> Times:
    """For each column, the fewest that hold most of its values exactly. -1 if no number does."""
    sample = columns[:, :: max(columns.shape[1] // _SAMPLE, 1)]
    if (gaps := np.isnan(sample).any(axis=1)).any():  # a slow sensor's values go to the front
        order = np.argsort(np.isnan(columns[gaps]), axis=1, kind="stable")[:, : sample.shape[1]]
        sample = sample.copy()
        sample[gaps] = np.take_along_axis(columns[gaps], order, axis=1)
    powers = _POWERS[:, None, None]
    exact = (_integers(sample, powers) / powers == sample).sum(axis=2)
    best = (exact >= 0.9 * exact.max(axis=0)).argmax(axis=0)
    return np.where(2 * exact.max(axis=0) > (sample == sample).sum(axis=1), best, -1)


# A late reading, or a page after a page, reads the same chunk several times.
@lru_cache(8)
def _unpacked(count: int, data: bytes) -> Floats:
    if data[:1] != PACKED:
        raise ValueError("These readings are stored in the format of a newer release.")
    content, at = zstd.decompress(data[1:]), 0

    def take(kind: str, length: int) -> np.ndarray:
        nonlocal at
        found = np.frombuffer(content, kind, length, at)
        at += found.nbytes
        return found

    width = int(take("<u2", 1)[0])
    decimals, inexact = take("i1", width), take("?", width)
    words = np.zeros((1 + width + inexact.sum(), count), "<i8")
    kept, words[:, 0] = take("?", 8 * len(words)).reshape(-1, 8), take("<i8", len(words))
    planes = take("u1", kept.sum() * (count - 1)).reshape(kept.sum(), count - 1)
    words[:, 1:, None].view(np.uint8).transpose(0, 2, 1)[kept] = planes

    steps = words[: 1 + width]
    table = ((steps.view("<u8") >> 1).view("<i8") ^ -(steps & 1)).cumsum(axis=1)
    table[1:] = (table[1:] / _POWERS[decimals, None]).view(np.int64)
    table[1:][inexact] ^= words[1 + width :]
    return table.view(np.float64).T
