"""Operators' labels, and what each does to alarms and to the next model."""

from typing import Any

import sqlalchemy as sa

from faultwatch.app.alarms import decisions, review
from faultwatch.app.alarms import records as alarms
from faultwatch.app.assets import labels, schedule, types
from faultwatch.app.assets import records as assets
from faultwatch.app.assets.records import Asset
from faultwatch.app.db import rows, tables
from faultwatch.app.db.database import Tx
from faultwatch.app.db.tables import labels as table
from faultwatch.app.errors import InvalidError
from faultwatch.app.schemas import NewLabel
from faultwatch.app.times import LATEST, format_time, parse_range
from faultwatch.app.tracking import lifecycle


def create(tx: Tx, new: NewLabel) -> dict[str, Any]:
    alarm = None
    if new.alarm is None:
        asset = assets.load(tx, new.asset or "", lock=True)
        start, end = _range(tx, asset, new)
    else:
        asset = assets.load(tx, alarms.fetch(tx, new.alarm).asset_id, lock=True)
        alarm = alarms.fetch(tx, new.alarm)
        _check(asset, alarm, new)
        start = alarm.start_time
        end = max(start, asset.last_time or start) if alarm.end_time is None else alarm.end_time

    values = new.model_dump(include={"kind", "name", "note"}) | {"alarm_id": new.alarm}
    values |= {"asset_id": asset.id, "start_time": start, "end_time": end}
    insert = table.insert().values(author=tx.actor, created=tx.now, **values)
    label = labels.fetch(tx, tx.conn.execute(insert.returning(table.c.id)).scalar_one())
    teaches = labels.teaches(new.kind, label["alarm_kind"])
    if teaches and schedule.can_refit(asset):
        reason = f"{new.kind} label" + (f" {new.name!r}" if new.name else "")
        if new.kind != "normal" and _was_learnt(tx, asset, alarm, start, end):
            asset.want_review(start, reason, tx.actor)
        else:
            asset.want_model(reason, tx.actor)
    for row in [alarm] if alarm else _covered(tx, asset, label):
        _answer(tx, asset, row, label)
    types.share(tx, asset)
    assets.save(tx, asset)

    overlaps = [x["id"] for x in labels.find(tx, asset, start, end) if _contradicts(x, label)]
    message = _message(asset, overlaps) if teaches else "It stays quiet for as long as this lasts."
    return label | {"held": asset.held, "overlaps": overlaps, "message": message}


def delete(tx: Tx, label_id: int) -> None:
    asset = assets.load(tx, labels.fetch(tx, label_id)["asset_id"], lock=True)
    label = labels.fetch(tx, label_id)
    marked = alarms.find(tx, asset, tables.alarms.c.label_id == label_id)
    tx.conn.execute(table.delete().where(table.c.id == label_id))
    for row in marked:
        alarms.update(tx, row.id, label_id=None)
        alarms.record(tx, row.id, "label deleted")
        if anomaly := asset.state.anomaly.find(row.id):
            anomaly.side = 0
        decisions.restore_acknowledgement(tx, row.id)
    since = decisions.undo(tx, asset, f"label {label_id}", label["start"])
    if label["kind"] == "fault":
        decisions.forget_unlabelled_faults(tx, asset)
    if labels.teaches(label["kind"], label["alarm_kind"]) and schedule.can_refit(asset):
        if label["kind"] == "fault":
            asset.want_model("label deleted", tx.actor)
        else:
            asset.want_review(since, "label deleted", tx.actor)
    if label["kind"] == "ignore" and label["alarm"] is None:
        review.limits_again(tx, asset, asset.sensors, label["start"])

    # The labels that remain now have their say about the alarms that it had answered.
    for row in marked:
        for other in labels.find(tx, asset, row.start_time, row.end_time or LATEST):
            spoken_of = (
                [x.id for x in _covered(tx, asset, other)]
                if other["alarm"] is None
                else [other["alarm"]]
            )
            if row.id in spoken_of:
                _answer(tx, asset, alarms.fetch(tx, row.id), other, again=True)
    types.share(tx, asset)
    assets.save(tx, asset)


def _check(asset: Asset, alarm: Any, new: NewLabel) -> None:
    if new.asset not in (None, asset.name):
        raise InvalidError(
            f"Alarm {new.alarm} belongs to {asset.name!r}. Leave `asset` out.", "asset"
        )
    if new.kind != "ignore" and alarm.kind in ("silent", "stuck"):
        raise InvalidError(
            f"A {alarm.kind} alarm is about an instrument, and says nothing of the machine's "
            "health. Acknowledge it, or label it `ignore`.",
            "kind",
        )


