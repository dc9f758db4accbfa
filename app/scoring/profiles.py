"""How each instrument behaves when it works: how often it reports, and how long it repeats itself.

Profile are measured on a model's training rows and stored with it, so a score never depends on
anything that a replica or a restart would not know.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from faultwatch.app.arrays import Floats
from faultwatch.app.db.rows import Rows
from faultwatch.app.db.summaries import Summaries
from faultwatch.app.times import SECOND
from faultwatch.models.preprocessing.signals import rounding_steps

HOLD_INTERVALS = 5
FEWEST_GAPS = 8
# A sensor that has held one value for longer than this, or mostly repeats itself, is never stuck.
LONGEST_RUN = 24
RUN_SAMPLES = 100


@dataclass(slots=True)
class Profile:
    """By slot, apart from `interval`. Durations are in microseconds."""

    interval: float  # between the asset's readings
    max_age: Floats  # NaN for a name seen too seldom to have profile
    longest_run: Floats  # of equal samples; NaN where the sensor cannot be told stuck
    low: Floats  # what is plausible
    high: Floats
    # Decimal steps that its healthy values were not rounded to: the finest that a gateway might
    # use, and the finest that would make it repeat itself. NaN where there is none.
    fine_rounding: Floats
    coarse_rounding: Floats


def measure(stretches: Sequence[Rows], blocks: Summaries) -> Profile:
    """`stretches` are unbroken runs of healthy readings; `blocks` cover the whole baseline."""
    steps = np.concatenate([np.diff(rows.times) for rows in stretches])
    interval = float(np.median(steps)) if len(steps) else float(SECOND)
    every = Rows.join(stretches)
    stretch = np.repeat(np.arange(len(stretches)), [len(rows) for rows in stretches])
    width = every.values.shape[1]
    profile = Profile(interval, *np.full((6, width), np.nan))
    for slot in range(width):
        present = ~np.isnan(every.values[:, slot])
        values = every.values[present, slot]
        gaps = np.diff(every.times[present])[np.diff(stretch[present]) == 0]
        profile.max_age[slot] = _max_age(gaps, blocks.final_times[:, slot])
        if len(values) >= RUN_SAMPLES:
            moves = np.flatnonzero(values[1:] != values[:-1])
            longest = np.diff(moves, prepend=-1, append=len(values) - 1).max()
            if longest <= LONGEST_RUN and len(moves) > len(values) / 2:
                low, high = np.quantile(np.clip(values, -1e300, 1e300), [0.001, 0.999])
                margin = (high - low) / 4
                profile.longest_run[slot] = longest
                profile.low[slot], profile.high[slot] = low - margin, high + margin
                rounding = rounding_steps(values, low / 2 + high / 2, high - low)
                usual_step = np.median(np.abs(np.diff(np.clip(values, -1e300, 1e300))))
                profile.fine_rounding[slot] = np.fmin.reduce(rounding)
                coarse = rounding[rounding >= usual_step]
                profile.coarse_rounding[slot] = coarse[-1] if len(coarse) else np.nan
    return profile


def _max_age(gaps: np.ndarray, block_times: Floats) -> float:
    if len(gaps) < FEWEST_GAPS:  # perhaps so slow that a stretch seldom holds it twice
        gaps = np.append(gaps, np.diff(block_times[~np.isnan(block_times)]))
    if len(gaps) < FEWEST_GAPS:
        return np.nan
    median, upper, rare = np.quantile(gaps, [0.5, 0.75, 0.99])
    # The second term is for sensors that report only on a change, and so at uneven intervals.
    return float(max(HOLD_INTERVALS * median, min(3 * rare, 15 * upper)))
