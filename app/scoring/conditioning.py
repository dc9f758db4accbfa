"""From raw readings to what a model may see: held values, without dead or frozen instruments."""

from dataclasses import dataclass

import numpy as np

from faultwatch.app.arrays import Flags, Floats
from faultwatch.app.assets.records import Asset
from faultwatch.app.db.rows import Rows
from faultwatch.app.scoring import scans
from faultwatch.app.scoring.profiles import HOLD_INTERVALS, Profile, is_error_code
from faultwatch.app.times import SECOND, Times
from faultwatch.models.preprocessing.signals import is_multiple
from faultwatch.models.scorer import WINDOW

# In multiples of the longest run that the sensor showed when healthy: after this many equal
# samples the score leaves it out, and after this many it is stuck.
FROZEN_RUNS = 4
STUCK_RUNS = 20
STUCK_SAMPLES = 30
# By default a shorter dropout is not worth an alarm.
SILENT_FLOOR = 30 * SECOND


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
        self.scan_interval = profile.interval if profile else np.inf
        self.in_use = np.array([sensor.in_use for sensor in asset.sensors], bool)
        self.all_in_use = bool(self.in_use.all())
        chosen = np.array([sensor.max_age for sensor in asset.sensors], float) * SECOND
        usual = by_slot("max_age")
        self.max_age = np.nan_to_num(
            np.where(np.isnan(chosen), usual, chosen), nan=HOLD_INTERVALS * self.interval
        )
        when = asset.settings.running_when
        switch = asset.sensor(when.sensor) if when else None
        self.running = (switch.slot, when.above, when.settle * SECOND) if when and switch else None
        self.switch = np.array([sensor is switch for sensor in asset.sensors], bool)
        self.needed = self.in_use | self.switch

        # A name that was seen only a few times has no usual interval, and is never silent.
        silent_after = np.where(np.isnan(chosen), np.maximum(usual, SILENT_FLOOR), chosen)
        self.silent_after = np.where(self.needed, np.nan_to_num(silent_after, nan=np.inf), np.inf)
        # A sensor that comes late is not missing. Its old value says nothing of the newest readings.
        lateness = np.array([asset.state.lateness.get(s.name, (0, 0))[0] for s in asset.sensors])
        shorter = 1.5 / HOLD_INTERVALS * self.max_age
        self.late = lateness > shorter
        self.silent_after = self.silent_after + lateness
        self.max_age = np.where(self.late & np.isnan(chosen), shorter, self.max_age)

        self.monitored = np.array([s.in_use and s.role == "monitored" for s in asset.sensors], bool)
        longest = np.where(self.monitored | self.switch, by_slot("longest_run"), np.nan)
        self.can_freeze = ~np.isnan(longest)
        self.frozen_after = FROZEN_RUNS * longest
        self.stuck_after = np.maximum(STUCK_RUNS * longest, STUCK_SAMPLES)
        self.low, self.high = by_slot("low"), by_slot("high")
        self.rounding = by_slot("fine_rounding"), by_slot("coarse_rounding")

    def scans(self, readings: Rows) -> scans.Scans:
        return scans.group(readings, self.scan_interval)

    def may_be_stuck(self, values: Floats) -> Flags:
        """Where it would be no coincidence for these values to repeat."""
        outside = (values < self.low) | (values > self.high)
        return self.can_freeze | (outside & self.needed & is_error_code(values))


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
    railed_ago: Floats | None = None  # readings since each sensor was railed, while that matters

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
        repeated = same & self.rules.may_be_stuck(held) if np.count_nonzero(same) else same
        troubled = self.repeats is not None or self.railed_ago is not None
        if troubled or held is not raw or np.count_nonzero(repeated):
            self._count_repeats(held, repeated, ~missing & ~same & (previous == previous), result)
        self.last = held[-1].copy()

        if self.rules.running:
            slot, above, settle = self.rules.running
            off = held[:, slot] <= above
            for broken in (result.silent, result.stuck):  # a broken switch stops nothing
                off &= True if broken is None else ~broken[0][:, slot]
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

    def _count_repeats(
        self, held: Floats, repeated: Flags, moved: Flags, result: Conditioned
    ) -> None:
        rules = self.rules
        # When most sensors have lost digits, a repeat that the rounding explains is no freeze.
        fine, coarse = (is_multiple(held, step) for step in rules.rounding)
        rounded = 2 * fine.sum(axis=1, keepdims=True) > np.isfinite(rules.rounding[0]).sum()
        outside = (held < rules.low) | (held > rules.high)
        total = (repeated & ~(rounded & coarse & ~outside)).cumsum(axis=0)
        total = total + (0.0 if self.repeats is None else self.repeats)
        repeats = total - np.maximum.accumulate(total * moved)
        self.repeats = repeats[-1].copy() if repeats[-1].any() else None

        frozen = (repeats >= rules.frozen_after - 1) & ~outside
        railed, lately = self._railed(held, outside, repeats, moved)
        result.stuck = railed | (frozen & (repeats >= rules.stuck_after)), moved
        if lately.any():
            result.values = np.where(lately, np.nan, result.values)
        if frozen.any():
            rest = np.where(frozen, np.nan, result.values)
            something_left = (rest == rest)[:, rules.in_use].any(axis=1, keepdims=True)
            result.values = np.where(something_left, rest, result.values)

    def _railed(
        self, held: Floats, outside: Flags, repeats: Floats, moved: Flags
    ) -> tuple[Flags, Flags]:
        """Where a sensor is pinned outside its range, and where that would still linger in a score."""
        pinned = outside & (repeats >= STUCK_SAMPLES)
        if self.railed_ago is None and not pinned.any():
            return pinned, pinned
        # Sensors that are pinned together, or a zero while others move too, are a machine that has
        # tripped. So is whatever the `running_when` sensor reads, short of an error code.
        codes = is_error_code(held)
        others = outside & ~codes & self.rules.in_use
        away, fixed = (x.sum(axis=1, keepdims=True) for x in (others, others & (repeats > 0)))
        alone = np.where(held == 0, away, fixed) <= 1
        begins = pinned & (codes | (alone & ~self.rules.switch))

        # Once railed, it stays so until it moves.
        rows = np.arange(1, len(held) + 1)[:, None]
        before = -np.inf if self.railed_ago is None else -self.railed_ago
        began = np.maximum.accumulate(np.where(begins, rows, before))
        railed = outside & (began >= np.maximum.accumulate(rows * moved))
        ago = rows - np.maximum.accumulate(np.where(railed, rows, before))
        self.railed_ago = ago[-1].copy() if (ago[-1] < WINDOW).any() else None
        return railed, ago <= WINDOW
