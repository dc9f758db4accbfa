"""`limit` alarms. Values are checked as they arrive, and need no model."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from faultwatch.app.alarms import records as alarms
from faultwatch.app.alarms.judge import Finding, Judge
from faultwatch.app.arrays import Flags
from faultwatch.app.assets.records import Sensor
from faultwatch.app.db.rows import Rows
from faultwatch.app.times import EARLIEST, Times
from faultwatch.app.tracking.delays import Event, still_live
from faultwatch.app.tracking.limits import Crossing, LimitTracker


def follow(
    judge: Judge, sensor: Sensor, rows: Rows, running: Flags | None, late: Flags | None = None
) -> None:
    """Go on from the sensor's last value. Of late rows, `late` marks those to look at."""
    tracker = judge.asset.state.limits.setdefault(sensor.name, LimitTracker())
    standing = tracker.crossing.alarm if tracker.crossing else None
    wanted = late
    if late is None and tracker.latest is not None and rows.times[0] <= tracker.latest:
        # A scan that is waiting for other sensors comes by more than once.
        wanted = (rows.times > tracker.latest) | _is_beyond(sensor, rows)

    def file(crossing: Crossing, cleared: int | None = None) -> None:
        found = _finding(sensor, crossing, cleared)
        again = late is not None and crossing.alarm is None
        crossing.alarm = judge.file_again(found) if again else judge.file(found, crossing.alarm)

    for event, time, crossing in _events(judge, tracker, sensor, rows, running, wanted):
        announced = crossing.alarm
        if event is Event.WORSE and announced and alarms.fetch(judge.tx, announced).end_time:
            announced = crossing.alarm = None  # the answer was to a much smaller excess
            crossing.start = crossing.raised = time
        file(crossing, time if event is Event.CLEAR else None)
        if event is Event.WORSE and announced:
            alarms.escalate(judge.tx, judge.asset, announced, "", judge.quiet)
    if (last := tracker.crossing) and last.raised is not None:
        if last.alarm is None or last.last >= rows.times[0]:
            file(last)
        if last.alarm and last.alarm == standing and not judge.quiet and not last.calm:
            alarms.go_live(judge.tx, last.alarm)


def follow_late(
    judge: Judge, sensor: Sensor, rows: Rows, running: Flags | None, arrived: Flags, live_after: int
) -> None:
    """Late values go on with the live alarm where they can, and are otherwise judged as history."""
    tracker = judge.asset.state.limits.get(sensor.name, LimitTracker())
    after = max(live_after, tracker.crossing.last if tracker.crossing else EARLIEST)
    beyond = _is_beyond(sensor, rows)
    masks = arrived[:, None], np.ones((len(rows), 1), bool), beyond[:, None]
    live = still_live(rows.times, *masks, np.array([after]))[:, 0]
    if live.any():
        follow(judge, sensor, rows, running, live)
    if (old := arrived & beyond & ~live).any():
        replay = Replay(judge, sensor, rows.times[old])
        replay.feed(rows, running, ~live)
        replay.finish(at_newest=False)


class Replay:
    """Judges a sensor's stored values again, with a tracker of its own."""

    def __init__(self, judge: Judge, sensor: Sensor, news: Times | None = None) -> None:
        """With `news`, only crossings that hold a value at one of those times are filed."""
        self._judge, self._sensor, self._news, self._tracker = judge, sensor, news, LimitTracker()

    def feed(self, rows: Rows, running: Flags | None, wanted: Flags | None = None) -> None:
        found = _events(self._judge, self._tracker, self._sensor, rows, running, wanted)
        for event, time, crossing in found:
            if event is Event.CLEAR:
                self._file(self._judge, crossing, time)

    def finish(self, at_newest: bool, judge: Judge | None = None) -> None:
        """What is still out at the asset's newest reading becomes a live alarm, by this `judge`."""
        crossing, trackers = self._tracker.crossing, self._judge.asset.state.limits
        if crossing is None or crossing.raised is None:
            return
        live = trackers.get(self._sensor.name, LimitTracker()).crossing
        if not at_newest or (live and live.alarm):
            return self._file(self._judge, crossing, crossing.last + 1)
        self._file(judge or self._judge, crossing, None)
        trackers[self._sensor.name] = self._tracker

    def _file(self, judge: Judge, crossing: Crossing, cleared: int | None) -> None:
        news = self._news
        if news is None or ((news >= crossing.start) & (news <= crossing.last)).any():
            crossing.alarm = judge.file_again(_finding(self._sensor, crossing, cleared))


def _events(
    judge: Judge,
    tracker: LimitTracker,
    sensor: Sensor,
    rows: Rows,
    running: Flags | None,
    wanted: Flags | None,
) -> Iterator[tuple[Event, int, Crossing]]:
    """Each crossing that worsens or ends, with the time."""
    values = rows.values[:, sensor.slot]
    keep = judge.unmuted(
        rows.times, values == values if wanted is None else (values == values) & wanted
    )
    times, values = rows.times[keep], values[keep]
    if len(times):
        stopped = np.zeros(len(times), bool) if running is None else ~running[keep]
        bounds = np.clip(values, sensor.low, sensor.high)
        for event, row, crossing in tracker.follow(times, values, bounds, stopped, judge.delays):
            if event is not Event.RAISE:
                yield event, times.item(row), crossing


def _is_beyond(sensor: Sensor, rows: Rows) -> Flags:
    values = rows.values[:, sensor.slot]
    return np.abs(values - np.clip(values, sensor.low, sensor.high)) > 0


def listed(sensor: Sensor, crossing: Crossing) -> list[dict[str, Any]]:
    """The alarm's `sensors`: the worst value so far, and the limit."""
    return [
        {"name": sensor.name, "share": 1.0, "observed": crossing.worst, "expected": crossing.limit}
    ]


def _finding(sensor: Sensor, crossing: Crossing, cleared: int | None) -> Finding:
    raised = crossing.start if crossing.raised is None else crossing.raised
    return Finding(
        "limit",
        crossing.start,
        raised,
        crossing.last,
        {"sensors": listed(sensor, crossing)},
        cleared,
    )
