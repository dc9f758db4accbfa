"""`anomaly` and `unfamiliar` alarms: runs a tracker over scored readings, and files what it finds."""

from collections.abc import Iterator

import numpy as np

from faultwatch.app.alarms import attribution, visits
from faultwatch.app.alarms import records as alarms
from faultwatch.app.alarms.judge import Finding, Judge
from faultwatch.app.arrays import Flags
from faultwatch.app.assets import schedule
from faultwatch.app.scoring.stream import Scored
from faultwatch.app.times import Times
from faultwatch.app.tracking.anomalies import Tracker
from faultwatch.app.tracking.delays import Event, still_live
from faultwatch.app.tracking.excursions import DEADBAND, Anomaly


def follow(judge: Judge, scored: Scored, cells: Flags | None = None) -> None:
    """Go on from the last reading. Late readings name the (rows, sensors) that are news in `cells`."""
    tracker = judge.asset.state.anomaly
    if not (tracker.excursions or scored.near):
        return
    standing = {anomaly.alarm for anomaly in tracker.anomalies}

    def file(anomaly: Anomaly, cleared: int | None = None) -> None:
        if anomaly.visit or (anomaly.alarm is None and anomaly.ended_by == "instrument"):
            return
        if anomaly.alarm is None and anomaly.resumes:
            anomaly.alarm = _ask_again(judge, anomaly.resumes)
        found = _finding(judge, anomaly, scored.model.version, cleared)
        if anomaly.alarm is None and cells is not None:
            anomaly.alarm = judge.file_again(found, {other.alarm for other in tracker.anomalies})
        else:
            anomaly.alarm = judge.file(found, anomaly.alarm)

    for event, time, anomaly in _events(judge, tracker, scored, cells):
        announced = anomaly.alarm
        file(anomaly, time if event is Event.CLEAR else None)
        if event is Event.WORSE and announced:
            alarms.escalate(judge.tx, judge.asset, announced, "", judge.quiet)
    for anomaly in tracker.anomalies:
        file(anomaly)
        goes_on = anomaly.alarm in standing and anomaly.score > 1 and not anomaly.resumes
        if anomaly.alarm and goes_on and not judge.quiet:
            alarms.go_live(judge.tx, anomaly.alarm)


def follow_late(
    judge: Judge, scored: Scored, arrived: Flags, present: Flags, live_after: int
) -> None:
    """Late values go on with the live alarms where they can, and are otherwise judged as history.

    The masks are (rows, sensors): which values have just come, and which there are.
    """
    tracker, found = judge.asset.state.anomaly, scored.assessment
    out = (found.severity > DEADBAND) | (found.leap > 1)
    after = tracker.last_out(scored.model.names, live_after)
    live = still_live(scored.times, arrived, present, out, after)
    if live.any():
        follow(judge, scored, live)
    if (old := arrived & ~live & out).any():
        replay = Replay(judge, scored.times[old.any(axis=1)])
        replay.feed(scored, np.broadcast_to(old.any(axis=0), old.shape) & ~live)
        replay.finish(at_newest=False)


class Replay:
    """Judges stored readings again, with a tracker of its own."""

    def __init__(self, judge: Judge, news: Times | None = None) -> None:
        """With `news`, only anomalies that hold a reading at one of those times are filed."""
        self._judge, self._news, self._version = judge, news, 0
        self._tracker = judge.asset.state.anomaly.for_old_readings()

    def feed(self, scored: Scored, cells: Flags | None = None) -> None:
        self._version = scored.model.version
        for event, time, anomaly in _events(self._judge, self._tracker, scored, cells):
            if event is Event.CLEAR:
                self._file(self._judge, anomaly, time)

    def finish(self, at_newest: bool, judge: Judge | None = None) -> None:
        """What is still out at the asset's newest reading becomes a live alarm, by this `judge`."""
        live = self._judge.asset.state.anomaly
        for anomaly in self._tracker.anomalies:
            if not at_newest or live.holding(anomaly.members):
                visits.end(self._judge, anomaly)
                anomaly.ended_by = "unfinished"
                self._file(self._judge, anomaly, anomaly.last + 1)
                continue
            self._file(judge or self._judge, anomaly, None)
            if anomaly.alarm is None or not live.find(anomaly.alarm):
                live.adopt(anomaly, self._tracker)

    def _file(self, judge: Judge, anomaly: Anomaly, cleared: int | None) -> None:
        news = self._news
        if news is not None and not ((news >= anomaly.start) & (news <= anomaly.last)).any():
            return
        if not (anomaly.visit or anomaly.ended_by == "instrument"):
            anomaly.alarm = judge.file_again(_finding(judge, anomaly, self._version, cleared))


def _events(
    judge: Judge, tracker: Tracker, scored: Scored, cells: Flags | None
) -> Iterator[tuple[Event, int, Anomaly]]:
    """Each anomaly that worsens or ends, with the time. Its account is kept up on the way."""
    evidence = attribution.evidence(
        scored, schedule.period_at(judge.asset, scored.times.item(0)) is not None
    )
    wanted = judge.unmuted(scored.times, None if cells is None else np.ravel(cells.any(axis=1)))
    rows = np.arange(len(scored.times)) if wanted is None else np.flatnonzero(wanted)
    evidence = evidence if cells is None else evidence.only(cells)
    for event, row, anomaly in tracker.follow(evidence, rows, judge.delays):
        time = scored.times.item(row)
        if event is Event.CLEAR:
            visits.end(judge, anomaly)
        elif not attribution.review(tracker, anomaly, scored, row):
            tracker.forget(anomaly)
            event, anomaly.ended_by = Event.CLEAR, "another fault"
        elif event is Event.RAISE or anomaly.visit:
            moved_on = not visits.look(judge, anomaly, scored, row) and not anomaly.leaders
            if moved_on and (anomaly.worsened or not tracker.join_drift(anomaly)):
                attribution.review(tracker, anomaly, scored, row)
            continue
        if event is not Event.REVIEW:
            yield event, time, anomaly


def _finding(judge: Judge, anomaly: Anomaly, version: int, cleared: int | None) -> Finding:
    provisional = schedule.period_at(judge.asset, anomaly.raised) is not None
    values = attribution.findings(anomaly) | {"model": version, "provisional": provisional}
    times = anomaly.start, anomaly.raised, anomaly.last
    return Finding(anomaly.kind, *times, values, cleared, anomaly.ended_by)


def _ask_again(judge: Judge, alarm_id: int) -> int | None:
    """Make a cleared question active again and notify nobody, unless it has been answered."""
    for row in alarms.find(judge.tx, judge.asset, alarms.QUERY.selected_columns.id == alarm_id):
        if row.label is None and not row.learnt:
            alarms.resume(judge.tx, alarm_id, quiet=True)
            return alarm_id
    return None