def _range(tx: Tx, asset: Asset, new: NewLabel) -> tuple[int, int]:
    start, end = parse_range(new.start, new.end, asset.settings.timezone, ("start", "end"))
    if new.kind != "ignore":
        if not rows.count(tx, asset.id, start, end, at_most=1):
            raise InvalidError(
                f"{asset.name!r} has no readings from {format_time(start)} to {format_time(end)}. "
                "Check the dates and their time zone.",
                "start",
            )
        if end > max(tx.now, asset.last_time or 0):  # nobody knows about readings still to come
            end = max(start, tx.now, asset.last_time or 0)
    return start, end


def _was_learnt(tx: Tx, asset: Asset, alarm: Any, start: int, end: int) -> bool:
    """Whether this state may have been taken as healthy unasked, and so have come again unseen."""
    if alarm:
        return bool(alarm.learnt)
    learnt = alarms.find(tx, asset, tables.alarms.c.learnt, alarms.overlaps(start, end))
    return bool(learnt) or any(p.start <= end and p.accepted >= start for p in asset.state.periods)


def _covered(tx: Tx, asset: Asset, label: dict[str, Any]) -> list[Any]:
    """The alarms that a label on a range speaks of. Only `fault` speaks of one that outlasts it."""
    kinds = {"fault": tables.alarms.c.kind == "anomaly", "normal": alarms.BY_MODEL}
    about = kinds.get(label["kind"], sa.true()) & alarms.overlaps(label["start"], label["end"])
    found = alarms.find(tx, asset, about)
    return [row for row in found if label["kind"] == "fault" or _latest(asset, row) <= label["end"]]


def _latest(asset: Asset, row: Any) -> int:
    """The last reading at which an alarm was known to be out."""
    if anomaly := asset.state.anomaly.find(row.id):
        return anomaly.last
    return row.end_time or asset.last_time or row.start_time


def _answer(tx: Tx, asset: Asset, row: Any, label: dict[str, Any], again: bool = False) -> None:
    """Mark an alarm with its label, and end it if that calls it no fault."""
    kind, by = label["kind"], f"label {label['id']}"
    if not (kind == "normal" and row.label in ("fault", "ignore")):
        alarms.update(tx, row.id, label_id=label["id"], learnt=False)
    alarms.apply(tx, row.id, lifecycle.Acknowledged(label["author"]), "")
    if again:
        return
    alarms.record(tx, row.id, f"labelled {kind}" + (f": {label['name']}" if label["name"] else ""))

    anomaly, latest = asset.state.anomaly.find(row.id), _latest(asset, row)
    if kind == "fault":
        if anomaly and (seen := anomaly.sightings.get(next(iter(anomaly.leaders), ""))):
            anomaly.side = 1 if seen[0] > seen[1] else -1
            anomaly.next_review = 0
        elif row.end_time is not None and (row.ended_by or "").startswith(("label", "change")):
            decisions.undo_for(tx, asset, row)  # `fault` beats what had cleared it
            if schedule.can_refit(asset):
                asset.want_review(row.start_time, asset.reason or "fault label", tx.actor)
        return
    others = labels.find(tx, asset, latest, latest)
    disputed = any(x["kind"] == "fault" and x["alarm"] in (None, row.id) for x in others)
    if row.end_time is not None or (kind == "normal" and disputed):
        return
    if row.kind in ("silent", "stuck"):
        decisions.silence(tx, asset, row, by, LATEST if label["alarm"] else label["end"])
    elif row.kind == "limit" and label["alarm"]:
        decisions.silence(tx, asset, row, by)
    else:
        (decisions.excuse if kind == "normal" else decisions.end)(tx, asset, row, by, "cleared")


def _contradicts(one: dict[str, Any], other: dict[str, Any]) -> bool:
    """Answers to different alarms never do."""
    alarm_ids = {one["alarm"], other["alarm"]} - {None}
    teach = all(labels.teaches(x["kind"], x["alarm_kind"]) for x in (one, other))
    return teach and len(alarm_ids) < 2 and (one["kind"] == "normal") != (other["kind"] == "normal")


def _message(asset: Asset, overlaps: list[int]) -> str:
    parts = [
        "The model is being retrained with it."
        if asset.training
        else "The first model will use it."
    ]
    if overlaps:
        ids = ", ".join(map(str, overlaps))
        parts.append(f"It overlaps label {ids}: there, `fault` and `ignore` beat `normal`.")
    return " ".join([*parts, schedule.hold_notice(asset)]).strip()
