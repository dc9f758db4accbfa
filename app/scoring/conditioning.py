"""From raw readings to what a model may see: held values, without dead, frozen or railed instruments.

These are the rules, and `loops.condition` applies them.
"""

from dataclasses import dataclass

import numpy as np

from faultwatch.app.arrays import Flags, Floats
from faultwatch.app.assets.records import Asset
from faultwatch.app.db.rows import Rows
from faultwatch.app.scoring import scans
from faultwatch.app.scoring.profiles import HOLD_INTERVALS, Profile
from faultwatch.app.times import SECOND

# In multiples of the longest run that the sensor showed when healthy: after this many equal
# samples the score leaves it out, and after this many it is stuck.
FROZEN_RUNS = 4
STUCK_RUNS = 20
STUCK_SAMPLES = 30
# A sensor is also stuck at an error code if this many of its latest values were one. Fewer are blips.
STUCK_CODES, LATEST_VALUES = 12, 48
# By default a shorter dropout is not worth an alarm.
SILENT_FLOOR = 30 * SECOND


# The rows of `SensorRules.table`.
IN_USE, NEEDED, MAX_AGE, SILENT_AFTER, FROZEN_AFTER, STUCK_AFTER, LOW, HIGH, FINE, COARSE = range(
    10
)
LOW_LIMIT, HIGH_LIMIT, ABOVE, SETTLE = range(10, 14)
# The rows of a conditioner's memory. HEARD is LAST_TIME, but for pauses of the whole asset.
# CODES has a bit for each of the latest values: whether it was an error code. MOVE is the size
# of the last change, negative unless that shows the sensor to be coarsely rounded now. The
# last two are about the whole asset, and use only their first entry.
LAST, LAST_TIME, HEARD, REPEATS, RAILED, RAILED_AGO, CODES, MOVE, TIME, STOPPED_AT = range(10)
# What is so of a sensor at a reading.
MOVED, REPEATED, OUTSIDE, CODE, FROZEN, STUCK, OVERDUE, REPORTING, RUNNING = (
    1 << n for n in range(9)
)


@dataclass(slots=True)
class Conditioned:
    values: Floats  # NaN where the score must leave the sensor out
    flags: np.ndarray  # (readings, slots)
    running: Flags | None  # None for an asset with no `running_when`

    def where(self, flag: int) -> Flags:
        return self.flags & flag > 0


class SensorRules:
    """An asset's settings and its model's profile, as arrays by slot."""

    def __init__(self, asset: Asset, profile: Profile | None) -> None:
        def by_slot(name: str) -> Floats:
            known = getattr(profile, name) if profile else []
            return np.append(known, np.full(asset.width - len(known), np.nan))

        self.interval = profile.interval if profile else float(SECOND)
        self.scan_interval = profile.interval if profile else np.inf
        self.in_use = np.array([sensor.in_use for sensor in asset.sensors], bool)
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
        above, settle = (when.above, when.settle * SECOND) if when else (np.nan, 0)
        limits = np.array(
            [(s.low, s.high) if s.in_use else (None, None) for s in asset.sensors], float
        )
        self.table = np.array(
            [
                *(self.in_use, self.needed, self.max_age, self.silent_after, FROZEN_RUNS * longest),
                np.maximum(STUCK_RUNS * longest, STUCK_SAMPLES),
                *map(by_slot, ("low", "high", "fine_rounding", "coarse_rounding")),
                *limits.reshape(-1, 2).T,
                *(np.where(self.switch, value, np.nan) for value in (above, settle)),
            ],
            float,
        )

    def scans(self, readings: Rows) -> scans.Scans:
        return scans.group(readings, self.scan_interval)

    def blank_memory(self) -> Floats:
        """A conditioner's, before any reading."""
        memory = np.zeros((STOPPED_AT + 1, len(self.in_use)))
        memory[LAST], memory[RAILED_AGO] = np.nan, np.inf
        memory[[LAST_TIME, HEARD, TIME, STOPPED_AT]] = -np.inf
        return memory
