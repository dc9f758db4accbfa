"""Removing readings: to undo a wrong import, and when they are past retention."""

import time

from faultwatch.app import spans
from faultwatch.app.alarms import decisions
from faultwatch.app.alarms import records as alarms
from faultwatch.app.assets import labels, readings, schedule, types
from faultwatch.app.assets import records as assets
from faultwatch.app.assets.records import Asset
from faultwatch.app.assets.state import Period
from faultwatch.app.db import rows as stored
from faultwatch.app.db import tables
from faultwatch.app.db.database import Database, Tx
from faultwatch.app.times import EARLIEST, LATEST, SECOND
from faultwatch.app.tracking.anomalies import Tracker

# Values that one transaction removes at most, so that ingest is not held up.
CELLS_AT_A_TIME = 4_000_000
PAUSE = 0.01  # seconds between two of them, in which others get the lock


def thin_out(db: Database, name: str, start: int, end: int) -> int:
    """Remove all but the last transaction's worth of a long range. Returns how many readings went."""
    removed = 0
    while True:
        with db.write() as tx:
            asset = assets.load(tx, name, lock=True)
            until = _one_step(tx, asset, start, end)
            if until >= min(end, asset.span[1]):
                return removed
            removed += readings.erase(tx, asset, start, until)
            assets.save(tx, asset)
        time.sleep(PAUSE)


def delete(tx: Tx, name: str, start: int, end: int, removed: int = 0) -> int:
    """Undo a wrong import: its readings, their alarms, and whatever was learnt from them.

    `removed` is how many of them `thin_out` has taken already.
    """
    asset = assets.load(tx, name, lock=True)
    deleted = readings.erase(tx, asset, start, end)
    if not (deleted or removed):
        return 0
    table = tables.alarms
    doomed = alarms.find(tx, asset, table.c.start_time.between(start, end))
    for alarm in doomed:
        if alarm.end_time is None:
            decisions.end(tx, asset, alarm, "deletion", "deleted with its readings")
    alarms.remove(tx, table.c.asset_id == asset.id, table.c.start_time.between(start, end))

    state = asset.state
    gone = {alarm.id for alarm in doomed}
    state.chatter = {n: x for n, x in state.chatter.items() if x.alarms[-1] not in gone}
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
    types.share(tx, asset)
    assets.save(tx, asset)
    return deleted


def expire(db: Database, days: float) -> None:
    """Remove old readings, except those of baselines, labels, and alarms about the machine."""
    with db.read() as tx:
        cutoff = tx.now - int(days * 86400 * SECOND)
        ids = [asset.id for asset in assets.load_many(tx, tables.assets.c.first_time < cutoff)]
    for asset_id in ids:
        while _expire_some(db, asset_id, cutoff):
            time.sleep(PAUSE)


def _expire_some(db: Database, asset_id: int, cutoff: int) -> bool:
    """One short transaction's worth, so that ingest is not held up."""
    with db.write() as tx:
        for asset in assets.load_many(tx, tables.assets.c.id == asset_id, lock=True):
            kept = [(period.start, period.until) for period in asset.state.periods]
            kept += [
                (label["start"], label["end"]) for label in labels.find(tx, asset, EARLIEST, cutoff)
            ]
            of_machine = tables.alarms.c.kind.not_in(["silent", "stuck"])
            for alarm in alarms.find(tx, asset, of_machine, alarms.overlaps(EARLIEST, cutoff)):
                kept.append(
                    (alarm.start_time, LATEST if alarm.end_time is None else alarm.end_time)
                )
            # The newest reading stays, as the mark that tells new readings from late ones.
            for start, end in spans.without(
                [(EARLIEST, min(cutoff, (asset.last_time or 0) - 1))], kept
            ):
                if readings.erase(tx, asset, start, _one_step(tx, asset, start, end)):
                    assets.save(tx, asset)
                    return True
    return False


def _one_step(tx: Tx, asset: Asset, start: int, end: int) -> int:
    """Where one transaction's worth of this range ends."""
    return stored.enough(
        tx, asset.id, start, end, CELLS_AT_A_TIME // max(asset.width, 8), newest=False
    )[1]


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
