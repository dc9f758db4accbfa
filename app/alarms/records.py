"""Alarm records: reading them, and storing each step of their lives."""

from typing import Any

import sqlalchemy as sa

from faultwatch.app import metrics
from faultwatch.app.alarms import routing
from faultwatch.app.assets.records import Asset
from faultwatch.app.db.database import Tx
from faultwatch.app.db.tables import alarm_events, alarms, assets, labels
from faultwatch.app.errors import NotFoundError
from faultwatch.app.tracking import lifecycle, priority
from faultwatch.app.tracking.lifecycle import Status

ACTIVE = alarms.c.end_time.is_(None)
BY_MODEL = alarms.c.kind.in_(["anomaly", "unfamiliar"])
# The events after which an earlier acknowledgement no longer counts.
WORSE, LIVE = "got clearly worse", "goes on in live readings"
ACKNOWLEDGED, RECALLED, COMMENT = "acknowledged", "acknowledgement taken back", "comment"
_LIKE, _LIKE_ASSET = labels.alias("like_label"), assets.alias("like_asset")
QUERY = sa.select(
    alarms,
    assets.c.name.label("asset"),
    assets.c.area,
    assets.c.type,
    assets.c.last_time.label("newest"),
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
        "priority": priority.NAMES[row.priority],
        "resembled": like if row.resembled_asset else None,
        "state": "active" if row.end_time is None else "cleared",
        "start": row.start_time,
        "end": row.end_time,
        "trend": row.trend if row.end_time is None else None,
        "acknowledged": row.acknowledged_by is not None,
        "shelved_until": row.shelved_until if (row.shelved_until or 0) > now else None,
    }


def describe(tx: Tx, alarm_id: int) -> dict[str, Any]:
    alarm = view(fetch(tx, alarm_id), tx.now)
    query = sa.select(alarm_events).where(alarm_events.c.alarm_id == alarm_id).order_by("id")
    return alarm | {"events": tx.conn.execute(query).mappings().all()}


def create(tx: Tx, asset: Asset, kind: str, quiet: bool, **values: Any) -> int:
    status, message = lifecycle.step(Status(), lifecycle.Raised(quiet))
    values |= {"asset_id": asset.id, "kind": kind, "created": tx.now, "quiet": status.quiet}
    values |= {"priority": priority.of(values, asset.settings.criticality), "called": tx.now}
    insert = alarms.insert().values(**values).returning(alarms.c.id)
    alarm_id: int = tx.conn.execute(insert).scalar_one()
    metrics.ALARMS.labels(kind).inc()
    record(tx, alarm_id, "raised")
    _notify(tx, alarm_id, message)
    return alarm_id


def apply(
    tx: Tx,
    alarm_id: int,
    event: lifecycle.Event,
    note: str,
    remark: str | None = None,
    **values: Any,
) -> bool:
    """Take an alarm through an event of its life. Returns whether that changed anything.

    If so, `values` are stored too, and `note` joins its list of events, with someone's `remark`.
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
    if after.calls and not before.calls:
        values["called"] = tx.now
    if after.acknowledged_by and row.answered is None:
        values["answered"] = tx.now
    update(tx, alarm_id, **values)
    if note:
        record(tx, alarm_id, note, remark)
    _notify(tx, alarm_id, message)
    return True


def clear(
    tx: Tx, alarm_id: int, end: int, at: int, by: str | None = None, note: str = "cleared"
) -> None:
    """`end` is the last reading that was out, and `at` the one at which that became clear."""
    apply(tx, alarm_id, lifecycle.Ended(), note, end_time=end, cleared_time=at, ended_by=by)


def resume(tx: Tx, alarm_id: int, quiet: bool = False) -> None:
    apply(tx, alarm_id, lifecycle.Raised(quiet), "came back")


def escalate(tx: Tx, asset: Asset, alarm_id: int, why: str, quiet: bool) -> None:
    """Bring a standing alarm back to people's attention."""
    update(
        tx, alarm_id, worsened=True, priority=_priority(asset, fetch(tx, alarm_id), worsened=True)
    )
    apply(tx, alarm_id, lifecycle.Worsened(quiet), f"{WORSE}: {why}" if why else WORSE)


def revise(tx: Tx, asset: Asset, alarm_id: int, **values: Any) -> None:
    """Change what an alarm says. If its priority rises, it reaches those who now qualify."""
    row = fetch(tx, alarm_id)
    update(tx, alarm_id, **values, priority=(now := _priority(asset, row, **values)))
    if now > row.priority:
        _reroute(tx, alarm_id)


def reconsider(tx: Tx, asset: Asset) -> None:
    """The asset's criticality or area has changed."""
    for row in find(tx, asset, ACTIVE):
        update(tx, row.id, priority=priority.of(row._mapping, asset.settings.criticality))
        _reroute(tx, row.id)


def _priority(asset: Asset, row: Any, **values: Any) -> int:
    """It never falls by itself, so that nobody who was called wonders why."""
    return max(row.priority, priority.of({**row._mapping, **values}, asset.settings.criticality))


def _reroute(tx: Tx, alarm_id: int) -> None:
    alarm = view(fetch(tx, alarm_id), tx.now)
    if alarm["end"] is None and not (alarm["quiet"] or alarm["shelved_until"]):
        routing.route(tx, None, alarm)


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


def record(tx: Tx, alarm_id: int, event: str, note: str | None = None) -> None:
    entry = {"alarm_id": alarm_id, "created": tx.now, "author": tx.actor, "event": event}
    tx.conn.execute(alarm_events.insert(), entry | {"note": note})


def _notify(tx: Tx, alarm_id: int, message: lifecycle.Message | None) -> None:
    if message:
        routing.route(tx, message, view(fetch(tx, alarm_id), tx.now))
