"""Which anomalies are learnt without asking, while an asset or a new sensor is learning.

There are two: a state that the machine has come back from and now goes to again, and the state that
it shows straight after maintenance. Such an anomaly raises no alarm for as long as it stays in that
state, and so its readings are learnt like any others.
"""

from typing import Any

import numpy as np

from faultwatch.app import spans
from faultwatch.app.alarms import attribution
from faultwatch.app.alarms import records as alarms
from faultwatch.app.alarms.judge import Judge
from faultwatch.app.arrays import Flags, Floats
from faultwatch.app.assets import labels, schedule
from faultwatch.app.assets.records import Asset
from faultwatch.app.assets.state import Period
from faultwatch.app.db import rows as stored
from faultwatch.app.db.database import Tx
from faultwatch.app.db.tables import alarms as table
from faultwatch.app.scoring.conditioning import SensorRules
from faultwatch.app.scoring.registry import Model
from faultwatch.app.scoring.stream import Scored, Stream
from faultwatch.app.spans import Span
from faultwatch.app.times import EARLIEST, LATEST, Times
from faultwatch.app.tracking.anomalies import WORSE
from faultwatch.app.tracking.excursions import DEADBAND, Anomaly, Visit
from faultwatch.models.novelty.checks import LONG, ROWS_NEEDED, SHIFT, SHORT

# Maintenance explains an anomaly that begins within this many readings of running. The smoothed
# statistics need about half as many to show a step.
ONSET_READINGS = 20
# The first readings of that anomaly show how the machine now is. Later ones must be like them.
CHANGE_READINGS = 40
# An anomaly that might be a known state gets this many readings to settle there.
PATIENCE = LONG + 2 * SHORT
# Two states are alike if every check agrees to within this share, or to within half its limit.
ALIKE = 0.3
# The latest few alarms and fault labels are compared, each by this many stretches of its readings.
MOST_COMPARED, STRETCHES, STRETCH_READINGS = 12, 16, 64


def look(judge: Judge, anomaly: Anomaly, scored: Scored, row: int) -> bool:
    """Whether an anomaly that has no alarm yet may go on without one."""
    period = schedule.period_at(judge.asset, anomaly.raised, anomaly.leaders[:1])
    visit = anomaly.visit = anomaly.visit or Visit(outliers=anomaly.outliers)
    if (
        period
        and not anomaly.resembles
        and _is_harmless(judge, period, anomaly, visit, scored, row)
    ):
        return True
    anomaly.visit = None
    if visit.accepted is not None:  # the alarm is about what has happened since
        anomaly.start, anomaly.raised = visit.accepted + 1, scored.times.item(row)
        anomaly.leaders, anomaly.weights, anomaly.sightings = [], {}, {}
        anomaly.involved, anomaly.peak = list(anomaly.members), anomaly.score
    return False


def end(judge: Judge, anomaly: Anomaly) -> None:
    """An anomaly is over. If it never came to a known state, it is an alarm after all."""
    period = schedule.period_at(judge.asset, anomaly.raised, anomaly.leaders[:1])
    if anomaly.visit and anomaly.visit.accepted is not None and period:
        anomaly.visit.next_fit = 0
        _accept(judge.asset, period, anomaly, anomaly.visit, anomaly.last)
    else:
        anomaly.visit = None


def follows_change(
    tx: Tx, asset: Asset, model: Model, change: int, start: int, scored: Scored | None = None
) -> bool:
    """Whether an anomaly began before the machine had shown itself healthy after this maintenance."""
    rules, ignored = SensorRules(asset, model.profile), labels.ranges(tx, asset, "ignore")

    def count(times: Times, values: Floats, running: Flags | None) -> int:
        judged = ~model.profile.activity(values, model.slots)[1] & ~spans.cover(ignored, times)
        return int((judged if running is None else judged & running).sum())

    healthy, newest, stream = 0, change - 1, Stream.open(tx, asset, rules, None, change)
    for readings in stored.pages(tx, asset.id, asset.width, change, start - 1, 1000):
        rows, newest = rules.scans(readings).rows, int(readings.times[-1])
        healthy += count(rows.times, rows.values[:, model.slots], stream.score(rows)[0].running)
        if healthy > ONSET_READINGS:
            return False
    if scored:  # these may not be stored yet
        healthy += count(
            scored.times, scored.values, (scored.times > newest) & (scored.times < start)
        )
    return healthy <= ONSET_READINGS


