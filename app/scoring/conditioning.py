"""From raw readings to what a model may see: held values, without dead or frozen instruments."""

from dataclasses import dataclass

import numpy as np

from faultwatch.app.arrays import Flags, Floats
from faultwatch.app.assets.records import Asset
from faultwatch.app.db import rows as stored
from faultwatch.app.db import summaries
from faultwatch.app.db.database import Tx
from faultwatch.app.db.rows import Rows
from faultwatch.app.scoring.profiles import HOLD_INTERVALS, LONGEST_RUN, Profile
from faultwatch.app.times import EARLIEST, SECOND, Times
from faultwatch.models.preprocessing.signals import is_multiple

# In multiples of the longest run that the sensor showed when healthy: after this many equal
# samples the score leaves it out, and after this many it is stuck.
FROZEN_RUNS = 4
STUCK_RUNS = 20
STUCK_SAMPLES = 30
# By default a shorter dropout is not worth an alarm.
SILENT_FLOOR = 30 * SECOND
# How far back to look for a slow sensor's last value, in blocks: first a little, then a lot.
LOOK_BACK = (4, 512)


@dataclass(slots=True)
class Conditioned:
    """Each mask is None where it would be the same, and unremarkable, for every reading."""

    values: Floats  # NaN where the score must leave the sensor out
    running: Flags | None = None
    # (readings, slots): where the condition sets in, and where it is over.
    silent: tuple[Flags, Flags] | None = None
    stuck: tuple[Flags, Flags] | None = None


class SensorRules:
    """An asset's settings and its model's profile, as arrays by slot."""

    def __init__(self, asset: Asset, profile: Profile | None) -> None:
        def by_slot(name: str) -> Floats:
            known = getattr(profile, name) if profile else []
            return np.append(known, np.full(asset.width - len(known), np.nan))

        self.interval = profile.interval if profile else float(SECOND)
        self.in_use = np.array([sensor.in_use for sensor in asset.sensors], bool)
        self.all_in_use = bool(self.in_use.all())
        chosen = np.array([sensor.max_age for sensor in asset.sensors], float) * SECOND
        usual = by_slot("max_age")
        self.max_age = np.nan_to_num(
            np.where(np.isnan(chosen), usual, chosen), nan=HOLD_INTERVALS * self.interval
        )
        # A name seen a few times has no profile, and never alarms.
        silent_after = np.where(np.isnan(chosen), np.maximum(usual, SILENT_FLOOR), chosen)
        self.silent_after = np.where(self.in_use, np.nan_to_num(silent_after, nan=np.inf), np.inf)

        monitored = [s.in_use and s.role == "monitored" for s in asset.sensors]
        longest = np.where(monitored, by_slot("longest_run"), np.nan)
        self.can_freeze = ~np.isnan(longest)
        self.frozen_after = FROZEN_RUNS * longest
        self.stuck_after = np.maximum(STUCK_RUNS * longest, STUCK_SAMPLES)
        self.low, self.high = by_slot("low"), by_slot("high")
        self.rounding = by_slot("fine_rounding"), by_slot("coarse_rounding")

        when = asset.settings.running_when
        switch = asset.sensor(when.sensor) if when else None
        self.running = (switch.slot, when.above, when.settle * SECOND) if when and switch else None


