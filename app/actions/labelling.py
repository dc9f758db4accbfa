"""Operators' labels, and what each does to alarms and to the next model."""

from typing import Any

import sqlalchemy as sa

from faultwatch.app.alarms import hindsight
from faultwatch.app.alarms import records as alarms
from faultwatch.app.assets import labels as stored
from faultwatch.app.assets import records as assets
from faultwatch.app.assets import schedule
from faultwatch.app.assets.records import Asset
from faultwatch.app.db import rows, tables
from faultwatch.app.db.database import Tx
from faultwatch.app.db.tables import labels
from faultwatch.app.errors import InvalidError, NotFoundError
from faultwatch.app.schemas import NewLabel
from faultwatch.app.times import format_time, parse_range


def create(tx: Tx, new: NewLabel) -> dict[str, Any]:
    if new.alarm is None:
        asset = assets.load(tx, new.asset or "", lock=True)
        start, end = _range(tx, asset, new)
        teaches = True
    else:
        asset = assets.load(tx, alarms.fetch(tx, new.alarm).asset_id, lock=True)
        alarm = alarms.fetch(tx, new.alarm)
        if new.asset not in (None, asset.name):
            raise InvalidError(
                f"Alarm {new.alarm} belongs to {asset.name!r}. Leave `asset` out.", "asset"
            )
        start = alarm.start_time
        end = max(start, asset.last_time or start) if alarm.end_time is None else alarm.end_time
        if alarm.learnt and alarm.end_time is not None and new.kind != "normal":
            end = hindsight.true_end(tx, asset, alarm)
        teaches = alarm.kind in ("anomaly", "limit", "unfamiliar")
    if new.kind != "ignore" and not teaches:
        raise InvalidError(
            f"A {alarm.kind} alarm is about an instrument, and says nothing of the machine's "
            "health. Acknowledge it, or label it `ignore`.",
            "kind",
        )

    values = new.model_dump(include={"kind", "name", "note"}) | {"alarm_id": new.alarm}
    values |= {"asset_id": asset.id, "start_time": start, "end_time": end}
    insert = labels.insert().values(author=tx.actor, created=tx.now, **values)
    label_id: int = tx.conn.execute(insert.returning(labels.c.id)).scalar_one()
    if schedule.can_refit(asset):
        asset.want_model(f"{new.kind} label" + (f" {new.name!r}" if new.name else ""), tx.actor)
    _apply(tx, asset, label_id, new, start, end)
    assets.save(tx, asset)

    rivals = labels.c.kind != "normal" if new.kind == "normal" else labels.c.kind == "normal"
    query = sa.select(labels.c.id).where(
        labels.c.asset_id == asset.id, rivals, stored.overlaps(start, end)
    )
    overlaps = tx.conn.scalars(query).all()
    view = stored.view(tx.conn.execute(stored.QUERY.where(labels.c.id == label_id)).one())
    return view | {"held": asset.held, "overlaps": overlaps, "message": _message(asset, overlaps)}


def delete(tx: Tx, label_id: int) -> None:
    asset_id = tx.conn.scalar(sa.select(labels.c.asset_id).where(labels.c.id == label_id))
    if asset_id is None:
        raise NotFoundError(f"There is no label {label_id}. GET /labels lists them.", "id")
    asset = assets.load(tx, asset_id, lock=True)
    for alarm in alarms.find(tx, asset, tables.alarms.c.label_id == label_id):
        others = sa.select(sa.func.max(labels.c.id)).where(
            labels.c.alarm_id == alarm.id, labels.c.id != label_id
        )
        alarms.update(tx, alarm.id, label_id=tx.conn.scalar(others))
        alarms.record(tx, alarm.id, "label deleted")
    tx.conn.execute(labels.delete().where(labels.c.id == label_id))
    asset.state.anomaly.excused.clear()
    if schedule.can_refit(asset):
        asset.want_model("label deleted", tx.actor)
    assets.save(tx, asset)


def _range(tx: Tx, asset: Asset, new: NewLabel) -> tuple[int, int]:
    start, end = parse_range(new.start, new.end, asset.settings.timezone, ("start", "end"))
    if new.kind != "ignore":
        if not rows.count(tx, asset.id, start, end, at_most=1):
            raise InvalidError(
                f"{asset.name!r} has no readings from {format_time(start)} to {format_time(end)}. "
                "Check the dates and their time zone.",
                "start",
            )
        if end > max(tx.now, asset.last_time or 0):  # nobody can vouch for readings still to come
            end = max(start, tx.now, asset.last_time or 0)
    return start, end


def _apply(tx: Tx, asset: Asset, label_id: int, new: NewLabel, start: int, end: int) -> None:
    """Mark the alarms that the label speaks of, and end those that it calls no fault."""
    table = tables.alarms
    kinds = {"fault": table.c.kind == "anomaly", "normal": alarms.BY_MODEL, "ignore": sa.true()}
    about = kinds[new.kind] & alarms.overlaps(start, end)
    for alarm in alarms.find(tx, asset, about if new.alarm is None else table.c.id == new.alarm):
        standing = alarm.end_time is None
        latest = alarm.end_time if not standing else asset.last_time or alarm.start_time
        if anomaly := asset.state.anomaly.find(alarm.id):
            latest = anomaly.last
        if not (alarm.id == new.alarm or new.kind == "fault" or start <= latest <= end):
            continue
        if not (new.kind == "normal" and alarm.label in ("fault", "ignore")):
            alarms.update(tx, alarm.id, label_id=label_id, learnt=False)
        alarms.update(tx, alarm.id, acknowledged_by=alarm.acknowledged_by or tx.actor)
        alarms.record(tx, alarm.id, f"labelled {new.kind}" + (f": {new.name}" if new.name else ""))
        disputed = any(label["kind"] == "fault" for label in stored.find(tx, asset, latest, latest))
        if standing and (new.kind == "ignore" or not (disputed or new.kind == "fault")):
            end_it = alarms.excuse if new.kind == "normal" else alarms.end_standing
            end_it(tx, asset, alarm, "cleared")


def _message(asset: Asset, overlaps: Any) -> str:
    parts = [
        "The model is being retrained with it."
        if asset.training
        else "The first model will use it."
    ]
    if overlaps:
        ids = ", ".join(map(str, overlaps))
        parts.append(f"It overlaps label {ids}: there, `fault` and `ignore` beat `normal`.")
    if asset.held:
        parts.append(
            f"Version {asset.model} is held, so nothing changes until the hold is released."
        )
    return " ".join(parts)
