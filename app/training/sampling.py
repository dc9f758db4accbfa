"""A bounded sample of a long history, in unbroken stretches that keep its rare regimes."""

import numpy as np

from faultwatch.app import spans
from faultwatch.app.assets.records import Asset
from faultwatch.app.db import summaries
from faultwatch.app.db.database import Tx
from faultwatch.app.db.summaries import Summaries
from faultwatch.app.spans import Span
from faultwatch.app.times import LATEST
from faultwatch.models.preprocessing.sampling import pick_blocks

# At most this many summaries are weighed, so that the cost stops growing with the history.
CANDIDATES = 3000


def sample(tx: Tx, asset: Asset, wanted: list[Span], readings: int) -> list[Span]:
    """Parts of `wanted` that hold about this many readings, or all of it if that is fewer."""
    wanted = spans.union(wanted)
    blocks = survey(tx, asset, wanted)
    if blocks.readings.sum() <= readings:
        return wanted
    count = max(int(readings / blocks.readings.mean()), 2)
    chosen = pick_blocks(blocks.lows, blocks.highs, count)
    # Reaching back a little joins neighbours into one stretch.
    starts = blocks.first_times - (blocks.last_times - blocks.first_times) // 32
    picked = [(int(starts[i]), int(blocks.last_times[i])) for i in chosen]
    picked.append((asset.state.summarised + 1, wanted[-1][1]))
    return spans.without(wanted, spans.without(wanted, picked))


def survey(tx: Tx, asset: Asset, wanted: list[Span]) -> Summaries:
    """The summaries that touch these ranges, thinned evenly where there are very many."""
    start, end = (wanted[0][0], wanted[-1][1]) if wanted else (LATEST + 1, LATEST + 1)
    blocks = summaries.read(tx, asset.id, asset.width, start, end, CANDIDATES)
    starts, ends = np.array(wanted, np.int64).reshape(-1, 2).T
    following = np.minimum(ends.searchsorted(blocks.first_times), len(ends) - 1)
    return blocks[starts[following] <= blocks.last_times]
