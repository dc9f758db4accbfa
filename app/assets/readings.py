"""Writing an asset's readings, so that its counts stay true and its newest are packed in time.

The asset is locked, and is saved afterwards.
"""

import numpy as np

from faultwatch.app.assets.records import Asset
from faultwatch.app.db import rows as stored
from faultwatch.app.db import summaries
from faultwatch.app.db.database import Tx
from faultwatch.app.db.rows import CHUNK, Record, Rows
from faultwatch.app.times import EARLIEST, LATEST


def append(tx: Tx, asset: Asset, rows: Rows) -> list[Record]:
    """Readings that are later than all the others. Returns what the caller is to insert."""
    _count(asset, rows, len(rows))
    asset.state.unsummarised += len(rows)
    if asset.state.unsummarised < CHUNK:
        return stored.records(asset.id, rows, pack=False)
    return _pack(tx, asset, rows)


def overwrite(tx: Tx, asset: Asset, rows: Rows) -> None:
    """Readings at any times. They replace those that are stored for the same times."""
    state = asset.state
    old = int(rows.times.searchsorted(state.summarised, "right"))
    for part, pack in ((rows[:old], True), (rows[old:], False)):
        if not len(part):
            continue
        # Taking in the next chunk keeps a single late reading from making one of its own.
        start, end = part.times.item(0), part.times.item(-1)
        span = stored.extent(
            tx, asset.id, start, summaries.chunk_end(tx, asset.id, end) if pack else end
        )
        known = stored.read(tx, asset.id, asset.width, *span)
        both = Rows.join([known[~np.isin(known.times, part.times)], part])
        stored.remove(tx, asset.id, *span)
        stored.insert(
            tx, stored.records(asset.id, both[np.argsort(both.times, kind="stable")], pack)
        )
        _count(asset, part, len(both) - len(known))
        state.unsummarised += 0 if pack else len(both) - len(known)
    if state.unsummarised >= CHUNK:
        stored.insert(tx, _pack(tx, asset, Rows.empty(asset.width)))


def erase(tx: Tx, asset: Asset, start: int, end: int) -> int:
    """Returns how many there were. Only the chunks at the two ends are unpacked."""
    state, (first, last) = asset.state, stored.extent(tx, asset.id, start, end)
    before = stored.read(tx, asset.id, asset.width, first, start - 1)
    after = stored.read(tx, asset.id, asset.width, end + 1, last)
    newest = stored.read(tx, asset.id, asset.width, max(first, state.summarised + 1), last)
    readings, samples = summaries.totals(tx, asset.id, asset.width, first, last)
    for rows, sign in ((newest, 1), (before, -1), (after, -1)):
        readings, samples = (
            readings + sign * len(rows),
            samples + sign * (rows.values == rows.values).sum(axis=0),
        )
    if not readings:
        return 0
    stored.remove(tx, asset.id, first, last)
    for rows in (before, after):
        stored.insert(
            tx, stored.records(asset.id, rows, bool((rows.times <= state.summarised).any()))
        )

    asset.readings -= readings
    state.samples = (np.array(state.samples) - samples).tolist()
    ends = [stored.read(tx, asset.id, asset.width, limit=1, newest=side) for side in (False, True)]
    asset.first_time, asset.last_time = (int(r.times[0]) if len(r) else None for r in ends)
    asset.score = next((float(score) for score in ends[1].scores if score == score), None)
    mark = EARLIEST - 1 if asset.last_time is None else asset.last_time
    state.settled = min(state.settled, mark)
    state.scanned = min(state.scanned or mark, mark) if asset.readings else None
    state.summarised = summaries.newest(tx, asset.id)
    state.unsummarised = stored.count(tx, asset.id, state.summarised + 1, LATEST)
    return readings


def _count(asset: Asset, rows: Rows, added: int) -> None:
    first, last = rows.times.item(0), rows.times.item(-1)
    known = asset.span if asset.readings else (first, last)
    asset.first_time, asset.last_time = min(known[0], first), max(known[1], last)
    asset.readings += added


def _pack(tx: Tx, asset: Asset, later: Rows) -> list[Record]:
    """Take the plain chunks out, and return them packed with these later readings."""
    state, rows = asset.state, later
    if state.unsummarised > len(later):
        rows = Rows.join([stored.read(tx, asset.id, asset.width, state.summarised + 1), later])
        stored.remove(tx, asset.id, state.summarised + 1, LATEST)
    state.summarised, state.unsummarised = rows.times.item(-1), 0
    return stored.records(asset.id, rows, pack=True)
