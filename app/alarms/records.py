"""Alarm records: raising and clearing them, reading them, and what operators do to them."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from faultwatch.app import metrics
from faultwatch.app.alarms import outbox
from faultwatch.app.assets.records import Asset, load, save
from faultwatch.app.db.database import Tx
from faultwatch.app.db.paging import Paging
from faultwatch.app.db.tables import alarm_events, alarms, assets, labels
from faultwatch.app.errors import InvalidError, NotFoundError
from faultwatch.app.times import EARLIEST, LATEST, format_time, parse_time

ACTIVE = alarms.c.end_time.is_(None)
BY_MODEL = alarms.c.kind.in_(["anomaly", "unfamiliar"])
QUERY = sa.select(
    alarms,
    assets.c.name.label("asset"),
    labels.c.kind.label("label"),
    labels.c.name.label("label_name"),
    labels.c.model.label("label_model"),
).select_from(alarms.join(assets).outerjoin(labels, labels.c.id == alarms.c.label_id))


@dataclass(frozen=True)
class Filter:
    asset: str | None = None
    state: str | None = None
    kind: str | None = None
    start: int = EARLIEST
    end: int = LATEST
    acknowledged: bool | None = None

    def apply(self, query: sa.Select[Any]) -> sa.Select[Any]:
        if self.asset is not None:
            query = query.where(assets.c.name == self.asset)
        if self.state:
            query = query.where(ACTIVE if self.state == "active" else ~ACTIVE)
        if self.kind:
            query = query.where(alarms.c.kind == self.kind)
        if self.acknowledged is not None:
            query = query.where(alarms.c.acknowledged_by.is_(None) != self.acknowledged)
        if (self.start, self.end) != (EARLIEST, LATEST):
            query = query.where(overlaps(self.start, self.end))
        return query


def overlaps(start: int, end: int) -> sa.ColumnElement[bool]:
    return (alarms.c.start_time <= end) & (ACTIVE | (alarms.c.end_time >= start))


def find(tx: Tx, asset: Asset, *conditions: sa.ColumnElement[bool]) -> list[Any]:
    query = QUERY.where(alarms.c.asset_id == asset.id, *conditions).order_by(alarms.c.start_time)
    return list(tx.conn.execute(query))


def fetch(tx: Tx, alarm_id: int) -> Any:
    row = tx.conn.execute(QUERY.where(alarms.c.id == alarm_id)).first()
    if row is None:
        raise NotFoundError(f"There is no alarm {alarm_id}. GET /alarms lists them.", "alarm")
    return row


def view(row: Any, now: int) -> dict[str, Any]:
    return {
        **row._mapping,
        "state": "active" if row.end_time is None else "cleared",
        "start": row.start_time,
        "end": row.end_time,
        "trend": row.trend if row.end_time is None else None,
        "acknowledged": row.acknowledged_by is not None,
        "shelved_until": row.shelved_until if (row.shelved_until or 0) > now else None,
    }


def listing(tx: Tx, wanted: Filter, paging: Paging) -> dict[str, Any]:
    order = [alarms.c.start_time, alarms.c.id]
    return paging.fetch(tx, wanted.apply(QUERY), order, lambda row: view(row, tx.now))


def describe(tx: Tx, alarm_id: int) -> dict[str, Any]:
    alarm = view(fetch(tx, alarm_id), tx.now)
    query = sa.select(alarm_events).where(alarm_events.c.alarm_id == alarm_id).order_by("id")
    return alarm | {"events": tx.conn.execute(query).mappings().all()}


def raise_alarm(tx: Tx, asset: Asset, kind: str, **values: Any) -> int:
    insert = alarms.insert().values(asset_id=asset.id, kind=kind, created=tx.now, **values)
    alarm_id: int = tx.conn.execute(insert.returning(alarms.c.id)).scalar_one()
    metrics.ALARMS.labels(kind).inc()
    record(tx, alarm_id, "raised")
    notify(tx, alarm_id, "raised")
    return alarm_id


def clear(tx: Tx, alarm_id: int, end: int, at: int, why: str = "cleared") -> None:
    latest_start = sa.case((alarms.c.start_time > end, alarms.c.start_time), else_=end)
    update(tx, alarm_id, end_time=latest_start, cleared_time=at)
    record(tx, alarm_id, why)
    notify(tx, alarm_id, "cleared")


def resume(tx: Tx, alarm_id: int) -> bool:
    """Make a cleared question active again and notify nobody, unless it has been answered."""
    unanswered = (alarms.c.id == alarm_id) & alarms.c.label_id.is_(None) & ~alarms.c.learnt
    again = alarms.update().where(unanswered).values(end_time=None, cleared_time=None, quiet=True)
    if resumed := bool(tx.conn.execute(again).rowcount):
        record(tx, alarm_id, "came back")
    return resumed


def end_standing(tx: Tx, asset: Asset, row: Any, why: str) -> None:
    """Clear an active alarm by someone's decision, and make the asset forget its episode."""
    state = asset.state
    end = row.start_time if asset.last_time is None else asset.last_time
    if anomaly := state.anomaly.find(row.id):
        state.anomaly.forget(anomaly)
    for tracker in state.limits.values():
        if tracker.episode and tracker.episode.alarm == row.id:
            tracker.episode = None
    if row.kind in ("silent", "stuck"):
        getattr(state, row.kind).clear()
    clear(tx, row.id, end, end, why)


