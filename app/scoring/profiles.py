"""How each instrument behaves when it works: how often it reports, how long it repeats itself, and
what it reads when the machine is stopped.

A profile is measured on a model's training rows and stored with it, so a score never depends on
anything that a replica or a restart would not know.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from faultwatch.app.arrays import Flags, Floats
from faultwatch.app.db.rows import Rows
from faultwatch.app.db.summaries import Summaries
from faultwatch.app.times import SECOND
from faultwatch.models.preprocessing.signals import rounding_steps, usual_interval

HOLD_INTERVALS = 5
FEWEST_GAPS = 8
# A sensor that holds values for longer than this, or mostly repeats itself, cannot be told frozen.
LONGEST_RUN = 24
RUN_SAMPLES = 50
# A baseline shows stops if at least this share of it is stopped, and as much is running.
STOPPED_SHARE = 0.02
# What loggers and controllers send for "no value": rows of nines, and the ends of integer types.
_NINES = [10.0**digits - step for digits in range(3, 10) for step in (1, 0.1, 0.01)]
_INTEGERS = [
    (2.0**bits - step) / unit
    for bits in (15, 16, 31, 32)
    for step in (0, 1)
    for unit in (1, 10, 100)
]
ERROR_CODES = np.array(_NINES + _INTEGERS)
SMALLEST_CODE = 300


@dataclass(slots=True)
class Profile:
    """By slot, apart from `interval`. Durations are in microseconds."""

    interval: float  # between the asset's scans
    max_age: Floats  # NaN for a name that was seen too seldom to tell
    longest_run: Floats  # of equal samples; NaN where the sensor cannot be told frozen
    low: Floats  # what is plausible
    high: Floats
    # Decimal steps that its healthy values were not rounded to: the finest that a gateway might
    # use, and the finest that would make it repeat itself. NaN where there is none.
    fine_rounding: Floats
    coarse_rounding: Floats
    # For the sensors that fall to about zero when the machine stops: the value that they fall below.
    rest: Floats

    def activity(self, values: Floats, slots: list[int]) -> tuple[Flags, Flags]:
        """Where the machine is plainly running, and where it is stopped. `values` has these slots."""
        rest = self.rest[slots] if len(self.rest) else np.full(len(slots), np.nan)
        moving, resting = (values > rest).sum(axis=1), (values <= rest).sum(axis=1)
        return moving > resting, (resting > 0) & (moving == 0)


def measure(stretches: Sequence[Rows], blocks: Summaries, in_use: Flags) -> Profile:
    """`stretches` are unbroken runs of healthy scans; `blocks` cover the whole baseline."""
    from faultwatch.app.scoring import loops  # slow to import, and it needs this module

    steps = np.concatenate([np.diff(rows.times) for rows in stretches])
    every = Rows.join(stretches)
    stretch = np.repeat(np.arange(len(stretches)), [len(rows) for rows in stretches])
    profile = Profile(usual_interval(steps, SECOND), *np.full((7, len(in_use)), np.nan))
    for slot in range(len(in_use)):
        present = ~np.isnan(every.values[:, slot])
        values = np.clip(every.values[present, slot], -1e300, 1e300)
        gaps = np.diff(every.times[present])[np.diff(stretch[present]) == 0]
        profile.max_age[slot] = _max_age(gaps, blocks.final_times[:, slot])
        loops.error_codes(values, codes := np.empty(len(values), bool))
        values = values[~codes]
        if len(values) < RUN_SAMPLES:
            if codes.sum() > len(values):  # it has been broken all along, and no code is plausible
                profile.low[slot], profile.high[slot] = -SMALLEST_CODE, SMALLEST_CODE
            continue
        low, high = np.quantile(values, [0.001, 0.999])
        profile.low[slot], profile.high[slot] = low - (high - low) / 4, high + (high - low) / 4
        profile.rest[slot] = rest_level(values) if in_use[slot] else np.nan
        profile.longest_run[slot] = _longest_run(values)
        if not np.isnan(profile.longest_run[slot]):
            rounding = rounding_steps(values, low / 2 + high / 2, high - low)
            coarse = rounding[rounding >= np.median(np.abs(np.diff(values)))]
            profile.fine_rounding[slot] = np.fmin.reduce(rounding)
            profile.coarse_rounding[slot] = coarse[-1] if len(coarse) else np.nan

    # An idle valve or two is no stop: a good part of the sensors must come to rest together.
    stopped = profile.activity(every.values, list(range(len(in_use))))[1].mean()
    if stopped < STOPPED_SHARE or 4 * np.isfinite(profile.rest).sum() < in_use.sum():
        profile.rest[:] = np.nan
    return profile


def _longest_run(values: Floats) -> float:
    """One long run at an ordinary value is taken for a freeze, so that it excuses no later one."""
    ends = np.append(np.flatnonzero(values[1:] != values[:-1]), len(values) - 1)
    runs = np.diff(ends, prepend=-1)
    value = values[ends[runs.argmax()]]
    ordinary = value != 0 and values.min() < value < values.max()
    if ordinary and runs.max() > 4 * np.sort(runs)[:-1].max(initial=1):
        runs = np.delete(runs, runs.argmax())
    noisy = runs.sum() >= RUN_SAMPLES and runs.max() <= LONGEST_RUN and runs.mean() < 2
    return float(runs.max()) if noisy else np.nan


def rest_level(values: Floats) -> float:
    """A value in the gap between a cluster at about zero and the others. NaN if there is no such gap."""
    low, high = np.quantile(values, [0.01, 0.99])
    if not abs(low) < high / 4:
        return np.nan
    heights = (values - low) / (high - low)
    for edge in (0.01, 0.1, 0.3):  # for a sensor that is exact, quiet or noisy at rest
        below, above = (heights <= edge).mean(), (heights > 5 / 3 * edge).mean()
        if min(below, above) >= max(STOPPED_SHARE, 4 * (1 - below - above)):
            return float(low + 4 / 3 * edge * (high - low))
    return np.nan


def _max_age(gaps: np.ndarray, block_times: Floats) -> float:
    if len(gaps) < FEWEST_GAPS:  # perhaps so slow that a stretch seldom holds it twice
        gaps = np.append(gaps, np.diff(block_times[~np.isnan(block_times)]))
    if len(gaps) < FEWEST_GAPS:
        return np.nan
    median, upper, rare = np.quantile(gaps, [0.5, 0.75, 0.99])
    # The second term is for sensors that report only on a change, and so at uneven intervals.
    return float(max(HOLD_INTERVALS * median, min(3 * rare, 15 * upper)))
