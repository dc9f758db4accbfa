"""When a crossed limit becomes an alarm and when that ends: an on-delay and an off-delay."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

import numpy as np

from faultwatch.app.arrays import Flags
from faultwatch.app.times import SECOND, Times

# Calm readings in a row that end an episode: before it is an alarm, and after.
FORGET_READINGS = 5
OFF_READINGS = 30
# After this long with no reading (or 100 usual intervals), whatever comes is another episode.
STALE = 30 * 86400 * SECOND


class Event(Enum):
    RAISE = 1
    REVIEW = 2  # time to look at the sensors again
    WORSE = 3
    CLEAR = 4


@dataclass(frozen=True)
class Delays:
    """In microseconds."""

    on: int | None = None
    off: int | None = None
    interval: float = math.inf  # the usual time between readings


@dataclass
class Episode:
    """A run of values beyond a limit. It is an alarm once `raised`."""

    start: int
    last: int = 0  # the time of the latest value beyond the limit
    calm: int = 0
    raised: bool = False
    alarm: int | None = None


@dataclass
class LimitTracker:
    """Follows one sensor's values. `latest` is the time of the last one that it saw."""

    episode: Episode | None = None
    latest: int | None = None

    def follow(
        self, times: Times, beyond: Flags, delays: Delays
    ) -> Iterator[tuple[Event, int, Episode]]:
        """Yield each event with its row. The result does not depend on how rows are batched."""
        for row in self._rows(beyond):
            time = times.item(row)
            episode = self.episode = self.episode or Episode(time)
            if beyond[row]:
                episode.last, episode.calm = time, 0
                if not episode.raised and time - episode.start >= (delays.on or 0):
                    episode.raised = True
                    yield Event.RAISE, row, episode
            elif _is_over(episode, time, delays):
                self.episode = None
                if episode.raised:
                    yield Event.CLEAR, row, episode

    def _rows(self, beyond: Flags) -> Iterator[int]:
        """Every row beyond the limit, and the others only while an episode is open."""
        row = 0
        for crossing in [*np.flatnonzero(beyond).tolist(), len(beyond)]:
            while self.episode and row < crossing:
                yield row
                row += 1
            if crossing < len(beyond):
                yield crossing
            row = crossing + 1


def _is_over(episode: Episode, time: int, delays: Delays) -> bool:
    episode.calm += 1
    if not episode.raised:
        return episode.calm >= FORGET_READINGS
    return episode.calm >= OFF_READINGS if delays.off is None else time - episode.last >= delays.off
