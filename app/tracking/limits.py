"""Follows one sensor against its limits: when a crossing becomes an alarm, worsens, and ends."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from faultwatch.app.arrays import Flags, Floats
from faultwatch.app.times import Times
from faultwatch.app.tracking.delays import OFF_READINGS, Delays, Event

# Values inside the limits, in a row, that end a crossing which has not lasted its on-delay.
FORGET_READINGS = 5
# A crossing is much worse at twice the excess that people last saw, and this share of the limit on
# top. Without the share, noise about the limit would double a tiny excess again and again.
WORSE_SHARE = 0.02


@dataclass
class Crossing:
    """A run of values beyond a limit. It is an alarm once it has been `raised`."""

    start: int
    last: int = 0  # the time of the latest value beyond the limit
    calm: int = 0
    raised: int | None = None  # the time at which the on-delay ran out
    worst: float = 0.0
    limit: float = 0.0  # the one that `worst` lies beyond
    noticed: float = 0.0  # the excess when people last heard of it
    unheard: int = 0  # values left in which it may worsen quietly, since it has only just called
    alarm: int | None = None

    @property
    def excess(self) -> float:
        return abs(self.worst - self.limit)

    @property
    def is_high(self) -> bool:
        return self.worst >= self.limit

    def notice(self) -> None:
        """Someone has seen it as it is now, so worse is measured from here."""
        self.noticed, self.unheard = self.excess, 0


@dataclass
class LimitTracker:
    crossing: Crossing | None = None
    latest: int | None = None  # the time of the newest value that it has seen

    def follow(
        self, times: Times, values: Floats, bounds: Floats, stopped: Flags, delays: Delays
    ) -> Iterator[tuple[Event, int, Crossing]]:
        """Yield each event with its row. The result does not depend on how rows are batched.

        `bounds` are the values clipped to the limits. Low limits rest where the machine is `stopped`.
        """
        beyond = (values > bounds) | ((values < bounds) & ~stopped)
        for row in self._rows(beyond):
            time = times.item(row)
            crossing = self.crossing = self.crossing or Crossing(time)
            excess = values.item(row) - bounds.item(row)
            if beyond[row] and crossing.raised is not None and crossing.is_high != (excess > 0):
                yield Event.CLEAR, row, crossing  # the other limit is another alarm
                crossing = self.crossing = Crossing(time)
            if beyond[row]:
                if event := _note(crossing, time, values.item(row), bounds.item(row), delays):
                    yield event, row, crossing
            elif stopped[row] and not crossing.is_high:
                continue
            elif _is_over(crossing, time, delays):
                self.crossing = None
                if crossing.raised is not None:
                    yield Event.CLEAR, row, crossing
        self.latest = max(times.item(-1), times.item(-1) if self.latest is None else self.latest)

    def _rows(self, beyond: Flags) -> Iterator[int]:
        """Every row beyond the limit, and the others only while a crossing is open."""
        row = 0
        for next_beyond in [*np.flatnonzero(beyond).tolist(), len(beyond)]:
            while self.crossing and row < next_beyond:
                yield row
                row += 1
            if next_beyond < len(beyond):
                yield next_beyond
            row = next_beyond + 1


def _note(
    crossing: Crossing, time: int, value: float, limit: float, delays: Delays
) -> Event | None:
    crossing.last, crossing.calm = max(crossing.last, time), 0
    if abs(value - limit) > crossing.excess:
        crossing.worst, crossing.limit = value, limit
    if crossing.raised is None:
        if time - crossing.start < (delays.on or 0):
            return None
        crossing.raised, event = time, Event.RAISE
    elif crossing.unheard:
        crossing.unheard -= 1
        return None
    elif crossing.excess > 2 * crossing.noticed + WORSE_SHARE * abs(crossing.limit):
        event = Event.WORSE
    else:
        return None
    crossing.noticed, crossing.unheard = crossing.excess, OFF_READINGS
    return event


def _is_over(crossing: Crossing, time: int, delays: Delays) -> bool:
    crossing.calm += 1
    if crossing.raised is None:
        return crossing.calm >= FORGET_READINGS
    if delays.off is None:
        return crossing.calm >= OFF_READINGS
    return time - crossing.last >= delays.off
