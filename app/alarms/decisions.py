"""What people do to a standing alarm, and how that is undone.

An alarm that was not cleared by recovery says what ended it, in `ended_by`. A record is named with
its number, as in "label 7", "change 2" or "baseline 4", so that taking it away finds its alarms.
"""

from typing import Any

import sqlalchemy as sa

from faultwatch.app.alarms import chatter
from faultwatch.app.alarms import records as alarms
from faultwatch.app.assets import records as assets
from faultwatch.app.assets.records import Asset
from faultwatch.app.db.database import Tx
from faultwatch.app.db.tables import alarm_events, labels
from faultwatch.app.db.tables import alarms as table
from faultwatch.app.db.tables import assets as assets_table
from faultwatch.app.errors import ConflictError, InvalidError
from faultwatch.app.times import LATEST, format_time, parse_time
from faultwatch.app.tracking import lifecycle

# These leave an alarm free to come back, if its readings are still out when judged again. The last
# is for a fault among old readings that ran on past those that were being judged.
SETTING, UNDONE, UNFINISHED = "setting", "undone", "unfinished"
NOTES = {
    "pause": "cleared: the readings stopped for a long time",
    "instrument": "cleared: the sensor is stuck, and has an alarm for that",
    "another fault": "cleared: a different fault has taken its place",
}


def stands(row: Any) -> bool:
    """Whether this alarm was ended for a reason that still holds."""
    return row.ended_by not in (None, SETTING, UNDONE, UNFINISHED)


def acknowledge(tx: Tx, alarm_id: int, note: str | None = None) -> dict[str, Any]:
    _attend(tx, alarm_id)
    first = alarms.apply(tx, alarm_id, lifecycle.Acknowledged(tx.actor), alarms.ACKNOWLEDGED, note)
    if note and not first:  # someone else was quicker, and the note must not be lost
        alarms.record(tx, alarm_id, alarms.COMMENT, note)
    return alarms.describe(tx, alarm_id)


def unacknowledge(tx: Tx, alarm_id: int) -> dict[str, Any]:
    lock(tx, [alarm_id])
    if alarms.fetch(tx, alarm_id).label:
        raise ConflictError("Its label answers this alarm. Delete the label instead.")
    alarms.apply(tx, alarm_id, lifecycle.Recalled(None), alarms.RECALLED)
    return alarms.describe(tx, alarm_id)


def comment(tx: Tx, alarm_id: int, text: str) -> dict[str, Any]:
    lock(tx, [alarm_id])
    alarms.record(tx, alarm_id, alarms.COMMENT, text)
    return alarms.describe(tx, alarm_id)


def shelve(tx: Tx, alarm_id: int, until: object, reason: str | None = None) -> dict[str, Any]:
    end = parse_time(until, _attend(tx, alarm_id).settings.timezone, "until")
    if end <= tx.now:
        raise InvalidError(f"`until` must be later than now, {format_time(tx.now)}.", "until")
    note = f"shelved until {format_time(end)[:16].replace('T', ' ')} UTC"
    alarms.apply(tx, alarm_id, lifecycle.Shelved(end), note, reason)
    return alarms.describe(tx, alarm_id)


def unshelve(tx: Tx, alarm_id: int) -> dict[str, Any]:
    lock(tx, [alarm_id])
    alarms.apply(tx, alarm_id, lifecycle.ShelfExpired(), "taken off the shelf")
    return alarms.describe(tx, alarm_id)


def lock(tx: Tx, alarm_ids: list[int]) -> None:
    """Lock these alarms' assets, in the order in which ingest does."""
    owners = {alarms.fetch(tx, alarm_id).asset_id for alarm_id in alarm_ids}
    assets.load_many(tx, assets_table.c.id.in_(owners), lock=True)


def end(tx: Tx, asset: Asset, row: Any, by: str, note: str) -> None:
    """Clear an active alarm, and forget what led to it. If that goes on, it is a new alarm."""
    state = asset.state
    if anomaly := state.anomaly.find(row.id):
        state.anomaly.forget(anomaly)
    for tracker in state.limits.values():
        if tracker.crossing and tracker.crossing.alarm == row.id:
            tracker.crossing = None
    state.broken = [broken for broken in state.broken if broken.alarm != row.id]
    _clear(tx, asset, row, by, note)


