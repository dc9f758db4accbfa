"""Brings a conditioner to how it stood at some past time, from stored readings and summaries."""

import numpy as np

from faultwatch.app.arrays import Flags, Floats
from faultwatch.app.assets.records import Asset
from faultwatch.app.db import rows as stored
from faultwatch.app.db import summaries
from faultwatch.app.db.database import Tx
from faultwatch.app.db.rows import Rows
from faultwatch.app.scoring import conditioning as c
from faultwatch.app.scoring import scans
from faultwatch.app.scoring.conditioning import FROZEN_RUNS, SensorRules
from faultwatch.app.scoring.profiles import LONGEST_RUN
from faultwatch.app.times import EARLIEST

# How far back to look for a slow sensor's last value, in chunks: first a little, then a lot.
LOOK_BACK = (2, 256)


def lead_in(
    tx: Tx, asset: Asset, rules: SensorRules, before: int, readings: int
) -> tuple[Floats, Rows]:
    """At least this many scans from just before `before`, and the conditioner's memory as they began."""
    wanted = readings + FROZEN_RUNS * LONGEST_RUN
    lead = scans.before(tx, asset.id, asset.width, before, wanted, rules.scan_interval)
    memory = rules.blank_memory()
    memory[c.RAILED, asset.state.slots("stuck")] = 1
    if len(lead) < wanted:
        return memory, rules.scans(lead).rows

    start = int(lead.times[0])
    missing = np.isnan(lead.values[0]) & rules.in_use & (np.array(asset.state.samples) > 0)
    frozen = rules.can_freeze & ~(np.fmax.reduce(lead.values) > np.fmin.reduce(lead.values))
    if not (missing.any() or frozen.any() or rules.running):
        return memory, rules.scans(lead).rows

    for limit in LOOK_BACK:
        blocks = summaries.before(tx, asset.id, asset.width, start, limit)
        if len(blocks) < limit or _reaches_far_enough(blocks, rules, missing, start):
            break
    if len(blocks):
        _carry(tx, asset, rules, memory, blocks)
    since = int(blocks.last_times[-1]) + 1 if len(blocks) else EARLIEST
    lead = Rows.join([stored.read(tx, asset.id, asset.width, since, start - 1), lead])
    return memory, rules.scans(lead).rows


def _reaches_far_enough(
    blocks: summaries.Summaries, rules: SensorRules, missing: Flags, start: int
) -> bool:
    unseen = blocks.samples.sum(axis=0) == 0
    reach = start - blocks.first_times[0]
    if rules.running and (unseen[rules.running[0]] or reach < rules.running[2]):
        return False
    return not (unseen & missing).any()


def _carry(
    tx: Tx, asset: Asset, rules: SensorRules, memory: Floats, blocks: summaries.Summaries
) -> None:
    """Set the memory to how it stood at the end of these chunks."""
    slots = np.arange(asset.width)
    latest = ((blocks.samples > 0) * np.arange(len(blocks))[:, None]).max(axis=0)
    last = memory[c.LAST] = blocks.final_values[latest, slots]
    memory[c.TIME] = blocks.last_times[-1]
    memory[c.LAST_TIME] = memory[c.HEARD] = np.nan_to_num(
        blocks.final_times[latest, slots], nan=-np.inf
    )
    level = (blocks.samples == 0) | ((blocks.lows == last) & (blocks.highs == last))
    unbroken = np.logical_and.accumulate(level[::-1])[::-1]
    memory[c.REPEATS] = (
        np.maximum((blocks.samples * unbroken).sum(axis=0) - 1, 0) * rules.can_freeze
    )

    if rules.running and len(
        stops := np.flatnonzero(blocks.lows[:, rules.running[0]] <= rules.running[1])
    ):
        span = int(blocks.first_times[stops[-1]]), int(blocks.last_times[stops[-1]])
        rows = stored.read(tx, asset.id, asset.width, *span)
        memory[c.STOPPED_AT] = rows.times[
            rows.values[:, rules.running[0]] <= rules.running[1]
        ].max()
