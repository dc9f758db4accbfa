"""Alarm records: reading them, and storing each step of their lives."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from faultwatch.app import metrics
from faultwatch.app.alarms import outbox
from faultwatch.app.assets.records import Asset
from faultwatch.app.db.database import Tx
from faultwatch.app.db.paging import Paging
from faultwatch.app.db.tables import alarm_events, alarms, assets, labels
from faultwatch.app.errors import NotFoundError
from faultwatch.app.times import EARLIEST, LATEST
from faultwatch.app.tracking import lifecycle
from faultwatch.app.tracking.lifecycle import Status

ACTIVE = alarms.c.end_time.is_(None)
BY_MODEL = alarms.c.kind.in_(["anomaly", "unfamiliar"])
# The events after which an earlier acknowledgement no longer counts.
WORSE, LIVE = "got clearly worse", "goes on in live readings"
_LIKE, _LIKE_ASSET = labels.alias("like_label"), assets.alias("like_asset")
QUERY = sa.select(
    alarms,
    assets.c.name.label("asset"),
    labels.c.kind.label("label"),
    labels.c.name.label("label_name"),
    labels.c.model.label("label_model"),
    _LIKE.c.start_time.label("resembled_start"),
    _LIKE_ASSET.c.name.label("resembled_asset"),
).select_from(
    alarms.join(assets)
    .outerjoin(labels, labels.c.id == alarms.c.label_id)
    .outerjoin(_LIKE, _LIKE.c.id == alarms.c.resembled_label)
    .outerjoin(_LIKE_ASSET, _LIKE_ASSET.c.id == _LIKE.c.asset_id)
)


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
    like = {
        "asset": row.resembled_asset,
        "start": row.resembled_start,
        "label": row.resembled_label,
    }
    return {
        **row._mapping,
        "resembled": like if row.resembled_asset else None,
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


def create(tx: Tx, asset: Asset, kind: str, quiet: bool, **values: Any) -> int:
    status, message = lifecycle.step(Status(), lifecycle.Raised(quiet))
    values |= {"asset_id": asset.id, "kind": kind, "created": tx.now, "quiet": status.quiet}
    insert = alarms.insert().values(**values).returning(alarms.c.id)
    alarm_id: int = tx.conn.execute(insert).scalar_one()
    metrics.ALARMS.labels(kind).inc()
    record(tx, alarm_id, "raised")
    _notify(tx, alarm_id, message)
    return alarm_id


def apply(tx: Tx, alarm_id: int, event: lifecycle.Event, note: str, **values: Any) -> bool:
    """Take an alarm through an event of its life. Returns whether that changed anything.

    If so, `values` are stored too, and `note` joins its list of events.
    """
    row = fetch(tx, alarm_id)
    before = Status(row.end_time is None, row.acknowledged_by, row.shelved_until, row.quiet)
    after, message = lifecycle.step(before, event)
    if after == before and message is None:
        return False
    if after.active:
        values |= {"end_time": None, "cleared_time": None, "ended_by": None}
    elif before.active:
        values["end_time"] = max(values["end_time"], row.start_time)
    values |= {name: getattr(after, name) for name in ("acknowledged_by", "shelved_until", "quiet")}
    update(tx, alarm_id, **values)
    if note:
        record(tx, alarm_id, note)
    _notify(tx, alarm_id, message)
    return True


def clear(
    tx: Tx, alarm_id: int, end: int, at: int, by: str | None = None, note: str = "cleared"
) -> None:
    """`end` is the last reading that was out, and `at` the one at which that became clear."""
    apply(tx, alarm_id, lifecycle.Ended(), note, end_time=end, cleared_time=at, ended_by=by)


def resume(tx: Tx, alarm_id: int, quiet: bool = False) -> None:
    apply(tx, alarm_id, lifecycle.Raised(quiet), "came back")


def escalate(tx: Tx, alarm_id: int, why: str, quiet: bool) -> None:
    """Bring a standing alarm back to people's attention."""
    apply(tx, alarm_id, lifecycle.Worsened(quiet), f"{WORSE}: {why}" if why else WORSE)


def go_live(tx: Tx, alarm_id: int) -> None:
    apply(tx, alarm_id, lifecycle.WentLive(), LIVE)


def unshelve_expired(tx: Tx) -> None:
    for row in tx.conn.execute(QUERY.where(alarms.c.shelved_until <= tx.now)).all():
        note = "came off the shelf" if row.end_time is None else ""
        apply(tx, row.id, lifecycle.ShelfExpired(), note)


def update(tx: Tx, alarm_id: int, **values: Any) -> None:
    """For what an alarm says. Its status changes through `apply`."""
    tx.conn.execute(alarms.update().where(alarms.c.id == alarm_id).values(**values))


def remove(tx: Tx, *conditions: sa.ColumnElement[bool]) -> None:
    tx.conn.execute(alarms.delete().where(*conditions))


def record(tx: Tx, alarm_id: int, event: str) -> None:
    entry = {"alarm_id": alarm_id, "created": tx.now, "author": tx.actor, "event": event}
    tx.conn.execute(alarm_events.insert(), entry)


def _notify(tx: Tx, alarm_id: int, message: lifecycle.Message | None) -> None:
    if message:
        outbox.queue(tx, message, view(fetch(tx, alarm_id), tx.now))