def excuse(tx: Tx, asset: Asset, row: Any, by: str, note: str) -> None:
    """Clear an active anomaly whose state the next model will know. Until then it raises no other."""
    if anomaly := asset.state.anomaly.find(row.id):
        asset.state.anomaly.excuse(anomaly)
        asset.state.excused_until = asset.wanted
    end(tx, asset, row, by, note)


def silence(tx: Tx, asset: Asset, row: Any, by: str, until: int = LATEST) -> None:
    """Clear an active limit or instrument alarm, which stays quiet for as long as its cause lasts.

    An instrument that is still broken after `until` gets a new alarm.
    """
    notice(asset, row.id)
    for broken in asset.state.broken:
        if broken.alarm == row.id:
            broken.ignored_until = until
            if row.kind == "silent" and until < LATEST:
                asset.patience = asset.state.patience
    _clear(tx, asset, row, by, "cleared")


def undo(tx: Tx, asset: Asset, by: str, since: int) -> int:
    """A record that took effect at `since` is gone, and with it its effect on the alarms that it ended.

    Returns the time from which to judge again: early enough to tell those alarms apart.
    """
    ended = alarms.find(tx, asset, table.c.ended_by == by)
    for row in ended:
        undo_for(tx, asset, row)
    return min([since, *(row.start_time for row in ended if row.kind in ("anomaly", "unfamiliar"))])


def undo_for(tx: Tx, asset: Asset, row: Any) -> None:
    """An alarm that was silenced returns at once, and any other when its readings are judged again."""
    alarms.update(tx, row.id, ended_by=UNDONE, learnt=False)
    if alarms.fetch(tx, row.id).label is None:
        restore_acknowledgement(tx, row.id)
    lasting = [t.crossing.alarm for t in asset.state.limits.values() if t.crossing]
    for broken in asset.state.broken:
        if broken.alarm == row.id:
            broken.ignored_until = None
            lasting.append(row.id)
    if row.id in lasting:
        alarms.resume(tx, row.id, row.quiet)


def restore_acknowledgement(tx: Tx, alarm_id: int) -> None:
    """Leave an alarm acknowledged only if someone did just that, since it last called."""
    events = alarm_events.c
    calls = events.event.startswith(alarms.WORSE) | events.event.in_([alarms.LIVE, alarms.RECALLED])
    query = sa.select(events.event, events.author).where(events.alarm_id == alarm_id)
    query = query.where(calls | (events.event == alarms.ACKNOWLEDGED)).order_by(events.id.desc())
    latest = tx.conn.execute(query.limit(1)).first()
    by = latest.author if latest and latest.event == alarms.ACKNOWLEDGED else None
    alarms.apply(tx, alarm_id, lifecycle.Recalled(by), "")


def forget_unlabelled_faults(tx: Tx, asset: Asset) -> None:
    """No alarm resembles a fault whose last label is gone, here and on its siblings."""
    family = sa.select(assets_table.c.id).where(assets_table.c.type == (asset.settings.type or ""))
    ours = (labels.c.asset_id == asset.id) | labels.c.asset_id.in_(family)
    named = ours & (labels.c.kind == "fault") & labels.c.name.is_not(None)
    names = sa.select(labels.c.name).where(named)
    stale = table.update().where(table.c.asset_id == asset.id, table.c.resembles.not_in(names))
    tx.conn.execute(stale.values(resembles=None, resembled_label=None))
    for anomaly in [anomaly for anomaly in asset.state.anomaly.anomalies if anomaly.verdicts]:
        known = {"", *tx.conn.scalars(names.distinct())}
        anomaly.verdicts = {name: n for name, n in anomaly.verdicts.items() if name in known}


def notice(asset: Asset, alarm_id: int) -> None:
    """Someone has seen the alarm as it is now, so worse is measured from here."""
    if anomaly := asset.state.anomaly.find(alarm_id):
        asset.state.anomaly.notice(anomaly)
    for tracker in asset.state.limits.values():
        if tracker.crossing and tracker.crossing.alarm == alarm_id:
            tracker.crossing.notice()


def _attend(tx: Tx, alarm_id: int) -> Asset:
    asset = assets.load(tx, alarms.fetch(tx, alarm_id).asset_id, lock=True)
    notice(asset, alarm_id)
    assets.save(tx, asset)
    return asset


def _clear(tx: Tx, asset: Asset, row: Any, by: str, note: str) -> None:
    last = row.start_time if asset.last_time is None else asset.last_time
    chatter.forget(asset, row.id)
    alarms.clear(tx, row.id, last, last, by, note)