def excuse(tx: Tx, asset: Asset, row: Any, why: str) -> None:
    """Clear an active alarm whose state the next model will know. Until then it raises no other."""
    if anomaly := asset.state.anomaly.find(row.id):
        asset.state.anomaly.excuse(anomaly)
        asset.state.excused_until = asset.wanted
    end_standing(tx, asset, row, why)


def escalate(tx: Tx, alarm_id: int, why: str, quiet: bool) -> None:
    """Bring a standing alarm back to people's attention."""
    update(tx, alarm_id, acknowledged_by=None, shelved_until=None, quiet=alarms.c.quiet & quiet)
    record(tx, alarm_id, why)
    if not quiet:
        notify(tx, alarm_id, "worsened")


def go_live(tx: Tx, alarm_id: int) -> None:
    """A fault that began in imported history goes on in live readings: people must hear of it."""
    still_quiet = alarms.update().where(alarms.c.id == alarm_id, alarms.c.quiet)
    if tx.conn.execute(still_quiet.values(quiet=False, acknowledged_by=None)).rowcount:
        notify(tx, alarm_id, "raised")


def acknowledge(tx: Tx, alarm_id: int) -> dict[str, Any]:
    if _attend(tx, alarm_id).acknowledged_by is None:
        update(tx, alarm_id, acknowledged_by=tx.actor)
        record(tx, alarm_id, "acknowledged")
    return describe(tx, alarm_id)


def shelve(tx: Tx, alarm_id: int, until: object) -> dict[str, Any]:
    row = _attend(tx, alarm_id)
    end = parse_time(until, load(tx, row.asset_id).settings.timezone, "until")
    if end <= tx.now:
        raise InvalidError(f"`until` must be later than now, {format_time(tx.now)}.", "until")
    update(tx, alarm_id, shelved_until=end)
    record(tx, alarm_id, f"shelved until {format_time(end)[:16].replace('T', ' ')} UTC")
    notify(tx, alarm_id, "shelved")
    return describe(tx, alarm_id)


def unshelve_expired(tx: Tx) -> None:
    expired = alarms.update().where(alarms.c.shelved_until <= tx.now).values(shelved_until=None)
    for alarm_id, end in tx.conn.execute(expired.returning(alarms.c.id, alarms.c.end_time)).all():
        if end is None:
            record(tx, alarm_id, "came off the shelf")
            notify(tx, alarm_id, "raised")


def update(tx: Tx, alarm_id: int, **values: Any) -> None:
    tx.conn.execute(alarms.update().where(alarms.c.id == alarm_id).values(**values))


def record(tx: Tx, alarm_id: int, event: str) -> None:
    entry = {"alarm_id": alarm_id, "created": tx.now, "author": tx.actor, "event": event}
    tx.conn.execute(alarm_events.insert(), entry)


def notify(tx: Tx, alarm_id: int, event: str) -> None:
    alarm = view(fetch(tx, alarm_id), tx.now)
    if not alarm["quiet"] and (alarm["shelved_until"] is None or event == "shelved"):
        outbox.queue(tx, event, alarm)


def _attend(tx: Tx, alarm_id: int) -> Any:
    """Someone has seen the alarm as it is now, so 'worse' is measured from here."""
    asset = load(tx, fetch(tx, alarm_id).asset_id, lock=True)
    if anomaly := asset.state.anomaly.find(alarm_id):
        asset.state.anomaly.notice(anomaly)
        save(tx, asset)
    return fetch(tx, alarm_id)