def _is_harmless(
    judge: Judge, period: Period, anomaly: Anomaly, visit: Visit, scored: Scored, row: int
) -> bool:
    tx, asset, time = judge.tx, judge.asset, scored.times.item(row)
    changed = period.kind == "change" and visit.accepted is None
    if changed and follows_change(tx, asset, scored.model, period.start, anomaly.start, scored):
        visit.changed_until = time
    known: list[tuple[Any, Span]] = [
        (alarm, (alarm.start_time, alarm.end_time)) for alarm in _earlier(judge, period, anomaly)
    ]
    changed_span = None if visit.changed_until is None else (anomaly.start, visit.changed_until)
    if changed_span:
        known.append((None, changed_span))
    if not known:
        return False

    columns = np.isin(scored.model.names, anomaly.members)
    now = _excess(scored, row, row)[0][:, columns]
    room = np.maximum(ALIKE * np.abs(now), 0.5)
    settled = anomaly.outliers >= ROWS_NEEDED[SHIFT] and np.abs(now).max() > DEADBAND

    def is_like(span: Span) -> bool:
        then = _states(judge, scored, span, span != changed_span)[:, :, columns]
        return settled and bool((np.abs(then - now) <= room).all(axis=(1, 2)).any())

    def lies_within(span: Span) -> bool:
        then = _states(judge, scored, span, span != changed_span)[:, :, columns]
        return bool(
            (np.abs(now - now.clip(then.min(0, initial=0), then.max(0, initial=0))) <= room).all()
        )

    faults = [x for x in labels.find(tx, asset, EARLIEST, LATEST) if x["kind"] == "fault"]
    if any(is_like((x["start"], x["end"])) for x in faults[-MOST_COMPARED:]):
        return False
    if anomaly.outliers <= ONSET_READINGS or not visit.changed_by:
        visit.changed_by = anomaly.peak
    trusted = anomaly.outliers <= CHANGE_READINGS and anomaly.score < WORSE * max(
        visit.changed_by, 2
    )
    if visit.changed_until is not None and trusted:
        visit.changed_until = time
        return _accept(asset, period, anomaly, visit, time)
    for alarm, span in known:
        if is_like(span):
            if alarm and not alarm.learnt:
                alarms.update(tx, alarm.id, learnt=True)
                alarms.record(
                    tx, alarm.id, "came again, and is learnt; label it a fault to undo that"
                )
            return _accept(asset, period, anomaly, visit, time)
    return anomaly.outliers - visit.outliers <= PATIENCE and any(lies_within(s) for _, s in known)


def _accept(asset: Asset, period: Period, anomaly: Anomaly, visit: Visit, time: int) -> bool:
    visit.accepted, visit.outliers = time, anomaly.outliers
    # Nothing is learnt while an alarm stands, and the drift that led to one must stay held back.
    if not any(other.alarm for other in asset.state.anomaly.anomalies):
        period.accepted = max(period.accepted, time)
        if anomaly.outliers >= visit.next_fit:
            visit.next_fit, period.fit_due = 2 * anomaly.outliers, True
    return True


def _earlier(judge: Judge, period: Period, anomaly: Anomaly) -> list[Any]:
    """The unanswered alarms of this period, on these sensors, that the machine has come back from."""
    during = alarms.overlaps(period.start, anomaly.start)
    found = alarms.find(judge.tx, judge.asset, table.c.kind == anomaly.kind, during)
    members = set(anomaly.members)
    over = [
        x
        for x in found
        if x.end_time and x.end_time < anomaly.start and x.start_time >= period.start
    ]
    returned = [x for x in over if not (x.ended_by or x.label or x.resembles)]
    # What these sensors read during another alarm of their own belongs to that alarm.
    others = [x for x in found if x not in returned and attribution.blamed(x.sensors) & members]
    taken = [(x.start_time, x.end_time or LATEST) for x in others]
    return [
        x
        for x in returned[::-1]
        if any(sensor["name"] in members for sensor in x.sensors)
        and not any(start <= x.end_time and end >= x.start_time for start, end in taken)
    ][:MOST_COMPARED]


def _excess(scored: Scored, first: int, last: int) -> Floats:
    """(rows, checks, sensors): the lasting statistics as signed ratios to their limits."""
    scorer = scored.model.scorer
    statistics = scorer.summarise(*scored.window(first, last))
    sides = np.where(statistics > scorer.checks.high, 1, -1)
    return (scorer.checks.ratios(statistics)[0] * sides)[:, SHIFT:]


def _states(judge: Judge, scored: Scored, span: Span, returns: bool) -> Floats:
    """`_excess` for a sample of this range's readings. If it `returns`, its end is the way back."""
    model, tx, asset = scored.model, judge.tx, judge.asset
    if span in model.states:
        return model.states[span]
    parts, (start, end), newest = [_excess(scored, 0, 0)[:0]], span, EARLIEST
    for stretch in np.linspace(start, end, STRETCHES, endpoint=False).astype(np.int64).tolist():
        # The first is longer, since that is where the machine is on its way.
        limit = STRETCH_READINGS * (1 if len(parts) > 1 else 8)
        rows = stored.read(tx, asset.id, asset.width, max(stretch, newest + 1), end, limit)
        if len(rows):
            stream = Stream.open(tx, asset, judge.rules, model, int(rows.times[0]))
            newest = int(rows.times[-1])
            if found := stream.score(judge.rules.scans(rows).rows)[1]:
                parts.append(_excess(found, 0, len(found.times) - 1))
    unstored = np.flatnonzero((scored.times > max(newest, start - 1)) & (scored.times <= end))
    if len(unstored):
        parts.append(_excess(scored, unstored[0], unstored[-1]))
    states = np.concatenate(parts)
    # On their way to a state and back, the statistics pass through every size.
    states = states[ROWS_NEEDED[SHIFT] - 1 : max(len(states) - LONG * returns, 2 * SHORT)]
    model.states[span] = states[:: 1 + len(states) // 256].astype(np.float32)
    return model.states[span]
