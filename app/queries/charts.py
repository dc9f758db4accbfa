"""Readings reduced for drawing: the lowest and highest value in each slice of time."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from faultwatch.app.arrays import Flags, Floats
from faultwatch.app.assets.records import Asset
from faultwatch.app.db import rows as stored
from faultwatch.app.db import summaries
from faultwatch.app.db.database import Tx
from faultwatch.app.db.rows import Rows
from faultwatch.app.times import Times

# The most raw readings that one chart decodes to sharpen its summaries: by rows, and by cells.
RAW_ROWS = 150_000
RAW_CELLS = 4_000_000
# Summaries are read this many cells at a time, and only the wanted sensors are kept.
PAGE_CELLS = 100_000
# A pause is a gap when it is this many times as long as the pauses around it.
GAP = 5
_NEIGHBOURS = np.arange(-4, 5)


@dataclass(slots=True)
class Pieces:
    """Stretches of time that do not overlap: single readings, or blocks of them."""

    first: Times
    last: Times
    lows: Floats  # (pieces, series), NaN where a series has no value
    highs: Floats

    def __getitem__(self, which: Any) -> Pieces:
        return Pieces(*(getattr(self, name)[which] for name in self.__slots__))

    @classmethod
    def of_rows(cls, rows: Rows, slots: list[int]) -> Pieces:
        values = np.column_stack([rows.scores, rows.values[:, slots]])
        return cls(rows.times, rows.times, values, values)

    @classmethod
    def of_blocks(cls, blocks: summaries.Summaries, slots: list[int]) -> Pieces:
        lows, highs = (
            np.column_stack([blocks.scores, side[:, slots]]) for side in (blocks.lows, blocks.highs)
        )
        return cls(blocks.first_times, blocks.last_times, lows, highs)

    @classmethod
    def join(cls, parts: list[Pieces]) -> Pieces:
        whole = cls(*(np.concatenate([getattr(p, name) for p in parts]) for name in cls.__slots__))
        return whole[np.argsort(whole.first, kind="stable")]


def reduce(
    tx: Tx, asset: Asset, slots: list[int], start: int, end: int, buckets: int
) -> list[dict[str, Any]]:
    """The score's trace, then one for each slot. The score keeps only its highs."""
    step = (end - start) // buckets + 1
    pieces = _gather(tx, asset, slots, start, end, step)
    traces = [
        trace(pieces.first, pieces.last, low, high, start, step)
        for low, high in zip(pieces.lows.T, pieces.highs.T, strict=True)
    ]
    traces[0]["low"] = traces[0]["high"]
    return traces


def trace(
    first: Times, last: Times, lows: Floats, highs: Floats, start: int, step: int
) -> dict[str, Any]:
    """One point for each `step` that has values.

    A point's readings lie from `first` to `last`, in Unix milliseconds, and from `low` to `high`.
    `breaks` are the points that follow a gap.
    """
    present = ~(np.isnan(lows) | np.isnan(highs))
    first, last, lows, highs = first[present], last[present], lows[present], highs[present]
    if not len(first):
        return {"first": [], "last": [], "low": [], "high": [], "breaks": []}
    starts = np.flatnonzero(np.diff((first - start) // step, prepend=-1))
    ends = np.append(starts[1:], len(first)) - 1
    return {
        "first": first[starts] / 1000,
        "last": last[ends] / 1000,
        "low": np.minimum.reduceat(lows, starts),
        "high": np.maximum.reduceat(highs, starts),
        "breaks": np.flatnonzero(_follows_gap(first, last, step)[starts]),
    }


def _follows_gap(first: Times, last: Times, step: int) -> Flags:
    pauses = first[1:] - last[:-1]
    gaps = np.zeros(len(first), bool)
    if len(visible := np.flatnonzero(pauses > step)):
        around = np.pad(pauses, 4, mode="reflect")[visible[:, None] + 4 + _NEIGHBOURS]
        gaps[visible + 1] = pauses[visible] > GAP * np.median(around, axis=1)
    return gaps


def _gather(tx: Tx, asset: Asset, slots: list[int], start: int, end: int, step: int) -> Pieces:
    summarised = asset.state.summarised
    blocks = _blocks(tx, asset, slots, start, min(end, summarised))
    opened = _worth_opening(blocks, step, min(RAW_ROWS, RAW_CELLS // max(asset.width, 1)))
    opened |= (blocks.first < start) | (blocks.last > end)
    runs = np.flatnonzero(np.diff(opened, prepend=False, append=False)).reshape(-1, 2)
    spans = [(int(blocks.first[a]), int(blocks.last[b - 1])) for a, b in runs]
    parts = [blocks[~opened]]
    size = max(5 * PAGE_CELLS // max(asset.width, 50), 1)
    for first, last in [*spans, (summarised + 1, end)]:
        pages = stored.pages(tx, asset.id, asset.width, max(first, start), min(last, end), size)
        parts += [Pieces.of_rows(page, slots) for page in pages]
    return Pieces.join(parts)


def _blocks(tx: Tx, asset: Asset, slots: list[int], start: int, end: int) -> Pieces:
    keys = summaries.ends(tx, asset.id, start, end)[:-1]
    size = max(PAGE_CELLS // max(asset.width, 1), 1)
    parts = [Pieces.of_rows(Rows.empty(asset.width), slots)]
    for last in [*keys[size::size], end] if start <= end else []:
        blocks = summaries.read(tx, asset.id, asset.width, start, last)
        parts.append(Pieces.of_blocks(blocks, slots))
        start = last + 1
    return Pieces.join(parts)


def _worth_opening(blocks: Pieces, step: int, rows: int) -> Flags:
    """Blocks that are wider than a bucket. If they are too many, those likeliest to hide a gap."""
    lengths = blocks.last - blocks.first
    wide = lengths > step
    affordable = rows // summaries.CHUNK
    if wide.sum() > affordable:
        wide &= lengths > np.median(lengths) + step
        wide[np.argsort(-lengths)[affordable:]] = False
    return wide
