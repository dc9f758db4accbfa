"""Removing readings: to undo a wrong import, and when they are past retention."""

import numpy as np

from faultwatch.app import spans
from faultwatch.app.alarms import decisions
from faultwatch.app.alarms import records as alarms
from faultwatch.app.assets import labels, schedule
from faultwatch.app.assets import records as assets
from faultwatch.app.assets.records import Asset
from faultwatch.app.assets.state import Period
from faultwatch.app.db import rows as stored
from faultwatch.app.db import summaries, tables
from faultwatch.app.db.database import Database, Tx
from faultwatch.app.queries.readings import PAGE_CELLS
from faultwatch.app.times import EARLIEST, LATEST, SECOND
from faultwatch.app.tracking.anomalies import Tracker

EXPIRED_AT_A_TIME = 20_000


def delete(tx: Tx, name: str, start: int, end: int) -> int:
    """Undo a wrong import: its readings, their alarms, and whatever was learnt from them."""
    asset = assets.load(tx, name, lock=True)
    deleted = _erase(tx, asset, start, end)
    if not deleted:
        return 0
    table = tables.alarms
    doomed = alarms.find(tx, asset, table.c.start_time.between(start, end))
    for alarm in doomed:
        if alarm.end_time is None:
            decisions.end(tx, asset, alarm, "deletion", "deleted with its readings")
    alarms.remove(tx, table.c.asset_id == asset.id, table.c.start_time.between(start, end))

    state = asset.state
    gone = {alarm.id for alarm in doomed}
    state.broken = [broken for broken in state.broken if broken.alarm not in gone]
    if not any(anomaly.alarm for anomaly in state.anomaly.anomalies):
        state.anomaly = Tracker()
    for tracker in state.limits.values():
        tracker.latest = asset.last_time
        if tracker.crossing and start <= tracker.crossing.start <= end:
            tracker.crossing = None
    for label in labels.find(tx, asset, start, end):
        left = stored.count(tx, asset.id, label["start"], label["end"], at_most=1)
        if not left and label["kind"] != "ignore":
            tx.conn.execute(tables.labels.delete().where(tables.labels.c.id == label["id"]))
            asset.want_model("readings deleted", tx.actor)
    first, last = asset.span
    for period in state.periods:
        if period.end is not None and start <= period.end <= end:
            schedule.reopen(asset, period)
        period.readings = stored.count(tx, asset.id, period.start, period.until, period.readings)
        period.earlier = (
            min(period.earlier, state.samples[period.key or 0]) if period.kind == "sensor" else 0
        )
        period.next_check = period.next_fit = 0
        period.elapsed = max(min(period.elapsed, last - max(period.start, first)), 0)
    state.periods = [p for p in state.periods if p.kind != "sensor" or state.samples[p.key or 0]]
    baseline = [p for p in state.periods if p.kind != "sensor"]
    left = sum(stored.count(tx, asset.id, p.start, p.until, schedule.FIRST_MODEL) for p in baseline)
    touched = any(p.start <= end and p.until >= start for p in state.periods)
    if touched and left < schedule.FIRST_MODEL:
        _start_afresh(tx, asset)
    elif touched or labels.find(tx, asset, start, end):
        asset.want_model("readings deleted", tx.actor)
    assets.save(tx, asset)
    return deleted


def expire(db: Database, days: float) -> None:
    """Remove old readings, except those of baselines, labels and alarms."""
    with db.read() as tx:
        cutoff = tx.now - int(days * 86400 * SECOND)
        ids = [asset.id for asset in assets.load_many(tx, tables.assets.c.first_time < cutoff)]
    for asset_id in ids:
        while _expire_some(db, asset_id, cutoff):
            pass


def _expire_some(db: Database, asset_id: int, cutoff: int) -> bool:
    """One short transaction's worth, so that ingest is not held up."""
    with db.write() as tx:
        for asset in assets.load_many(tx, tables.assets.c.id == asset_id, lock=True):
            kept = [(period.start, period.until) for period in asset.state.periods]
            kept += [
                (label["start"], label["end"]) for label in labels.find(tx, asset, EARLIEST, cutoff)
            ]
            for alarm in alarms.find(tx, asset, alarms.overlaps(EARLIEST, cutoff)):
                kept.append(
                    (alarm.start_time, LATEST if alarm.end_time is None else alarm.end_time)
                )
            # The newest reading stays, as the mark that tells new readings from late ones.
            for start, end in spans.without(
                [(EARLIEST, min(cutoff, (asset.last_time or 0) - 1))], kept
            ):
                rows = stored.read(tx, asset.id, asset.width, start, end, EXPIRED_AT_A_TIME)
                if len(rows):
                    _erase(tx, asset, start, int(rows.times[-1]))
                    assets.save(tx, asset)
                    return True
    return False


def _erase(tx: Tx, asset: Asset, start: int, end: int) -> int:
    state = asset.state
    samples = np.array(state.samples)
    for page in stored.pages(
        tx, asset.id, asset.width, start, end, PAGE_CELLS // max(asset.width, 20)
    ):
        samples -= (~np.isnan(page.values)).sum(axis=0)
    deleted = stored.delete(tx, asset.id, start, end)
    state.samples = samples.tolist()
    asset.readings -= deleted
    oldest, newest = (
        stored.read(tx, asset.id, asset.width, limit=1, newest=n) for n in (False, True)
    )
    asset.first_time, asset.last_time = (
        int(r.times[0]) if len(r) else None for r in (oldest, newest)
    )
    asset.score = next((float(score) for score in newest.scores if score == score), None)
    if start <= state.summarised:
        summaries.rebuild(tx, asset.id, asset.width, start, min(end, state.summarised))
    mark = EARLIEST - 1 if asset.last_time is None else asset.last_time
    state.settled, state.summarised = min(state.settled, mark), min(state.summarised, mark)
    state.scanned = min(state.scanned or mark, mark) if asset.readings else None
    state.unsummarised = stored.count(tx, asset.id, state.summarised + 1, LATEST)
    return deleted


def _start_afresh(tx: Tx, asset: Asset) -> None:
    for alarm in alarms.find(tx, asset, alarms.ACTIVE):
        decisions.end(tx, asset, alarm, "deletion", "cleared: the baseline was deleted")
    asset.state.periods = [Period("baseline", readings=asset.readings)]
    asset.state.anomaly, asset.state.requests, asset.state.unreviewed = Tracker(), [], None
    if not asset.readings:
        asset.state.joined = {}
    asset.model, asset.held, asset.patience = None, False, None
    asset.wanted += 1  # past any fit that is under way
    asset.trained, asset.training_error = asset.wanted, None
    if schedule.can_refit(asset):
        asset.want_model("readings deleted", tx.actor)