@dataclass(slots=True)
class Conditioner:
    """Each sensor's last value. Arrays are replaced and never changed, so a copy is cheap."""

    rules: SensorRules
    time: float
    last: Floats
    # A scalar stands for every sensor: the usual case, and the quickest.
    last_times: Floats | float
    heard: Floats | float  # like `last_times`, but a pause of the whole asset is forgiven
    repeats: Floats | None = None
    stopped_at: float = -np.inf

    def advance(self, times: Times, raw: Floats) -> Conditioned:
        result = Conditioned(raw)
        missing = raw != raw
        held = raw
        if np.count_nonzero(missing):
            held = self._hold(times, raw, ~missing, result)
        else:
            self.last_times = self.heard = float(times[-1])
        self.time = float(times[-1])

        previous = self.last if len(raw) == 1 else np.vstack([self.last, held[:-1]])
        same = raw == previous
        repeating = np.count_nonzero(same) and (same & self.rules.can_freeze).any()
        if repeating or self.repeats is not None or held is not raw:
            self._count_repeats(held, same, ~missing & ~same, result)
        self.last = held[-1].copy()

        if self.rules.running:
            slot, above, settle = self.rules.running
            off = held[:, slot] <= above
            stops = np.maximum.accumulate(np.where(off, times, self.stopped_at))
            self.stopped_at = float(stops[-1])
            result.running = ~off & (times - stops > settle)
        if not self.rules.all_in_use:
            result.values = np.where(self.rules.in_use, result.values, np.nan)
        return result

    def _hold(self, times: Times, raw: Floats, present: Flags, result: Conditioned) -> Floats:
        now = times[:, None].astype(float)
        source = np.maximum.accumulate(present * np.arange(1, len(raw) + 1)[:, None])
        held = np.vstack([self.last, raw])[source, np.arange(raw.shape[1])]
        last_times = np.maximum.accumulate(np.where(present, now, self.last_times))
        pause = np.diff(now, axis=0, prepend=self.time) > self.rules.silent_after
        heard = np.maximum.accumulate(np.where(present | pause, now, self.heard))
        self.last_times, self.heard = last_times[-1].copy(), heard[-1].copy()
        age = now - last_times
        result.values = np.where(age > self.rules.max_age, np.nan, held)
        overdue = (now - heard > self.rules.silent_after) & (held == held)
        result.silent = overdue, age <= self.rules.silent_after
        return held

    def _count_repeats(self, held: Floats, same: Flags, moved: Flags, result: Conditioned) -> None:
        rules = self.rules
        # When most sensors have lost digits, a repeat that the rounding explains is no freeze.
        fine, coarse = (is_multiple(held, step) for step in rules.rounding)
        rounded = 2 * fine.sum(axis=1, keepdims=True) > np.isfinite(rules.rounding[0]).sum()
        total = (same & rules.can_freeze & ~(rounded & coarse)).cumsum(axis=0) + (
            0.0 if self.repeats is None else self.repeats
        )
        repeats = total - np.maximum.accumulate(total * moved)
        self.repeats = repeats[-1].copy() if repeats[-1].any() else None
        # A value pinned outside its usual range is news about the machine, and stays in the score.
        frozen = (repeats >= rules.frozen_after - 1) & (held >= rules.low) & (held <= rules.high)
        result.stuck = frozen & (repeats >= rules.stuck_after), moved
        if frozen.any():
            rest = np.where(frozen, np.nan, result.values)
            something_left = (rest == rest)[:, rules.in_use].any(axis=1, keepdims=True)
            result.values = np.where(something_left, rest, result.values)


def lead_in(
    tx: Tx, asset: Asset, rules: SensorRules, before: int, readings: int
) -> tuple[Conditioner, Rows]:
    """At least `readings` readings from just before `before`, and the conditioner as they began."""
    wanted = readings + (FROZEN_RUNS * LONGEST_RUN if rules.can_freeze.any() else 0)
    lead = stored.read(tx, asset.id, asset.width, end=before - 1, limit=wanted, newest=True)
    never = np.full(asset.width, -np.inf)
    conditioner = Conditioner(rules, -np.inf, np.full(asset.width, np.nan), never, never)
    if len(lead) < wanted:
        return conditioner, lead

    start = int(lead.times[0])
    missing = np.isnan(lead.values[0]) & rules.in_use & (np.array(asset.state.samples) > 0)
    frozen = rules.can_freeze & ~(np.fmax.reduce(lead.values) > np.fmin.reduce(lead.values))
    if not (missing.any() or frozen.any() or rules.running):
        return conditioner, lead

    for limit in LOOK_BACK:
        blocks = summaries.before(tx, asset.id, asset.width, start, limit)
        if len(blocks) < limit or _reaches_far_enough(blocks, rules, missing, start):
            break
    if len(blocks):
        _carry(tx, asset, conditioner, blocks)
    since = int(blocks.last_times[-1]) + 1 if len(blocks) else EARLIEST
    return conditioner, Rows.join([stored.read(tx, asset.id, asset.width, since, start - 1), lead])


def _reaches_far_enough(
    blocks: summaries.Summaries, rules: SensorRules, missing: Flags, start: int
) -> bool:
    unseen = blocks.samples.sum(axis=0) == 0
    reach = start - blocks.first_times[0]
    if rules.running and (unseen[rules.running[0]] or reach < rules.running[2]):
        return False
    return not (unseen & missing).any()


def _carry(tx: Tx, asset: Asset, conditioner: Conditioner, blocks: summaries.Summaries) -> None:
    """Set the conditioner to how they stood at the end of these blocks."""
    slots = np.arange(asset.width)
    latest = ((blocks.samples > 0) * np.arange(len(blocks))[:, None]).max(axis=0)
    conditioner.time = float(blocks.last_times[-1])
    conditioner.last = blocks.final_values[latest, slots]
    conditioner.last_times = conditioner.heard = np.nan_to_num(
        blocks.final_times[latest, slots], nan=-np.inf
    )
    level = (blocks.samples == 0) | (
        (blocks.lows == conditioner.last) & (blocks.highs == conditioner.last)
    )
    unbroken = np.logical_and.accumulate(level[::-1])[::-1]
    conditioner.repeats = (
        np.maximum((blocks.samples * unbroken).sum(axis=0) - 1, 0) * conditioner.rules.can_freeze
    )

    if conditioner.rules.running:
        slot, above, _ = conditioner.rules.running
        stops = np.flatnonzero(blocks.lows[:, slot] <= above)
        if len(stops):
            block = stops[-1]
            span = int(blocks.first_times[block]), int(blocks.last_times[block])
            rows = stored.read(tx, asset.id, asset.width, *span)
            conditioner.stopped_at = float(
                rows.times[rows.values[:, slot] <= above].max(initial=span[0])
            )
