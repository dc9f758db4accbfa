"""What anomalies and limits share: their delays, their events, and which late values are news."""

import math
from dataclasses import dataclass
from enum import Enum

import numpy as np

from faultwatch.app.arrays import Flags
from faultwatch.app.times import SECOND, Times

# Calm readings in a row that end an alarm, when no off-delay is set.
OFF_READINGS = 30
# After this long with no reading (or 100 usual intervals), whatever comes is another fault.
STALE = 30 * 86400 * SECOND
# A reading this far behind its asset's newest is still live. One clock may be ten minutes fast and
# another ten minutes slow, and a request takes a moment.
LATENESS = 21 * 60 * SECOND


class Event(Enum):
    RAISE = 1
    REVIEW = 2  # what the alarm says is due for an update
    WORSE = 3
    CLEAR = 4


@dataclass(frozen=True)
class Delays:
    """In microseconds."""

    on: int | None = None
    off: int | None = None
    interval: float = math.inf  # the usual time between readings


def still_live(times: Times, arrived: Flags, present: Flags, out: Flags, after: Times) -> Flags:
    """Which of some late values go to the tracker of live alarms. Masks are (readings, sensors).

    A value that has just `arrived` goes if it is later than its sensor's entry in `after`. If it is
    `out`, the values that follow it go too, since they may show that the fault is over already.
    """
    recent = times[:, None] > after
    news = arrived & recent
    return news | (np.logical_or.accumulate(news & out) & present & recent)
